//! The rewritten copy of a compute pipeline, and which dispatches run it.
//!
//! A workgroup that counts its blocks is many times as slow as the rest, and a dispatch lasts as long as
//! its slowest workgroup. So only a sample of the dispatches can afford the copy.

use ash::vk;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpglass_recorder::random::uniform;
use warpglass_trace::HostNs;

/// So many of the first dispatches are all measured. The chance then falls as their number grows.
const FIRST: f64 = 3.0;
const LEAST_CHANCE: f64 = 1.0 / 1024.0;
/// Once it is at its least, measured dispatches also lie this far apart. Thousands that overlap may
/// together take less time than one that is measured.
const LEAST_GAP_NS: u64 = 200_000_000;

pub struct MeasuredCopy {
    pub original: vk::Pipeline,
    pub copy: vk::Pipeline,
    /// Before the part of the run that is recorded, and from then on.
    dispatches: [AtomicU64; 2],
    last_chosen: AtomicU64,
}

impl MeasuredCopy {
    pub fn new(original: vk::Pipeline, copy: vk::Pipeline) -> Self {
        Self { original, copy, dispatches: Default::default(), last_chosen: AtomicU64::new(0) }
    }

    /// Whether the dispatch that is being recorded is to run the copy.
    pub fn choose(&self, now: HostNs, recorded_from: HostNs) -> bool {
        let number = self.dispatches[usize::from(now >= recorded_from)].fetch_add(1, Relaxed) + 1;
        let chance = FIRST / number as f64;
        let is_due = || now.since(HostNs(self.last_chosen.load(Relaxed))) >= LEAST_GAP_NS;
        let is_chosen =
            uniform(0, number) < chance.max(LEAST_CHANCE) && (chance > LEAST_CHANCE || is_due());
        if is_chosen {
            self.last_chosen.store(now.0, Relaxed);
        }
        is_chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_dispatches_are_measured_and_then_ever_fewer() {
        let (copy, mut now) = (MeasuredCopy::new(Default::default(), Default::default()), 0);
        let mut chosen = |count: usize, gap_ns: u64| {
            let is_chosen = |_: &usize| {
                now += gap_ns;
                copy.choose(HostNs(now), HostNs(0))
            };
            (0..count).filter(is_chosen).count()
        };
        assert_eq!(chosen(3, 1), 3);
        assert!((15..35).contains(&chosen(4000, 1)));
        assert!((900..1100).contains(&chosen(1_024_000, LEAST_GAP_NS)));
        assert!((4..=5).contains(&chosen(1_000_000, 1000)));
    }
}
