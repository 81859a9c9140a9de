//! Copies the program's module, with the additions in the sections where they belong.

use rspirv::binary::Assemble;
use rspirv::spirv::{AddressingModel, ExecutionModel, MAGIC_NUMBER, Op, StorageClass};

use crate::Refusal;
use crate::entry_point::{Block, EntryPoint};
use crate::instruction::Instruction;
use crate::module::{MOST_IDS, Module, VERSION_1_3};
use crate::wrapper::Additions;

const BOUND_WORD: usize = 3;

struct Output<'a> {
    words: Vec<u32>,
    bound: u32,
    entry: &'a EntryPoint<'a>,
    ours: &'a Additions,
}

pub fn join(module: &Module, entry: &EntryPoint, ours: &Additions) -> Result<Vec<u32>, Refusal> {
    let bound = ours.module.header.as_ref().ok_or(Refusal::Malformed)?.bound;
    let words = vec![MAGIC_NUMBER, module.version.max(VERSION_1_3), module.generator, 0, 0];
    let mut output = Output { words, bound, entry, ours };
    let theirs = &module.declarations;
    // An opcode that we do not know may be in any section, so each place is next to one that we do.
    let after_last = |is: fn(Op) -> bool| theirs.iter().rposition(|it| it.op.is_some_and(is));
    let extensions = after_last(|op| op == Op::Capability).ok_or(Refusal::Malformed)? + 1;
    let annotations = after_last(is_before_types).ok_or(Refusal::Malformed)? + 1;
    let types = theirs.iter().position(|it| it.op.is_some_and(needs_no_other_type));
    let types = types.filter(|&types| types >= annotations).ok_or(Refusal::Malformed)?;

    output.add(&ours.module.capabilities);
    for (index, instruction) in theirs.iter().enumerate() {
        if index == extensions {
            output.add(&ours.module.extensions);
        }
        if index == annotations {
            output.copy_block_decorations(module)?;
            output.add(&ours.module.annotations);
        }
        if index == types {
            output.add(&ours.module.types_global_values);
        }
        output.declaration(instruction)?;
    }
    module.code.iter().try_for_each(|instruction| output.code(instruction))?;
    output.add(&ours.module.functions);
    output.words[BOUND_WORD] = output.id()?;
    Ok(output.words)
}

pub fn is_before_types(op: Op) -> bool {
    use Op::*;
    let is_setting = matches!(op, Capability | Extension | ExtInstImport | MemoryModel)
        || matches!(op, EntryPoint | ExecutionMode | ExecutionModeId);
    let is_debug = matches!(op, String | Source | SourceContinued | SourceExtension)
        || matches!(op, Name | MemberName | ModuleProcessed);
    let is_annotation = matches!(op, Decorate | DecorateId | DecorateString)
        || matches!(op, MemberDecorate | MemberDecorateString);
    is_setting || is_debug || is_annotation
}

fn needs_no_other_type(op: Op) -> bool {
    matches!(op, Op::TypeVoid | Op::TypeBool | Op::TypeInt | Op::TypeFloat | Op::TypeForwardPointer)
}

impl Output<'_> {
    fn id(&mut self) -> Result<u32, Refusal> {
        self.bound += 1;
        (self.bound <= MOST_IDS)
            .then_some(self.bound - 1)
            .ok_or(Refusal::Unsupported("too many ids"))
    }

    fn add(&mut self, section: &[impl Assemble]) {
        section.iter().for_each(|item| item.assemble_into(&mut self.words));
    }

    fn emit(&mut self, op: Op, operands: &[&[u32]]) -> Result<(), Refusal> {
        let length = u16::try_from(1 + operands.iter().map(|part| part.len()).sum::<usize>());
        let length = length.map_err(|_| Refusal::Unsupported("an instruction that cannot grow"))?;
        self.words.push(u32::from(length) << 16 | op as u32);
        self.words.extend(operands.iter().copied().flatten());
        Ok(())
    }

    fn copy(&mut self, instruction: &Instruction) -> Result<(), Refusal> {
        self.words.extend(instruction.words);
        Ok(())
    }

    fn copy_block_decorations(&mut self, module: &Module) -> Result<(), Refusal> {
        let Some(block) = &self.entry.block else { return Ok(()) };
        for op in [Op::Decorate, Op::MemberDecorate] {
            for rest in module.declared(op).filter_map(|it| it.strip_prefix(&[block.structure])) {
                self.emit(op, &[&[self.ours.block], rest])?;
            }
        }
        Ok(())
    }

    fn declaration(&mut self, instruction: &Instruction) -> Result<(), Refusal> {
        let (entry, ours) = (self.entry, self.ours);
        let Some(op) = instruction.op else { return self.copy(instruction) };
        match (op, instruction.operands(), &entry.block) {
            (Op::MemoryModel, &[_, model], _) => {
                self.emit(op, &[&[AddressingModel::PhysicalStorageBuffer64 as u32, model]])
            }
            (Op::EntryPoint, &[_, function, ref rest @ ..], _) if function == entry.function => {
                // A function that is called cannot be an entry point, under any of its names.
                if !rest.starts_with(entry.name) {
                    return Ok(());
                }
                let head = [ExecutionModel::GLCompute as u32, ours.function];
                self.emit(op, &[&head, entry.name, &entry.interface, &ours.interface])
            }
            (Op::ExecutionMode | Op::ExecutionModeId, &[function, ref mode @ ..], _)
                if function == entry.function =>
            {
                self.emit(op, &[&[ours.function], mode])
            }
            (Op::TypeBool | Op::TypeInt | Op::TypeVector, [id, ..], _)
                if ours.moved_types.contains(id) =>
            {
                Ok(())
            }
            (Op::Variable, &[_, id, ..], Some(block)) if id == block.variable => {
                let (pointer, class) = (self.id()?, StorageClass::PushConstant as u32);
                self.emit(Op::TypeStruct, &[&[ours.block], block.members, &[ours.u64]])?;
                self.emit(Op::TypePointer, &[&[pointer, class, ours.block]])?;
                self.emit(op, &[&[pointer, id, class]])
            }
            _ => self.copy(instruction),
        }
    }

    fn code(&mut self, instruction: &Instruction) -> Result<(), Refusal> {
        match (instruction.op, instruction.operands(), &self.entry.block) {
            (Some(Op::Load), &[_, result, from, ..], Some(block)) if from == block.variable => {
                self.load_their_part(block, result)
            }
            (Some(Op::CopyMemory), &[to, from, ref access @ ..], Some(block))
                if from == block.variable =>
            {
                if !access.is_empty() {
                    return Err(Refusal::Unsupported("a qualified copy of its push constants"));
                }
                let value = self.id()?;
                self.load_their_part(block, value)?;
                self.emit(Op::Store, &[&[to, value]])
            }
            _ => self.copy(instruction),
        }
    }

    /// Gives `result` the value that loading the whole block gave, before it had our member.
    fn load_their_part(&mut self, block: &Block, result: u32) -> Result<(), Refusal> {
        let whole = self.id()?;
        self.emit(Op::Load, &[&[self.ours.block, whole, block.variable]])?;
        let mut parts = Vec::new();
        for (index, &ty) in (0..).zip(block.members) {
            let part = self.id()?;
            self.emit(Op::CompositeExtract, &[&[ty, part, whole, index]])?;
            parts.push(part);
        }
        self.emit(Op::CompositeConstruct, &[&[block.structure, result], &parts])
    }
}
