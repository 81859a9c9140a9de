//! Telling a leak from memory that comes and goes, or fills a pool.

use std::collections::BTreeSet;

/// Memory must rise in three of this many stretches of the run, one of them among the last two. A pool
/// that fills up levels off, and an allocator that takes large blocks rises only now and then.
const STRETCHES: usize = 5;

/// Less growth than this in all is not worth a word.
const NOTABLE_BYTES: u64 = 1 << 20;

/// Where memory often falls, its growth must be this many times a large fall.
const TIMES_THE_NOISE: u64 = 4;

/// Memory that is kept for good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub per_step: u64,
    /// The bytes before its first rise, and after the last that is known to have lasted.
    pub from: u64,
    pub to: u64,
}

/// `samples` are steps' numbers, and the memory at their ends.
pub fn growth(samples: &[(u64, u64)]) -> Option<Growth> {
    // Only memory that is never given back counts: the least of all later samples.
    let mut floors = samples.to_vec();
    (1..floors.len()).rev().for_each(|at| floors[at - 1].1 = floors[at - 1].1.min(floors[at].1));
    // What the last few steps hold has had no time to be given back.
    floors.truncate(samples.len() - samples.len().div_ceil(2 * STRETCHES));
    let rises = Vec::from_iter((1..floors.len()).filter(|&at| floors[at].1 > floors[at - 1].1));
    let stretches = BTreeSet::from_iter(rises.iter().map(|at| at * STRETCHES / floors.len()));
    let ((first_step, first), (last_step, to)) = (floors[*rises.first()?], floors[*rises.last()?]);
    let keeps_rising = stretches.len() >= 3 && *stretches.last()? >= STRETCHES - 2;
    let least = NOTABLE_BYTES.max(noise(samples).saturating_mul(TIMES_THE_NOISE));
    (samples.len() >= 2 * STRETCHES && keeps_rising && to - floors[0].1 >= least).then(|| {
        let mean = (to - first) / last_step.saturating_sub(first_step).max(1);
        let usual = usual_rise(&floors).filter(|usual| usual.abs_diff(mean) <= mean / 4);
        Growth { per_step: usual.unwrap_or(mean), from: floors[0].1, to }
    })
}

/// The amount by which most steps rise, if the rest rise by twice that or not at all. A host that gains
/// on its GPU allocates for two steps during some of the GPU's, which would tilt the mean.
fn usual_rise(floors: &[(u64, u64)]) -> Option<u64> {
    let mut rises = Vec::from_iter(floors.windows(2).map(|pair| pair[1].1 - pair[0].1));
    rises.sort_unstable();
    let middle = *rises.get(rises.len() / 2)?;
    rises
        .iter()
        .all(|&rise| [0, middle, middle.saturating_mul(2)].contains(&rise))
        .then_some(middle)
}

/// The upper quartile of the falls from step to step, unless falls are rare, as those after an evaluation are.
fn noise(samples: &[(u64, u64)]) -> u64 {
    let falls = samples.windows(2).map(|pair| pair[0].1.saturating_sub(pair[1].1));
    let mut falls = Vec::from_iter(falls.filter(|&fall| fall > 0));
    falls.sort_unstable();
    if falls.len() * 2 * STRETCHES < samples.len() { 0 } else { falls[falls.len() * 3 / 4] }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn per_step(steps: u64, bytes: impl FnMut(u64) -> u64) -> Option<u64> {
        growth(&Vec::from_iter((0..).zip((0..steps).map(bytes)))).map(|growth| growth.per_step)
    }

    #[test]
    fn batches_of_random_sizes_are_no_leak_and_hide_none() {
        let mut state = 1_u64;
        let mut batch = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (8 + (state >> 33) % 57) * MIB
        };
        for steps in [20, 40, 100, 1_000] {
            assert_eq!((0..200).find_map(|_| per_step(steps, |_| batch())), None, "{steps}");
        }
        let found = per_step(100, |step| batch() + step * 4 * MIB).unwrap();
        assert!(found.abs_diff(4 * MIB) < MIB / 2, "{found}");
    }

    #[test]
    fn a_host_that_gains_on_the_gpu_does_not_raise_the_rate() {
        assert_eq!(per_step(200, |step| step * 11 / 10 * 64 * MIB), Some(64 * MIB));
        let with_large_rises = per_step(200, |step| (4 * step + step / 10 * 8) * MIB).unwrap();
        assert!(with_large_rises.abs_diff(48 * MIB / 10) < MIB / 8, "{with_large_rises}");
    }

    #[test]
    fn what_the_last_step_holds_is_no_part_of_the_rate() {
        let bytes = |step| step * 4096 + if step % 100 == 99 { 32 * MIB } else { 0 };
        assert_eq!(per_step(600, bytes), Some(4096));
    }
}
