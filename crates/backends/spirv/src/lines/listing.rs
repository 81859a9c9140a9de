//! A shader as a trace holds it: disassembled, with its lines, its counters and its regions.

use super::Stage;
use super::classes::GLSL;
use super::debug_info::DebugInfo;
use super::flow::{self, Flow, SMALL};
use super::operands::{Role, grammar};
use super::shader::{Shader, Step};
use crate::reflection::{literal, stable_hash};
use rspirv::spirv::{GlslStd450Op, Op};
use rustc_hash::FxHashMap;
use warpglass_trace::code::{
    Block, Code, Function, Instruction, InstructionClass, Region, SourceLine,
};

/// The bytes of a name and of an instruction's text, after which they are cut.
const NAME_BYTES: usize = 32;
const TEXT_BYTES: usize = 100;

pub fn of(shader: &Shader, flow: &Flow) -> Code {
    let (debug, words) = (DebugInfo::of(shader), spellings(shader));
    let body = wrapped_body(shader, &debug);
    let call_lines = small_inlined_calls(shader, flow, &debug, body);
    let spell = |id: u32| words.get(&id).cloned().unwrap_or_else(|| format!("%{id}"));
    let instruction = |step: &Step| {
        let origin = debug.origins[step.position];
        Instruction {
            text: disassemble(shader, step, spell),
            class: step.class,
            operations: step.operations,
            access: None,
            line: origin.line,
            inlined_at: origin.call.and_then(|call| call_lines[call]),
            callee: step.callee().map(|id| flow.positions[&id] as u32),
        }
    };
    let block = |block: &flow::Block| Block {
        counter: block.counter,
        region: block.region,
        instructions: shader.steps[block.steps.clone()].iter().map(instruction).collect(),
    };
    let functions = shader.functions.iter().zip(&flow.functions).map(|(own, flow)| Function {
        name: spell(own.id),
        is_small: flow.is_small() && own.id != shader.entry && body != Some(Body::Called(own.id)),
        blocks: flow.blocks.iter().map(block).collect(),
    });
    let regions = flow.regions.iter().map(|region| {
        let steps = shader.steps[region.step..].iter().take_while(|it| it.op != Op::FunctionEnd);
        Region {
            is_loop: shader.steps[region.step].op == Op::LoopMerge,
            is_clocked: region.is_clocked,
            name: spell(region.id),
            line: steps.take(256).find_map(|step| debug.origins[step.position].line),
        }
    });
    Code {
        hash: stable_hash(shader.words.iter().copied().chain([shader.entry])),
        stage: if shader.stage == Stage::Compute { "compute" } else { "fragment" }.to_owned(),
        format: "spv".to_owned(),
        bytes: shader.words.iter().flat_map(|word| word.to_le_bytes()).collect(),
        functions: functions.collect(),
        regions: regions.collect(),
        files: debug.files,
        names: debug.names,
        fault: None,
    }
}

/// The one call that an entry point makes.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    Called(u32),
    InlinedAt(SourceLine),
}

/// The call that does all of the entry point's work, if there is one. Compilers of HLSL wrap the user's
/// entry point in such a call. It never counts as small, or one line would get all the time.
fn wrapped_body(shader: &Shader, debug: &DebugInfo) -> Option<Body> {
    let mut outermost: Vec<SourceLine> = Vec::new();
    for call in &debug.calls {
        outermost.push(call.outer.map_or(call.line, |outer| outermost[outer]));
    }
    let steps = shader.steps[shader.functions.last()?.steps.clone()].iter();
    let working = steps.filter(|it| it.class != InstructionClass::Other || it.callee().is_some());
    let mut parts = working.map(|step| match debug.origins[step.position].call {
        Some(call) => Some(Body::InlinedAt(outermost[call])),
        None => step.callee().map(Body::Called),
    });
    let first = parts.next()??;
    parts.all(|part| part == Some(first) && matches!(first, Body::InlinedAt(_))).then_some(first)
}

/// For each inlined call of a small function, the line that its time is charged to. A function is
/// small as in [`flow`], so it matters little whether the compiler inlined it.
fn small_inlined_calls(
    shader: &Shader,
    flow: &Flow,
    debug: &DebugInfo,
    body: Option<Body>,
) -> Vec<Option<SourceLine>> {
    // The size of each call, and a loop that it is in. One that spans two loops holds one.
    let mut sizes = vec![(0usize, None); debug.calls.len()];
    let add = |(size, known): &mut (usize, Option<_>), more: usize, in_loop: Option<u32>| {
        let holds_loop = *known.get_or_insert(in_loop) != in_loop;
        *size = size.saturating_add(if holds_loop { usize::MAX } else { more });
    };
    for block in flow.functions.iter().flat_map(|function| &function.blocks) {
        // A label and the merges of values come before their block's scope is stated.
        let steps = shader.steps[block.steps.clone()].iter();
        for step in steps.filter(|step| !matches!(step.op, Op::Label | Op::Phi | Op::Branch)) {
            if let Some(call) = debug.origins[step.position].call {
                let size = usize::from(step.class != InstructionClass::Other);
                add(&mut sizes[call], size, block.in_loop);
            }
        }
    }
    for (index, call) in debug.calls.iter().enumerate().rev() {
        if let (Some(outer), (size, Some(in_loop))) = (call.outer, sizes[index]) {
            add(&mut sizes[outer], size, in_loop);
        }
    }
    let mut lines: Vec<Option<SourceLine>> = Vec::new();
    for (call, (size, _)) in debug.calls.iter().zip(sizes) {
        let line = call.outer.and_then(|outer| lines[outer]).unwrap_or(call.line);
        let is_body = call.outer.is_none() && body == Some(Body::InlinedAt(call.line));
        lines.push((size <= SMALL && !is_body).then_some(line));
    }
    lines
}

/// What stands for an id in the disassembly: its name, its value, or a type such as `f32x4`.
fn spellings(shader: &Shader) -> FxHashMap<u32, String> {
    let mut words = FxHashMap::default();
    for instruction in &shader.module.declarations {
        let numeric = |ty| shader.types.numeric(ty);
        words.extend(match (instruction.op, instruction.operands()) {
            (Some(Op::Name), [id, name @ ..]) => {
                let name = literal(name);
                let name = name.chars().take_while(|it| it.is_ascii_alphanumeric() || *it == '_');
                let name = String::from_iter(name.take(NAME_BYTES));
                (!name.is_empty()).then(|| (*id, format!("%{name}")))
            }
            (Some(Op::TypeVoid), &[id]) => Some((id, "void".to_owned())),
            (Some(Op::TypeBool | Op::TypeInt | Op::TypeFloat), &[id, ..])
            | (Some(Op::TypeVector | Op::TypeMatrix), &[id, ..]) => numeric(id).map(|ty| {
                let scalar =
                    if ty.bits == 1 { "bool".into() } else { format!("{}{}", ty.letter, ty.bits) };
                (id, if ty.components > 1 { format!("{scalar}x{}", ty.components) } else { scalar })
            }),
            (Some(Op::TypePointer), &[id, ..]) => Some((id, "pointer".to_owned())),
            (Some(Op::ConstantTrue), &[_, id]) => Some((id, "true".to_owned())),
            (Some(Op::ConstantFalse), &[_, id]) => Some((id, "false".to_owned())),
            (Some(Op::Constant), &[ty, id, value]) => numeric(ty).and_then(|ty| match ty.letter {
                'f' => (ty.bits == 32).then(|| (id, format!("{:?}", f32::from_bits(value)))),
                'i' => Some((id, value.cast_signed().to_string())),
                _ => Some((id, value.to_string())),
            }),
            _ => None,
        });
    }
    words
}

fn disassemble(shader: &Shader, step: &Step, spell: impl Fn(u32) -> String) -> String {
    let mut name = format!("Op{}", grammar(step.op).map_or("", |entry| entry.opname));
    let mut hidden = 0..0;
    if let (Op::ExtInst, [_, _, set, number, ..]) = (step.op, step.operands)
        && shader.sets.get(set).is_some_and(|set| set == GLSL)
        && let Some(function) = GlslStd450Op::from_u32(*number)
    {
        (name, hidden) = (format!("{function:?}"), 2..4);
    }
    let result = step.with_role(Role::Result).next();
    let mut text = result.map_or(name.clone(), |id| format!("{} = {name}", spell(id)));
    for (index, (&word, &role)) in step.operands.iter().zip(&step.roles).enumerate() {
        if text.len() > TEXT_BYTES {
            return text + " ...";
        }
        if role != Role::Result && !hidden.contains(&index) {
            text.push(' ');
            text += &if role == Role::Literal { word.to_string() } else { spell(word) };
        }
    }
    text
}
