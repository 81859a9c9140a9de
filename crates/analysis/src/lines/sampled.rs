//! The profile of a row whose kernels were sampled.

use super::costs::{Cost, ratio};
use super::stalls::Stalls;
use super::{Basis, Profile, Shader, profile};
use std::collections::BTreeMap;
use std::sync::Arc;
use warpglass_trace::code::{Code, CodeTotals, Instruction, InstructionClass, Stall};

pub fn of<'a>(
    measured: impl Iterator<Item = (&'a Arc<Code>, &'a CodeTotals)>,
) -> Result<Profile, &'static str> {
    let (mut all, mut samples) = (BTreeMap::<_, (_, Vec<_>)>::new(), 0u64);
    for (code, totals) in measured {
        all.entry(code.hash).or_insert((code, Vec::new())).1.extend(&totals.samples);
        samples = totals.samples.iter().map(|it| it.2).fold(samples, u64::saturating_add);
    }
    let shaders = all.into_values().map(|(code, own)| shader(code, &own, samples));
    let mut shaders = Option::<Vec<_>>::from_iter(shaders).ok_or(profile::DAMAGED)?;
    shaders.sort_by(|a, b| b.share.total_cmp(&a.share));
    let mut stalls = Stalls::default();
    shaders.iter().flat_map(|it| &it.stalls).for_each(|own| stalls.merge(own));
    Ok(Profile {
        basis: Basis::Samples,
        sampled_threads: None,
        samples: Some(samples),
        lines: profile::lines(&shaders),
        stalls: stalls.ranked(),
        regions: Vec::new(),
        active: None,
        mix: BTreeMap::new(),
        causes: Vec::new(),
        left_out: Vec::new(),
        shaders,
        cycles: 0.0,
    })
}

/// There is none if a number names nothing.
fn shader(code: &Arc<Code>, samples: &[(u32, Stall, u64)], whole: u64) -> Option<Shader> {
    let blocks = code.functions.iter().flat_map(|function| &function.blocks);
    let instructions = Vec::from_iter(blocks.flat_map(|block| &block.instructions));
    let mut lines = instructions.iter().flat_map(|it| it.line.iter().chain(&it.inlined_at));
    lines.all(|it| (it.file as usize) < code.files.len()).then_some(())?;
    let mut costs = vec![Cost::default(); instructions.len()];
    let mut stalls = vec![Stalls::default(); instructions.len()];
    for &(index, stall, count) in samples {
        let (index, share) = (index as usize, ratio(count as f64, whole as f64));
        stalls.get_mut(index)?.add(stall, instructions[index].class, share);
        costs[index].charged += share;
        costs[index].issued += if stall == Stall::Issued { share } else { 0.0 };
    }
    let share = costs.iter().map(|cost| cost.charged).sum();
    Some(Shader { code: Arc::clone(code), share, counts: Vec::new(), costs, stalls })
}

/// The part of a profile that some instructions have.
pub(crate) struct Part {
    pub share: f64,
    /// The line that has most of it, and that line's share.
    pub top: Option<(crate::stacks::Place, f64)>,
}

impl Profile {
    /// The time of the instructions that are meant.
    pub(crate) fn time_of(&self, is_meant: impl Fn(&Instruction) -> bool) -> Part {
        self.part(|instruction, cost| is_meant(instruction).then_some(cost.charged))
    }

    /// The samples in which an instruction was issued. They tell how often each line runs.
    pub(crate) fn issued(&self, is_meant: impl Fn(&Instruction) -> bool) -> Part {
        self.part(|instruction, cost| is_meant(instruction).then_some(cost.issued))
    }

    /// The share of each piece of code, and the instructions' figures as if it were the only one.
    pub(crate) fn versions(&self) -> Vec<(f64, Self)> {
        let rest = Self { shaders: Vec::new(), lines: Vec::new(), ..self.clone() };
        let alone = |shader: &Shader| {
            let scale = |share| ratio(share, shader.share);
            let cost =
                |it: &Cost| Cost { charged: scale(it.charged), issued: scale(it.issued), ..*it };
            let own = Shader {
                share: 1.0,
                costs: shader.costs.iter().map(cost).collect(),
                ..shader.clone()
            };
            (shader.share, Self { shaders: vec![own], ..rest.clone() })
        };
        self.shaders.iter().map(alone).collect()
    }

    fn part(&self, share_of: impl Fn(&Instruction, &Cost) -> Option<f64>) -> Part {
        let (mut whole, mut lines) = (0.0, BTreeMap::<_, f64>::new());
        for shader in &self.shaders {
            for (instruction, cost) in shader.instructions().zip(&shader.costs) {
                let Some(share) = share_of(instruction, cost).filter(|&it| it > 0.0) else {
                    continue;
                };
                whole += share;
                if let Some(line) = instruction.line {
                    *lines.entry(shader.place(line)).or_default() += share;
                }
            }
        }
        Part { share: whole, top: lines.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) }
    }

    /// The bytes that a thread's widest load or store of global memory moves, as a mean over the
    /// pieces of code by their time.
    pub(crate) fn widest_access(&self, class: InstructionClass) -> Option<f64> {
        let widest = |shader: &Shader| {
            let own = shader.instructions().filter(|it| it.class == class);
            Some(shader.share * f64::from(own.filter_map(|it| Some(it.access?.bytes)).max()?))
        };
        self.shaders.iter().map(widest).sum()
    }

    /// Whether any instruction is of this class.
    pub(crate) fn has(&self, class: InstructionClass) -> bool {
        self.shaders.iter().flat_map(Shader::instructions).any(|it| it.class == class)
    }
}
