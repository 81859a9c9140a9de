//! The rewritten copy of a compute pipeline, and which dispatches run it.
//!
//! A workgroup that counts its blocks is many times as slow as the rest, and a dispatch lasts as long as
//! its slowest workgroup. So only a sample of the dispatches can afford the copy.

use ash::vk;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpglass_recorder::random::uniform;
use warpglass_runtime::Settings;
use warpglass_trace::HostNs;

/// So many of the first dispatches are all measured. The chance then falls as their number grows.
const FIRST: f64 = 3.0;
const LEAST_CHANCE: f64 = 1.0 / 1024.0;

pub struct MeasuredCopy {
    pub original: vk::Pipeline,
    pub copy: vk::Pipeline,
    /// Before the part of the run that is recorded, and from then on.
    dispatches: [AtomicU64; 2],
}

impl MeasuredCopy {
    pub fn new(original: vk::Pipeline, copy: vk::Pipeline) -> Self {
        Self { original, copy, dispatches: Default::default() }
    }

    /// Whether the dispatch that is being recorded is to run the copy.
    pub fn choose(&self, settings: &Settings) -> bool {
        let has_begun = usize::from(HostNs::now() >= settings.record_from);
        is_chosen(self.dispatches[has_begun].fetch_add(1, Relaxed) + 1)
    }
}

/// `number` counts from 1.
fn is_chosen(number: u64) -> bool {
    uniform(0, number) < (FIRST / number as f64).max(LEAST_CHANCE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_dispatches_are_measured_and_then_ever_fewer() {
        let chosen = |numbers: std::ops::Range<u64>| numbers.filter(|&it| is_chosen(it)).count();
        assert_eq!(chosen(1..4), 3);
        assert!((10..30).contains(&chosen(4..1000)));
        assert!((900..1100).contains(&chosen(10_000..1_034_000)));
    }
}
