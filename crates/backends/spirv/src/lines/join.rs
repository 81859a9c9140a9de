//! Copies the program's module, with the additions in the sections where they belong.

use super::copies::emit;
use super::probes::Additions;
use super::shader::Shader;
use crate::Refusal::{self, Malformed, Unsupported};
use crate::module::{MOST_IDS, VERSION_1_3};
use crate::splice::is_before_types;
use rspirv::binary::Assemble;
use rspirv::spirv::{AddressingModel, ExecutionMode, MAGIC_NUMBER, Op};

pub fn join(shader: &Shader, ours: &Additions, tests_early: bool) -> Result<Vec<u32>, Refusal> {
    let (module, added) = (&shader.module, &ours.module);
    let bound = added.header.as_ref().ok_or(Malformed)?.bound;
    if bound > MOST_IDS {
        return Err(Unsupported("too many ids"));
    }
    let mut entry_point = [shader.declaration, &ours.interface].concat();
    entry_point[1] = ours.entry;
    if entry_point.len() >= u16::MAX.into() {
        return Err(Unsupported("an instruction that cannot grow"));
    }
    let last = |is: fn(Op) -> bool| {
        module.declarations.iter().rposition(|it| it.op.is_some_and(is)).ok_or(Malformed)
    };
    let last_capability = last(|op| op == Op::Capability)?;
    let last_entry_point = last(|op| op == Op::EntryPoint)?;
    let last_annotation = last(is_before_types)?;

    let mut words = vec![MAGIC_NUMBER, module.version.max(VERSION_1_3), module.generator, bound, 0];
    add(&mut words, &added.capabilities);
    for (index, instruction) in module.declarations.iter().enumerate() {
        match (instruction.op, instruction.operands()) {
            (Some(op @ Op::MemoryModel), &[_, model]) => {
                emit(&mut words, op, &[AddressingModel::PhysicalStorageBuffer64 as u32, model]);
            }
            // A function that is called cannot be an entry point, under any of its names.
            (Some(op @ Op::EntryPoint), all @ &[_, function, ..]) if function == shader.entry => {
                if all == shader.declaration {
                    emit(&mut words, op, &entry_point);
                }
            }
            (Some(op @ (Op::ExecutionMode | Op::ExecutionModeId)), &[function, ref mode @ ..])
                if function == shader.entry =>
            {
                emit(&mut words, op, &[&[ours.entry], mode].concat());
            }
            _ => words.extend(instruction.words),
        }
        if index == last_capability {
            add(&mut words, &added.extensions);
        }
        if index == last_entry_point && tests_early {
            let mode = ExecutionMode::EarlyFragmentTests as u32;
            emit(&mut words, Op::ExecutionMode, &[ours.entry, mode]);
        }
        if index == last_annotation {
            decorate_copies(&mut words, shader, ours);
            add(&mut words, &added.annotations);
        }
    }
    add(&mut words, &added.types_global_values);
    words.extend(module.code.iter().flat_map(|instruction| instruction.words));
    words.extend(ours.copies.iter().flat_map(|copy| &copy.words));
    add(&mut words, &added.functions);
    Ok(words)
}

fn add(words: &mut Vec<u32>, section: &[impl Assemble]) {
    section.iter().for_each(|item| item.assemble_into(words));
}

/// Decorations such as `NoContraction` and `NonUniform` change what an instruction gives.
fn decorate_copies(words: &mut Vec<u32>, shader: &Shader, ours: &Additions) {
    for op in [Op::Decorate, Op::DecorateId, Op::DecorateString] {
        for (target, rest) in shader.module.declared(op).filter_map(<[u32]>::split_first) {
            for id in ours.copies.iter().filter_map(|copy| copy.ids.get(target)) {
                emit(words, op, &[&[*id], rest].concat());
            }
        }
    }
}
