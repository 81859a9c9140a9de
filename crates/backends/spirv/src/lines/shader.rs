//! An entry point, and the functions that it runs.

use super::Stage;
use super::classes::Types;
use super::operands::{Role, roles};
use crate::Refusal::{self, Malformed, Unsupported};
use crate::entry_point::memory_model;
use crate::instruction::Instruction;
use crate::module::{Module, after_text};
use crate::reflection::literal;
use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use warpglass_trace::code::InstructionClass;

/// These two bound the size of the listing, which is one record of a trace.
const MOST_WORDS: usize = 1 << 19;
const MOST_INSTRUCTIONS: usize = 50_000;

const BUILT_IN: u32 = Decoration::BuiltIn as u32;

/// An instruction of a function.
pub struct Step<'a> {
    pub op: Op,
    pub operands: &'a [u32],
    pub roles: Vec<Role>,
    /// Its position in the module's code.
    pub position: usize,
    pub class: InstructionClass,
    pub operations: u32,
}

impl Step<'_> {
    /// Its operands that have this role.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = u32> {
        let both = self.operands.iter().zip(&self.roles);
        both.filter(move |(_, own)| **own == role).map(|(word, _)| *word)
    }

    /// The id of the function that it calls.
    pub fn callee(&self) -> Option<u32> {
        (self.op == Op::FunctionCall).then(|| self.operands[2])
    }
}

pub struct Function {
    pub id: u32,
    /// From its `OpFunction` to its `OpFunctionEnd`.
    pub steps: Range<usize>,
}

pub struct Shader<'a> {
    pub words: &'a [u32],
    pub module: Module<'a>,
    pub stage: Stage,
    pub memory_model: u32,
    /// The operands of its `OpEntryPoint`.
    pub declaration: &'a [u32],
    pub interface: &'a [u32],
    pub entry: u32,
    pub types: Types,
    /// The names of the sets of extended instructions.
    pub sets: FxHashMap<u32, String>,
    /// Each comes after those that it calls.
    pub functions: Vec<Function>,
    /// The instructions of those functions, without debug information.
    pub steps: Vec<Step<'a>>,
}

impl<'a> Shader<'a> {
    pub fn parse(words: &'a [u32], name: &str, stage: Stage) -> Result<Self, Refusal> {
        if words.len() > MOST_WORDS {
            return Err(Unsupported("a size of over 2 MiB"));
        }
        let module = Module::parse(words)?;
        if module.declared(Op::DecorationGroup).next().is_some() {
            return Err(Unsupported("decoration groups"));
        }
        let model = match stage {
            Stage::Compute => ExecutionModel::GLCompute,
            Stage::Fragment(_) => ExecutionModel::Fragment,
        };
        let (declaration, entry, interface) = (module.declared(Op::EntryPoint))
            .find_map(|operands| {
                let (&entry, rest) = operands.strip_prefix(&[model as u32])?.split_first()?;
                Some((operands, entry, after_text(rest, name)?))
            })
            .ok_or(Refusal::NoEntryPoint)?;
        let sets = module.declared(Op::ExtInstImport).filter_map(<[u32]>::split_first);
        let mut shader = Self {
            memory_model: memory_model(&module)?,
            types: Types::of(&module),
            sets: sets.map(|(id, name)| (*id, literal(name))).collect(),
            functions: Vec::new(),
            steps: Vec::new(),
            words,
            module,
            stage,
            declaration,
            interface,
            entry,
        };
        for (id, code) in called_functions(&shader.module, entry)? {
            let first = shader.steps.len();
            code.into_iter().try_for_each(|position| shader.add_step(position))?;
            shader.functions.push(Function { id, steps: first..shader.steps.len() });
        }
        shader.refuse_hidden_built_ins()?;
        Ok(shader)
    }

    fn add_step(&mut self, position: usize) -> Result<(), Refusal> {
        const NEWER: Refusal = Unsupported("an instruction that this release does not know");
        let instruction = self.module.code[position];
        let (op, operands) = (instruction.op.ok_or(NEWER)?, instruction.operands());
        if matches!(op, Op::Line | Op::NoLine) || self.debug_instruction(&instruction).is_some() {
            return Ok(());
        }
        if self.steps.len() == MOST_INSTRUCTIONS {
            return Err(Unsupported("over 50,000 instructions"));
        }
        let case_words = match (op, operands) {
            (Op::Switch, [selector, ..]) => self.types.words_of(*selector).ok_or(Malformed)?,
            _ => 1,
        };
        let roles = roles(op, operands, case_words).ok_or(NEWER)?;
        let set = operands.get(2).and_then(|set| self.sets.get(set)).map_or("", String::as_str);
        let (class, operations) = self.types.classify(op, operands, set);
        self.steps.push(Step { op, operands, roles, position, class, operations });
        Ok(())
    }

    /// An instruction of either set of debug information: the set's name, its result, its number
    /// and its arguments.
    pub fn debug_instruction(&self, it: &Instruction<'a>) -> Option<(&str, u32, u32, &'a [u32])> {
        let (
            Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR),
            &[_, id, set, number, ref rest @ ..],
        ) = (it.op, it.operands())
        else {
            return None;
        };
        let set = self.sets.get(&set).filter(|name| name.contains("DebugInfo"))?;
        Some((set, id, number, rest))
    }

    /// An interface may hold a built-in only once, so those that we read must be plain variables.
    fn refuse_hidden_built_ins(&self) -> Result<(), Refusal> {
        use BuiltIn::{FragCoord, HelperInvocation, NumWorkgroups, WorkgroupId};
        let ours = [WorkgroupId, NumWorkgroups, FragCoord, HelperInvocation].map(|it| it as u32);
        let is_ours = |it: &[u32]| matches!(it, [_, _, BUILT_IN, which] if ours.contains(which));
        match self.module.declared(Op::MemberDecorate).any(is_ours) {
            true => Err(Unsupported("a built-in input inside a structure")),
            false => Ok(()),
        }
    }

    /// The entry point's variable for a built-in.
    pub fn built_in(&self, built_in: BuiltIn) -> Option<u32> {
        let listed = FxHashSet::from_iter(self.interface);
        let mut decorated = (self.module.declared(Op::Decorate))
            .filter_map(|it| it.strip_suffix(&[BUILT_IN, built_in as u32])?.first());
        decorated.find(|id| listed.contains(id)).copied()
    }

    pub fn has_capability(&self, capability: Capability) -> bool {
        self.module.declared(Op::Capability).any(|operands| operands == [capability as u32])
    }

    pub fn has_mode(&self, mode: ExecutionMode) -> bool {
        self.module.declared(Op::ExecutionMode).any(|it| it.starts_with(&[self.entry, mode as u32]))
    }

    /// Whether an invocation may stop, or become a helper, before it returns.
    pub fn discards(&self) -> bool {
        use Op::{DemoteToHelperInvocation, Kill, TerminateInvocation};
        let mut ops = self.steps.iter().map(|step| step.op);
        ops.any(|op| matches!(op, Kill | TerminateInvocation | DemoteToHelperInvocation))
    }
}

/// The ids of `entry` and of all that it calls, callees first, and their places in the module's code.
fn called_functions(module: &Module, entry: u32) -> Result<Vec<(u32, Range<usize>)>, Refusal> {
    let (mut all, mut open) = (FxHashMap::default(), None);
    for (position, instruction) in module.code.iter().enumerate() {
        match (instruction.op, instruction.operands(), open) {
            (Some(Op::Function), &[_, id, _, _], None) => open = Some((id, position)),
            (Some(Op::FunctionEnd), _, Some((id, first))) => {
                all.insert(id, first..position + 1);
                open = None;
            }
            (Some(Op::Function | Op::FunctionEnd), ..) => return Err(Malformed),
            _ => {}
        }
    }
    let (mut ordered, mut done) = (Vec::new(), FxHashSet::default());
    let mut enter = |id| all.remove(&id).map(|code| (id, code.clone(), code)).ok_or(Malformed);
    let mut path = vec![enter(entry)?];
    while let Some((id, code, unread)) = path.last_mut() {
        let callee = unread.find_map(|position| {
            let instruction = &module.code[position];
            let callee = instruction.operands().get(2)?;
            (instruction.op == Some(Op::FunctionCall) && !done.contains(callee)).then_some(*callee)
        });
        match callee {
            // A function that is entered twice calls itself, which Vulkan forbids.
            Some(callee) => path.push(enter(callee)?),
            None => {
                done.insert(*id);
                ordered.push((*id, code.clone()));
                path.pop();
            }
        }
    }
    Ok(ordered)
}
