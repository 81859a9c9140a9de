//! One kernel's machine code, with its lines.

use crate::Error;
use crate::line_table::LineTable;
use crate::sass::{self, Instruction};
use crate::source::File;
use crate::waits::Flow;
use std::collections::{BTreeMap, BTreeSet};
use warpglass_trace::code::{Block, Code, Function, SourceLine, Stall};

const MAX_INSTRUCTIONS: usize = 100_000;

/// A kernel, with the functions that were compiled into its section. It does not borrow its cubin.
pub struct Kernel {
    symbol: String,
    architecture: u32,
    flow: Flow,
    files: Vec<File>,
    /// For each instruction.
    lines: Vec<Option<SourceLine>>,
    /// Why the cubin's line table gave none.
    fault: Option<Error>,
}

impl Kernel {
    pub(crate) fn new(
        symbol: String,
        architecture: u32,
        text: &[u8],
        section: u16,
        table: &Result<Option<LineTable>, Error>,
    ) -> Result<Self, Error> {
        let (words @ [_, ..], []) = text.as_chunks() else { return Err(Error::Malformed) };
        if words.len() > MAX_INSTRUCTIONS {
            return Err(Error::TooLong);
        }
        let (mut files, mut positions) = (Vec::new(), BTreeMap::new());
        let mut line_of = |index: usize| {
            let table = table.as_ref().ok()?.as_ref()?;
            let (file, line) = table.line(section, (index * sass::BYTES) as u64)?;
            let file = *positions.entry(&table.files[file].path).or_insert_with(|| {
                files.push(table.files[file].clone());
                files.len() as u32 - 1
            });
            Some(SourceLine { file, line, function: None })
        };
        let lines = (0..words.len()).map(&mut line_of).collect();
        let instructions = words.iter().map(|&word| Instruction::decode(word, architecture));
        let (flow, fault) = (Flow::new(instructions.collect(), architecture), table.as_ref().err());
        Ok(Self { symbol, architecture, flow, files, lines, fault: fault.copied() })
    }

    /// Its listing, without a hash. This reads its source files.
    pub fn listing(&self) -> Code {
        let all = self.flow.instructions.iter().zip(&self.lines).enumerate();
        let instructions =
            all.map(|(index, (instruction, &line))| warpglass_trace::code::Instruction {
                line,
                ..instruction.describe(index, self.architecture)
            });
        let block = Block { instructions: instructions.collect(), ..Block::default() };
        let mut used = vec![BTreeSet::new(); self.files.len()];
        for line in self.lines.iter().flatten() {
            used[line.file as usize].insert(line.line);
        }
        Code {
            stage: format!("sm{}", self.architecture),
            format: "sass".to_owned(),
            bytes: self.flow.instructions.iter().flat_map(|it| it.bytes).collect(),
            files: self.files.iter().zip(&used).map(|(file, lines)| file.read(lines)).collect(),
            functions: vec![Function {
                name: self.symbol.clone(),
                is_small: false,
                blocks: vec![block],
            }],
            fault: self.fault.map(|fault| fault.to_string()),
            ..Code::default()
        }
    }

    /// The positions in the listing of the instructions that share the blame for a stall at this
    /// offset. There is at least one, unless the offset lies outside the kernel.
    pub fn blamed(&self, offset: u64, stall: Stall) -> Vec<usize> {
        let index = usize::try_from(offset / sass::BYTES as u64).ok();
        let index = index.filter(|&index| index < self.lines.len());
        index.map_or(Vec::new(), |index| self.flow.awaited(index, stall))
    }
}
