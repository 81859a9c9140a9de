//! Choosing draws inside passes to time, so that each pipeline gets an estimate.
//!
//! A *run* is the draws of one pipeline that follow one another in a pass. Each run has the same small
//! chance of getting a timestamp on either side. Timing whole passes instead would put all the cost in a
//! few frames, and those would become the slowest of the recording.
//!
//! A back end asks [`Chooser::choose`] at the start of each run, and puts what it has timed in the
//! pass's `timed_draws`. Its collector tells the [`DrawSampler`] of all passes, timed or not.

use crate::random::uniform;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use warpglass_runtime::lock;

/// The timestamps may cost this part of the passes' time.
const SHARE: f64 = 0.01;
const MAX_CHANCE: f64 = 0.25;

/// A batch, such as a command buffer, is expected to have at most this many runs timed.
const USUAL_RUNS: f64 = 16.0;
/// It never has more than this many, even if the program has just changed its ways.
const MOST_RUNS: u32 = 48;

/// The weight that the batches so far keep when another comes.
const MEMORY: f64 = 0.95;

/// One device's sampler.
#[derive(Debug)]
pub struct DrawSampler {
    run_cost_ns: f64,
    chance: AtomicU32,
    seed: AtomicU64,
    recent: Mutex<Recent>,
}

/// Of the latest batches.
#[derive(Debug, Default)]
struct Recent {
    runs: f64,
    most_runs: f64,
    /// Their time, in which one that is far slower than the rest counts for little.
    ns: f64,
    batches: u32,
}

impl DrawSampler {
    /// For a device that a timestamp inside a pass holds up for at most `stamp_ns`.
    pub fn new(stamp_ns: u64) -> Self {
        Self::seeded(stamp_ns, RandomState::new().hash_one(stamp_ns))
    }

    fn seeded(stamp_ns: u64, seed: u64) -> Self {
        let (chance, recent) = Default::default();
        Self { run_cost_ns: 2.0 * stamp_ns as f64, seed: seed.into(), chance, recent }
    }

    /// Learns that a batch had this many runs, in passes that took `ns`. Until then nothing is chosen.
    pub fn observe(&self, runs: u32, ns: u64) {
        if runs == 0 {
            return;
        }
        let (recent, runs) = (&mut *lock(&self.recent), f64::from(runs));
        // The first batch may wait for compilers, and any other may be a hitch.
        let most_ns =
            if recent.batches == 0 { 0.0 } else { recent.ns.max(self.run_cost_ns / SHARE) };
        recent.batches = recent.batches.saturating_add(1);
        recent.ns = MEMORY * recent.ns + most_ns.min(ns as f64);
        recent.runs = MEMORY * recent.runs + runs;
        recent.most_runs = runs.max(MEMORY * recent.most_runs);
        let affordable = SHARE * recent.ns / (recent.runs * self.run_cost_ns);
        let chance = affordable.min(MAX_CHANCE).min(USUAL_RUNS / recent.most_runs);
        self.chance.store((chance as f32).to_bits(), Relaxed);
    }

    /// What chooses among the runs of one batch, on the thread that makes it.
    #[inline]
    pub fn chooser(&self) -> Chooser {
        let chance = f32::from_bits(self.chance.load(Relaxed));
        if chance == 0.0 {
            return Chooser::default();
        }
        Chooser { chance, seed: self.seed.fetch_add(1, Relaxed), runs: 0, left: MOST_RUNS }
    }
}

/// Chooses among the runs of one batch. The default one chooses none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chooser {
    chance: f32,
    seed: u64,
    runs: u64,
    left: u32,
}

impl Chooser {
    /// Whether to time the next run.
    #[inline]
    pub fn choose(&mut self) -> bool {
        if self.left == 0 {
            return false;
        }
        self.runs += 1;
        let is_chosen = uniform(self.seed, self.runs) < f64::from(self.chance);
        self.left -= u32::from(is_chosen);
        is_chosen
    }

    /// The chance that each run has.
    #[inline]
    pub fn chance(&self) -> f32 {
        self.chance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many runs are timed in each of so many frames.
    fn timed(sampler: &DrawSampler, frames: usize, runs: u32, frame_ns: u64) -> Vec<usize> {
        let frame = |_| {
            let mut chooser = sampler.chooser();
            sampler.observe(runs, frame_ns);
            (0..runs).filter(|_| chooser.choose()).count()
        };
        (0..frames).map(frame).collect()
    }

    #[test]
    fn the_timestamps_take_a_hundredth_of_the_time_and_are_spread_over_the_frames() {
        // 10 µs a run: a frame of 250 µs affords one in four frames, and one of 10 ms affords 10.
        for (runs, frame_ns, mean, most) in [(2000, 250_000, 0.25, 5), (300, 10_000_000, 10.0, 26)]
        {
            let counts = timed(&DrawSampler::seeded(5000, 1), 2000, runs, frame_ns);
            let found = counts.iter().sum::<usize>() as f64 / 2000.0;
            assert!((0.9 * mean..1.1 * mean).contains(&found), "{found}");
            assert!(counts.iter().all(|&count| count <= most));
        }
    }

    #[test]
    fn neither_a_slow_start_nor_a_sudden_crowd_of_draws_brings_many_timestamps() {
        let sampler = DrawSampler::seeded(5000, 2);
        sampler.observe(2000, 3_000_000_000);
        assert!(timed(&sampler, 20, 2000, 250_000).iter().sum::<usize>() < 12);
        timed(&sampler, 300, 2, 16_000_000);
        let counts = timed(&sampler, 300, 2000, 250_000);
        assert!(counts[0] == 48 && counts[1..].iter().all(|&count| count < 32), "{counts:?}");
    }
}
