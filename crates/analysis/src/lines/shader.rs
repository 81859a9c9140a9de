//! One piece of code with its figures, by instruction and by line.

use super::costs::{Cost, ratio};
use super::stalls::Stalls;
use super::{AnnotatedLine, Figures, Listing};
use crate::stacks::Place;
use std::collections::BTreeMap;
use std::sync::Arc;
use warpglass_trace::code::{Block, Code, Instruction, InstructionClass, SourceLine};

/// Stands for the path of source that its compiler was given as text.
const UNNAMED: &str = "<source>";

/// One piece of code of a [`Profile`](super::Profile).
#[derive(Clone, Debug)]
pub struct Shader {
    /// Its stage, its bytes and its instructions.
    pub code: Arc<Code>,
    /// Its share of the row.
    pub share: f64,
    /// For each counter, threads and subgroups.
    pub(super) counts: Vec<[f64; 2]>,
    /// For each instruction, as shares of the row.
    pub(super) costs: Vec<Cost>,
    /// For each instruction, if the code was sampled. It then has no counts.
    pub(super) stalls: Vec<Stalls>,
}

/// The figures of a line while they are being added up.
#[derive(Clone, Default)]
pub(super) struct LineSums {
    figures: Figures,
    /// The shares times their active fractions.
    active_share: f64,
    stalls: Stalls,
    pub function: Option<u32>,
}

impl LineSums {
    fn add(&mut self, line: SourceLine, more: Figures) {
        let own = &mut self.figures;
        own.share += more.share;
        own.share_in_callers += more.share_in_callers;
        self.active_share += (more.share + more.share_in_callers) * more.active.unwrap_or(1.0);
        if more.runs > own.runs {
            (own.runs, own.active) = (more.runs, more.active);
        }
        self.function = self.function.or(line.function);
    }

    pub fn figures(&self) -> Figures {
        let Figures { share, share_in_callers, active, .. } = self.figures;
        let whole = share + share_in_callers;
        let active =
            active.map(|of_most| if whole > 0.0 { self.active_share / whole } else { of_most });
        Figures { active, reason: self.stalls.main(), ..self.figures }
    }
}

impl Shader {
    /// The threads and subgroups that began it.
    pub(super) fn entries(&self) -> [f64; 2] {
        let entry = self.code.functions.last().map(|function| function.blocks[0].counter);
        entry.map_or([0.0; 2], |counter| self.counts[counter as usize])
    }

    fn figures(&self, block: &Block, cost: Cost) -> Figures {
        let ([threads, subgroups], entries) = (self.counts[block.counter as usize], self.entries());
        // Subgroups that are never full, as at the edge of a triangle, have not diverged.
        let active = ratio(ratio(threads, subgroups), ratio(entries[0], entries[1])).min(1.0);
        Figures {
            share: cost.charged,
            share_in_callers: cost.in_callers,
            runs: (subgroups > 0.0 || cost.charged + cost.in_callers == 0.0)
                .then(|| ratio(threads, entries[0])),
            active: (subgroups > 0.0).then_some(active),
            reason: None,
        }
    }

    /// Whether its figures come from samples.
    pub fn is_sampled(&self) -> bool {
        self.counts.is_empty()
    }

    pub(super) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        let blocks = self.code.functions.iter().flat_map(|function| &function.blocks);
        blocks.flat_map(|block| &block.instructions)
    }

    /// Each instruction in order, with its figures if it does any work.
    fn all(&self) -> impl Iterator<Item = (&Instruction, Option<Figures>)> {
        let blocks = self.code.functions.iter().flat_map(|function| &function.blocks);
        let all = blocks.flat_map(|block| block.instructions.iter().map(move |it| (block, it)));
        all.zip(&self.costs).enumerate().map(|(index, ((block, instruction), &cost))| {
            if let Some(stalls) = self.stalls.get(index) {
                let sampled =
                    || Figures { share: cost.charged, reason: stalls.main(), ..Figures::default() };
                return (instruction, (cost.charged > 0.0).then(sampled));
            }
            let works =
                instruction.class != InstructionClass::Other || instruction.callee.is_some();
            (instruction, works.then(|| self.figures(block, cost)))
        })
    }

    /// The instructions that do any work.
    pub(super) fn working(&self) -> impl Iterator<Item = (&Instruction, Figures)> {
        self.all().filter_map(|(instruction, figures)| Some((instruction, figures?)))
    }

    /// By file and line.
    pub(super) fn line_sums(&self) -> BTreeMap<(u32, u32), LineSums> {
        let mut sums = BTreeMap::<_, LineSums>::new();
        let mut add = |line: SourceLine, figures| {
            sums.entry((line.file, line.line)).or_default().add(line, figures);
        };
        for (instruction, mut figures) in self.working() {
            if let Some(call) = instruction.inlined_at {
                add(call, figures);
                figures.share_in_callers += std::mem::take(&mut figures.share);
            }
            if let Some(line) =
                instruction.line.filter(|&line| Some(line) != instruction.inlined_at)
            {
                add(line, figures);
            }
        }
        for (instruction, stalls) in self.instructions().zip(&self.stalls) {
            let own = instruction.line.and_then(|line| sums.get_mut(&(line.file, line.line)));
            own.into_iter().for_each(|sums| sums.stalls.merge(stalls));
        }
        sums
    }

    pub(super) fn place(&self, line: SourceLine) -> Place {
        let file = self.code.files.get(line.file as usize).map(|file| file.path.as_str());
        Place {
            file: file.map(|path| if path.is_empty() { UNNAMED } else { path }.to_owned()),
            line: Some(line.line),
            function: line.function.and_then(|name| self.code.names.get(name as usize)).cloned(),
            ..Place::default()
        }
    }

    /// Whether any instruction has a line.
    pub fn has_lines(&self) -> bool {
        self.instructions().any(|instruction| instruction.line.is_some())
    }

    /// Whether it holds the text of any line that does work.
    pub fn has_source(&self) -> bool {
        let mut lines = self.working().filter_map(|(instruction, _)| instruction.line);
        lines.any(|line| !self.code.files[line.file as usize].lines.is_empty())
    }

    /// Each source file that has a line which does work. There are none without debug information.
    pub fn source(&self) -> Vec<Listing> {
        let sums = self.line_sums();
        let listing = |(index, file): (u32, &warpglass_trace::code::SourceFile)| {
            let working = || sums.range((index, 0)..=(index, u32::MAX));
            working().next()?;
            let mut texts = BTreeMap::from_iter(working().map(|(&(_, number), _)| (number, "")));
            texts.extend(file.lines.iter().map(|(number, text)| (*number, text.as_str())));
            let lines = texts.into_iter().map(|(number, text)| AnnotatedLine {
                number: Some(number),
                text: text.to_owned(),
                figures: sums.get(&(index, number)).map(LineSums::figures),
            });
            Some(Listing { name: file.path.clone(), lines: lines.collect() })
        };
        (0..).zip(&self.code.files).filter_map(listing).collect()
    }

    /// Each function's instructions, with the entry point last.
    pub fn disassembly(&self) -> Vec<Listing> {
        let mut all = self.all().map(|(instruction, figures)| AnnotatedLine {
            number: instruction.line.map(|line| line.line),
            text: instruction.text.clone(),
            figures,
        });
        let functions = self.code.functions.iter().map(|function| {
            let length = function.blocks.iter().map(|block| block.instructions.len()).sum();
            Listing { name: function.name.clone(), lines: all.by_ref().take(length).collect() }
        });
        functions.collect()
    }
}
