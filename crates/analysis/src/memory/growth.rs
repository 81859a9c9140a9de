//! Telling a leak from memory that comes and goes, or fills a pool.

use std::collections::BTreeSet;

/// Memory must rise in three of this many stretches of the run, one of them among the last two. A pool
/// that fills up levels off, and an allocator that takes large blocks rises only now and then.
const STRETCHES: usize = 5;

/// Less growth than this in all is not worth a word.
const NOTABLE_BYTES: u64 = 1 << 20;

/// The bytes that each step adds for good, given steps' numbers and the memory at their ends.
pub fn growth(samples: &[(u64, u64)]) -> Option<u64> {
    // Only memory that is never given back counts: the least of all later samples.
    let mut floors = samples.to_vec();
    (1..floors.len()).rev().for_each(|at| floors[at - 1].1 = floors[at - 1].1.min(floors[at].1));
    let rises = Vec::from_iter((1..floors.len()).filter(|&at| floors[at].1 > floors[at - 1].1));
    let stretches = BTreeSet::from_iter(rises.iter().map(|at| at * STRETCHES / floors.len()));
    let ((first_step, first), (last_step, last)) =
        (floors[*rises.first()?], floors[*rises.last()?]);
    let keeps_rising = stretches.len() >= 3 && *stretches.last()? >= STRETCHES - 2;
    (samples.len() >= 2 * STRETCHES && keeps_rising && last - first >= NOTABLE_BYTES)
        .then(|| (last - first) / last_step.saturating_sub(first_step).max(1))
}
