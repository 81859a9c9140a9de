//! Telling an instruction's ids from its literals, by the grammar.

use rspirv::grammar::{self, INSTRUCTION_TABLE, OperandKind as Kind, OperandQuantifier};
use rspirv::spirv::{MemoryAccess, Op};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// What one word of an instruction is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    ResultType,
    Result,
    Id,
    Literal,
}

pub fn grammar(op: Op) -> Option<&'static grammar::Instruction<'static>> {
    static BY_OP: LazyLock<FxHashMap<Op, &grammar::Instruction>> =
        LazyLock::new(|| INSTRUCTION_TABLE.iter().map(|entry| (entry.opcode, entry)).collect());
    BY_OP.get(&op).copied()
}

/// An instruction's result and the type of that, if it has both.
pub fn typed_result(op: Op, operands: &[u32]) -> Option<(u32, u32)> {
    match (grammar(op)?.operands.first()?.kind, operands) {
        (Kind::IdResultType, &[ty, id, ..]) => Some((id, ty)),
        _ => None,
    }
}

/// The role of each operand of an instruction in a function, unless the grammar does not explain them
/// all. A literal of a switch takes `case_words`.
pub fn roles(op: Op, operands: &[u32], case_words: usize) -> Option<Vec<Role>> {
    let mut roles = Vec::with_capacity(operands.len());
    for operand in grammar(op)?.operands {
        if operand.quantifier == OperandQuantifier::One && roles.len() >= operands.len() {
            return None;
        }
        while let Some(rest @ [first, ..]) = operands.get(roles.len()..) {
            let (literals, ids) = match operand.kind {
                Kind::IdResultType | Kind::IdResult => {
                    let is_type = operand.kind == Kind::IdResultType;
                    roles.push(if is_type { Role::ResultType } else { Role::Result });
                    break;
                }
                Kind::IdRef | Kind::IdScope | Kind::IdMemorySemantics => (0, 1),
                Kind::PairIdRefIdRef => (0, 2),
                Kind::PairLiteralIntegerIdRef => (case_words, 1),
                Kind::LiteralString => (rest.iter().position(|word| word >> 24 == 0)? + 1, 0),
                Kind::LoopControl => (rest.len(), 0),
                Kind::ImageOperands | Kind::TensorAddressingOperands | Kind::TensorOperands => {
                    (1, rest.len() - 1)
                }
                Kind::MemoryAccess => {
                    let access = MemoryAccess::from_bits(*first)?;
                    let plain = MemoryAccess::VOLATILE
                        | MemoryAccess::ALIGNED
                        | MemoryAccess::NONTEMPORAL
                        | MemoryAccess::NON_PRIVATE_POINTER;
                    let alignments = usize::from(access.contains(MemoryAccess::ALIGNED));
                    (1 + alignments, (access - plain).bits().count_ones() as usize)
                }
                Kind::PairIdRefLiteralInteger | Kind::Decoration | Kind::ExecutionMode => {
                    return None;
                }
                _ => (1, 0),
            };
            roles.extend(std::iter::repeat_n(Role::Literal, literals));
            roles.extend(std::iter::repeat_n(Role::Id, ids));
            if operand.quantifier != OperandQuantifier::ZeroOrMore {
                break;
            }
        }
    }
    (roles.len() == operands.len()).then_some(roles)
}
