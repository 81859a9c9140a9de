//! Estimating each pipeline's part of the passes, from the draws that were timed by chance.
//!
//! The sample gives a pipeline's fraction of a pass, and every pass is timed. So whatever slows whole
//! passes adds nothing to the error.

use super::ratio::{Ratio, Unseen};
use super::{Estimate, Row};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::collections::hash_map::Entry;
use warpglass_trace::{KernelId, TimedDraws};

/// A pipeline has an estimate once this many runs of its draws were timed.
const FEWEST_SAMPLES: u64 = 5;
/// Fewer in one pass show nothing of their scatter.
const FEWEST_IN_A_CELL: u64 = 3;
/// The most pairs of a pass and a pipeline that are followed.
const MAX_CELLS: usize = 100_000;

/// What the draws of a pipeline took, which were timed only as part of their passes.
#[derive(Clone, Debug, Serialize)]
pub struct InPasses {
    /// Their total.
    #[serde(skip)]
    pub estimate: Estimate,
    /// How many draws that covers.
    pub calls: u64,
    /// How many runs of them were timed.
    pub samples: u64,
    /// Their part of a steady step, if there are steps.
    pub per_step_ns: Option<u64>,
    /// The numbers of its passes' rows, each with its fraction of that row's time.
    #[serde(skip)]
    pub(crate) fractions: Vec<(u32, f64)>,
}

/// The draws of one kernel in the passes of one row.
#[derive(Default)]
struct Cell {
    pass: u32,
    row: u32,
    kernel: u32,
    draws: u64,
    /// Those in the pass at hand.
    current_draws: u64,
    /// Those in warm passes, and the time of these passes.
    warm_draws: u64,
    pass_ns: f64,
    /// Its samples, and their sums. A sample's size is the pass's time, times its part of the draws.
    ratio: Ratio,
    timed_ns: f64,
    timed_size: f64,
}

impl Cell {
    /// The time of its warm draws, and half the width of its interval. Without a sample of its own it
    /// goes by `pooled`, and with very few it is taken to be as uncertain as it is large.
    fn predict(&self, pooled: &Ratio) -> Option<(f64, f64)> {
        let own = self.ratio.predict((self.pass_ns - self.timed_size).max(0.0));
        let unseen = own.or_else(|| pooled.predict(self.warm_draws as f64))?;
        let margin = unseen.margin.filter(|_| self.ratio.submissions >= FEWEST_IN_A_CELL);
        Some((self.timed_ns + unseen.ns, margin.unwrap_or(unseen.ns)))
    }
}

#[derive(Default)]
pub struct Pipelines {
    cells: Vec<Cell>,
    /// By the rows of the pass and of the pipeline, and the kernel: pipelines that share a name differ.
    positions: FxHashMap<[u32; 3], usize>,
    /// The cells of the pass at hand, and whether it has a kernel that no earlier pass had.
    current: Vec<usize>,
    is_cold: bool,
    kernels: FxHashSet<u32>,
    /// By row, all the samples of a pipeline, with their draws as their sizes.
    pooled: FxHashMap<u32, Ratio>,
    /// By row, the time of the passes that were warm.
    warm_ns: FxHashMap<u32, f64>,
}

impl Pipelines {
    /// Notes draws of the pass that comes next.
    #[inline]
    pub fn add_draws(&mut self, pass: u32, row: u32, KernelId(kernel): KernelId, draws: u64) {
        let position = match self.positions.entry([pass, row, kernel]) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if self.cells.len() == MAX_CELLS => return,
            Entry::Vacant(new) => {
                self.is_cold |= self.kernels.insert(kernel);
                self.cells.push(Cell { pass, row, kernel, ..Cell::default() });
                *new.insert(self.cells.len() - 1)
            }
        };
        let cell = &mut self.cells[position];
        if cell.current_draws == 0 && draws > 0 {
            self.current.push(position);
        }
        cell.current_draws += draws;
    }

    /// Adds a pass that took `ns`. A driver may compile a pipeline when it first draws with it, so such
    /// a pass is taken to say nothing of the others.
    pub fn add_pass(&mut self, pass: u32, ns: u64, samples: &[TimedDraws]) {
        let (is_warm, pass_ns) = (!std::mem::take(&mut self.is_cold), ns as f64);
        for sample in samples.iter().filter(|sample| is_warm && sample.count > 0) {
            // A filter may have left its kernel out, and by shape a run may have draws of several rows.
            let mut own =
                self.current.iter().filter(|&&it| self.cells[it].kernel == sample.kernel.0);
            let (Some(&position), None) = (own.next(), own.next()) else { continue };
            let (cell, ns, draws) =
                (&mut self.cells[position], sample.ns as f64, sample.count.into());
            let (weight, size) =
                (1.0 / f64::from(sample.chance) - 1.0, pass_ns * draws / cell.current_draws as f64);
            self.pooled.entry(cell.row).or_default().add(weight, ns, draws);
            cell.ratio.add(weight, ns, size);
            cell.timed_ns += ns;
            cell.timed_size += size;
        }
        for position in self.current.drain(..) {
            let cell = &mut self.cells[position];
            let draws = std::mem::take(&mut cell.current_draws);
            cell.draws += draws;
            if is_warm {
                cell.warm_draws += draws;
                cell.pass_ns += pass_ns;
            }
        }
        if is_warm {
            *self.warm_ns.entry(pass).or_default() += pass_ns;
        }
    }

    /// Gives estimates to `rows`, which are in the order of their numbers.
    pub fn finish(mut self, rows: &mut [Row]) {
        self.cells.sort_unstable_by_key(|cell| (cell.row, cell.pass, cell.kernel));
        let predicted = self.cells.iter().filter(|cell| cell.warm_draws > 0).filter_map(|cell| {
            let pooled =
                self.pooled.get(&cell.row).filter(|it| it.submissions >= FEWEST_SAMPLES)?;
            Some((cell, cell.predict(pooled)?))
        });
        let predicted = Vec::from_iter(predicted);
        let mut sums = FxHashMap::<u32, f64>::default();
        predicted.iter().for_each(|(cell, (ns, _))| *sums.entry(cell.pass).or_default() += ns);

        for cells in predicted.chunk_by(|a, b| a.0.row == b.0.row) {
            let (mut total, mut variance, mut calls, mut fractions) = (0.0, 0.0, 0, Vec::new());
            for &(cell, (ns, margin)) in cells {
                // Draws that are timed alone do not overlap, and so can add up to more than their pass.
                let pass_ns = self.warm_ns[&cell.pass];
                let whole = pass_ns.max(sums[&cell.pass]).max(1.0);
                let scale = pass_ns / whole * cell.draws as f64 / cell.warm_draws as f64;
                total += scale * ns;
                variance += (scale * margin).powi(2);
                calls += cell.draws;
                match fractions.last_mut() {
                    Some((pass, part)) if *pass == cell.pass => *part += ns / whole,
                    _ => fractions.push((cell.pass, ns / whole)),
                }
            }
            let row = cells[0].0.row;
            let samples = self.pooled[&row].submissions;
            let estimate =
                Unseen { ns: total, margin: Some(variance.sqrt()), submissions: samples }.beside(0);
            rows[row as usize].in_passes =
                Some(InPasses { estimate, calls, samples, per_step_ns: None, fractions });
        }
    }
}

/// Gives each estimate its part of a step, once the passes have theirs. A pipeline is taken to have the
/// same fraction of a pass in steady steps as in all. Those cannot hold more than its total, as they
/// would if a pass that waited for a compiler were among them.
pub fn divide_steps(rows: &mut [Row], steady_steps: u64) {
    let per_step = Vec::from_iter(rows.iter().map(|row| row.per_step.map(|own| own.ns)));
    for own in rows.iter_mut().filter_map(|row| row.in_passes.as_mut()) {
        let parts = own.fractions.iter();
        let parts = parts.filter_map(|&(pass, part)| Some(part * per_step[pass as usize]? as f64));
        let most = own.estimate.ns / steady_steps.max(1);
        own.per_step_ns = parts.reduce(|sum, ns| sum + ns).map(|ns| most.min(ns.round() as u64));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    /// Passes in row 0, in which row 1 has one slow run and row 2 has thirty of unlike sizes. Timing a
    /// run adds `stamp_ns`. This gives the rows, and the true totals.
    fn simulate(random: &mut TestRng, stamp_ns: u64) -> ([Row; 3], [u64; 3]) {
        let (mut pipelines, mut truth) = (Pipelines::default(), [0; 3]);
        for frame in 0..400 {
            let (mut samples, mut pass_ns) = (Vec::new(), 50_000);
            for (row, count) in [(1, 1)].into_iter().chain((1..=30).map(|count| (2, count))) {
                // Every seventh frame is far slower as a whole.
                let each =
                    if row == 1 { 400_000 } else { 300 } * if frame % 7 == 3 { 5 } else { 1 };
                let ns = u64::from(count * (each + random.next_u32() % each));
                truth[row as usize] += ns;
                // The driver compiles in the first frame.
                let ns = ns + if frame == 0 { 50_000_000 } else { 0 };
                pass_ns += ns;
                pipelines.add_draws(0, row, KernelId(row), count.into());
                let timed =
                    TimedDraws { kernel: KernelId(row), count, ns: ns + stamp_ns, chance: 0.1 };
                samples.extend(random.next_u32().is_multiple_of(10).then_some(timed));
            }
            truth[0] += if frame > 0 { pass_ns } else { 0 };
            pipelines.add_pass(0, pass_ns, &samples);
        }
        let mut rows = <[Row; 3]>::default();
        pipelines.finish(&mut rows);
        (rows, truth)
    }

    #[test]
    fn the_intervals_hold_the_true_totals_nineteen_times_in_twenty() {
        let (mut random, mut held) = (TestRng::deterministic_rng(RngAlgorithm::ChaCha), [0; 3]);
        for _ in 0..100 {
            let (rows, truth) = simulate(&mut random, 0);
            for row in [1, 2] {
                let Estimate { ns, low_ns, high_ns, .. } =
                    rows[row].in_passes.as_ref().unwrap().estimate;
                held[row] += u32::from((low_ns..=high_ns.unwrap()).contains(&truth[row]));
                assert!(high_ns.unwrap() - low_ns < ns / [1, 10, 4][row]);
            }
        }
        assert!(held[1] >= 90 && held[2] >= 90, "{held:?}");
    }

    #[test]
    fn the_pipelines_of_a_pass_never_add_up_to_more_than_it() {
        let (rows, truth) = simulate(&mut TestRng::deterministic_rng(RngAlgorithm::ChaCha), 50_000);
        let all = || rows.iter().filter_map(|row| row.in_passes.as_ref());
        assert!((all().map(|own| own.fractions[0].1).sum::<f64>() - 1.0).abs() < 1e-9);
        assert_eq!(all().map(|own| own.estimate.ns).sum::<u64>() / 10, truth[0] * 400 / 399 / 10);
    }
}
