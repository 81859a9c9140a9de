//! Joining the totals of a row's kernels into one profile.

use super::costs::{self, ratio};
use super::{Basis, ClockedRegion, Line, Profile, Shader, causes};
use std::collections::BTreeMap;
use std::sync::Arc;
use warpglass_trace::Attributes;
use warpglass_trace::code::{Code, CodeTotals, SourceLine};

pub const DAMAGED: &str = "its code in the trace is damaged";

/// The totals of all pipelines that have the same code.
struct Sums<'a> {
    code: &'a Arc<Code>,
    counts: Vec<[f64; 2]>,
    cycles: Vec<f64>,
}

impl Sums<'_> {
    fn add(&mut self, totals: &CodeTotals) {
        for (sums, counts) in self.counts.iter_mut().zip(&totals.counts) {
            *sums = [0, 1].map(|index| sums[index] + counts[index] as f64);
        }
        self.cycles.iter_mut().zip(&totals.cycles).for_each(|(sum, &more)| *sum += more as f64);
    }

    fn costs(&self, is_clocked: bool) -> (Vec<costs::Cost>, f64) {
        let costs = costs::divide(self.code, &self.counts, is_clocked.then_some(&self.cycles));
        let whole = costs.iter().map(|cost| cost.charged).sum();
        (costs, whole)
    }
}

pub fn of<'a>(
    measured: impl Iterator<Item = (&'a Arc<Code>, &'a CodeTotals)>,
    attributes: &Attributes,
) -> Result<Profile, &'static str> {
    let (mut all, mut sampled_threads) = (BTreeMap::new(), 0u64);
    for (code, totals) in measured {
        if !costs::is_sound(code, totals.counts.len(), totals.cycles.len()) {
            return Err(DAMAGED);
        }
        sampled_threads = sampled_threads.saturating_add(totals.sampled_threads);
        let (counts, cycles) = (vec![[0.0; 2]; totals.counts.len()], vec![0.0; code.regions.len()]);
        all.entry(code.hash).or_insert(Sums { code, counts, cycles }).add(totals);
    }

    // Code that was not clocked is taken to need as many ticks an instruction as the rest.
    let both = Vec::from_iter(all.values().map(|sums| (sums.costs(true), sums.costs(false))));
    let clocked = both.iter().filter(|(by_clock, _)| by_clock.1 > 0.0);
    let (cycles, weight) = clocked.fold((0.0, 0.0), |sum, it| (sum.0 + it.0.1, sum.1 + it.1.1));
    let rate = if cycles > 0.0 { ratio(cycles, weight) } else { 1.0 };
    let chosen = both.into_iter().map(|(by_clock, by_count)| match by_clock.1 > 0.0 {
        true => (by_clock, 1.0),
        false => (by_count, rate),
    });
    let chosen = Vec::from_iter(chosen);
    let whole: f64 = chosen.iter().map(|((_, own), rate)| own * rate).sum();

    let (mut shaders, mut regions) = (Vec::new(), Vec::new());
    for (Sums { code, counts, cycles }, ((mut costs, own), rate)) in all.into_values().zip(chosen) {
        let scale = ratio(rate, whole);
        for cost in &mut costs {
            (cost.charged, cost.in_callers) = (cost.charged * scale, cost.in_callers * scale);
        }
        let shader = Shader {
            code: Arc::clone(code),
            share: own * scale,
            counts,
            costs,
            stalls: Vec::new(),
        };
        let timed = code.regions.iter().zip(cycles).filter(|(_, cycles)| *cycles > 0.0);
        regions.extend(timed.map(|(region, cycles)| ClockedRegion {
            kind: if region.is_loop { "loop" } else { "function" },
            name: region.name.clone(),
            at: region.line.map(|line| shader.place(line)),
            share: cycles,
        }));
        shaders.push(shader);
    }
    // A region without working instructions has ticks and no lines.
    let ticks = regions.iter().map(|region| region.share).sum::<f64>().max(whole);
    regions.iter_mut().for_each(|region| region.share = ratio(region.share, ticks));
    regions.sort_by(|a, b| b.share.total_cmp(&a.share));
    shaders.sort_by(|a, b| b.share.total_cmp(&a.share));

    let (mut mix, mut idle) = (BTreeMap::new(), 0.0);
    let threads: f64 = shaders.iter().map(|shader| shader.entries()[0]).sum();
    for shader in &shaders {
        let part = ratio(shader.entries()[0], threads);
        for (instruction, figures) in shader.working() {
            idle += figures.share * (1.0 - figures.active.unwrap_or(1.0));
            let operations = part * figures.runs.unwrap_or(0.0) * f64::from(instruction.operations);
            if operations > 0.0 {
                *mix.entry(instruction.class).or_default() += operations;
            }
        }
    }
    if shaders.iter().flat_map(Shader::working).any(|(_, figures)| figures.runs.is_none()) {
        mix.clear();
    }
    let mut profile = Profile {
        basis: if cycles > 0.0 { Basis::Cycles } else { Basis::Instructions },
        lines: lines(&shaders),
        active: Some((1.0 - idle).max(0.0)),
        causes: Vec::new(),
        left_out: Vec::new(),
        sampled_threads: Some(sampled_threads),
        samples: None,
        stalls: Vec::new(),
        regions,
        mix,
        shaders,
        cycles,
    };
    profile.causes = causes::find(&profile, attributes);
    Ok(profile)
}

/// The lines that have a share. One that several shaders have takes its other figures from the largest.
pub fn lines(shaders: &[Shader]) -> Vec<Line> {
    let mut lines = BTreeMap::new();
    for shader in shaders {
        for ((file, line), sums) in shader.line_sums() {
            let figures = sums.figures();
            let new = || Line {
                at: shader.place(SourceLine { file, line, function: sums.function }),
                share: 0.0,
                reason: figures
                    .reason
                    .map(str::to_owned)
                    .or(figures.active.and_then(causes::of_line)),
                runs: figures.runs,
                active: figures.active,
            };
            if figures.share > 0.0 {
                let path = &shader.code.files[file as usize].path;
                lines.entry((path, line)).or_insert_with(new).share += figures.share;
            }
        }
    }
    let mut lines = Vec::from_iter(lines.into_values());
    lines.sort_by(|a, b| b.share.total_cmp(&a.share));
    lines
}
