//! What an entry point already has, of the things that its wrapper needs.

use rspirv::spirv::{AddressingModel, BuiltIn, Decoration, ExecutionModel, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Refusal::{self, Malformed, Unsupported};
use crate::instruction::Instruction;
use crate::module::{Module, after_text};

const PUSH_CONSTANT: u32 = StorageClass::PushConstant as u32;
const BUILT_IN: u32 = Decoration::BuiltIn as u32;
const GRID: [BuiltIn; 2] = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups];

/// Each load of a whole block is rebuilt member by member, so this bounds the growth.
const MOST_MEMBERS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Variable {
    pub id: u32,
    pub pointee: u32,
}

/// The push constants that the entry point uses.
pub struct Block<'a> {
    pub variable: u32,
    pub structure: u32,
    pub members: &'a [u32],
}

pub struct EntryPoint<'a> {
    pub function: u32,
    pub return_type: u32,
    pub function_type: u32,
    /// The entry point's name, as it is encoded.
    pub name: &'a [u32],
    /// Its interface, less any push constants.
    pub interface: Vec<u32>,
    pub memory_model: u32,
    pub block: Option<Block<'a>>,
    /// `WorkgroupId` and `NumWorkgroups`. An interface may hold each only once.
    pub grid: [Option<Variable>; 2],
}

impl<'a> EntryPoint<'a> {
    pub fn of(module: &Module<'a>, entry_point: &str) -> Result<Self, Refusal> {
        let memory_model = memory_model(module)?;
        refuse_indirect_declarations(module)?;
        let (function, name, interface) = (module.declared(Op::EntryPoint))
            .find_map(|operands| {
                let rest = operands.strip_prefix(&[ExecutionModel::GLCompute as u32])?;
                let (&function, rest) = rest.split_first()?;
                let interface = after_text(rest, entry_point)?;
                Some((function, &rest[..rest.len() - interface.len()], interface))
            })
            .ok_or(Refusal::NoEntryPoint)?;
        let (return_type, function_type) = (module.code.iter())
            .find_map(|instruction| match (instruction.op, instruction.operands()) {
                (Some(Op::Function), &[returns, id, _, ty]) if id == function => {
                    Some((returns, ty))
                }
                _ => None,
            })
            .ok_or(Malformed)?;
        let pushed: FxHashSet<u32> = (module.declared(Op::Variable))
            .filter_map(|operands| match *operands {
                [_, id, PUSH_CONSTANT, ..] => Some(id),
                _ => None,
            })
            .collect();
        let block = used_by(module, function, &pushed)?.map(|id| block(module, id)).transpose()?;
        let listed: FxHashSet<u32> = interface.iter().copied().collect();
        let [id, count] = GRID.map(|built_in| {
            let mut decorated = (module.declared(Op::Decorate)).filter_map(|operands| {
                operands.strip_suffix(&[BUILT_IN, built_in as u32])?.first()
            });
            decorated.find(|id| listed.contains(id)).map(|&id| variable(module, id)).transpose()
        });
        Ok(Self {
            interface: interface.iter().copied().filter(|id| !pushed.contains(id)).collect(),
            grid: [id?, count?],
            function,
            return_type,
            function_type,
            name,
            memory_model,
            block,
        })
    }
}

pub fn memory_model(module: &Module) -> Result<u32, Refusal> {
    let Some(&[addressing, model]) = module.declared(Op::MemoryModel).next() else {
        return Err(Malformed);
    };
    match AddressingModel::from_u32(addressing) {
        Some(AddressingModel::Logical | AddressingModel::PhysicalStorageBuffer64) => Ok(model),
        _ => Err(Unsupported("an addressing model that is not Vulkan's")),
    }
}

/// Refuses the rare ways of declaring things that would hide them from us.
fn refuse_indirect_declarations(module: &Module) -> Result<(), Refusal> {
    module.declarations.iter().try_for_each(|it| match (it.op, it.operands()) {
        (Some(Op::DecorationGroup), _) => Err(Unsupported("decoration groups")),
        (Some(Op::UntypedVariableKHR), &[_, _, PUSH_CONSTANT, ..]) => {
            Err(Unsupported("untyped push constants"))
        }
        (Some(Op::MemberDecorate), &[_, _, BUILT_IN, built_in])
            if GRID.iter().any(|&ours| ours as u32 == built_in) =>
        {
            Err(Unsupported("the workgroup's id inside a structure"))
        }
        _ => Ok(()),
    })
}

fn variable(module: &Module, id: u32) -> Result<Variable, Refusal> {
    let declaration = module.declared(Op::Variable).find(|operands| operands.get(1) == Some(&id));
    match declaration.and_then(|operands| module.definition(Op::TypePointer, operands[0])) {
        Some(&[_, pointee]) => Ok(Variable { id, pointee }),
        _ => Err(Malformed),
    }
}

fn block<'a>(module: &Module<'a>, id: u32) -> Result<Block<'a>, Refusal> {
    let structure = variable(module, id)?.pointee;
    let members = (module.definition(Op::TypeStruct, structure))
        .ok_or(Unsupported("push constants that are not a structure"))?;
    if members.len() > MOST_MEMBERS {
        return Err(Unsupported("over 1,024 push constants"));
    }
    // The variable changes its type, which a second pointer to all of it would not.
    let is_copied = module.code.iter().any(|it| match pointer_use(it) {
        Some((pointer, keeps_type)) => pointer == id && keeps_type,
        None => false,
    });
    if is_copied {
        return Err(Unsupported("a copy of the pointer to its push constants"));
    }
    Ok(Block { variable: id, structure, members })
}

/// The pointer that an instruction reads through, and whether it makes another of the same type.
/// These are all that Vulkan allows on a pointer to push constants.
fn pointer_use(instruction: &Instruction) -> Option<(u32, bool)> {
    match (instruction.op?, instruction.operands()) {
        (
            Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject,
            &[_, _, base, ref path @ ..],
        ) => Some((base, path.is_empty())),
        (Op::Load, &[_, _, pointer, ..])
        | (Op::CopyMemory | Op::CopyMemorySized, &[_, pointer, ..])
        | (
            Op::UntypedAccessChainKHR | Op::UntypedInBoundsAccessChainKHR,
            &[_, _, _, pointer, ..],
        ) => Some((pointer, false)),
        _ => None,
    }
}

/// The one of `variables` that `entry` uses, itself or through calls.
fn used_by(
    module: &Module,
    entry: u32,
    variables: &FxHashSet<u32>,
) -> Result<Option<u32>, Refusal> {
    let mut bodies: FxHashMap<u32, &[Instruction]> = (module.code)
        .chunk_by(|_, next| next.op != Some(Op::Function))
        .filter_map(|body| Some((*body[0].operands().get(1)?, body)))
        .collect();
    let (mut waiting, mut used) = (vec![entry], None);
    while let Some(function) = waiting.pop() {
        for instruction in bodies.remove(&function).unwrap_or_default() {
            if let (Some(Op::FunctionCall), &[_, _, callee, ref arguments @ ..]) =
                (instruction.op, instruction.operands())
            {
                if arguments.iter().any(|id| variables.contains(id)) {
                    return Err(Unsupported("a copy of the pointer to its push constants"));
                }
                waiting.push(callee);
            } else if let Some((pointer, _)) = pointer_use(instruction)
                && variables.contains(&pointer)
                && *used.get_or_insert(pointer) != pointer
            {
                return Err(Unsupported("several blocks of push constants"));
            }
        }
    }
    Ok(used)
}
