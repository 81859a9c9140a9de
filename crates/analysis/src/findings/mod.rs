//! What limits a program, and what costs it time. Each finding is a rule in a file of its own.
//!
//! A cost is time that was measured. It is never a promise of what a fix would save.

mod communication;
mod compile_stall;
mod dominant_kernel;
mod evidence;
mod hitch;
mod host_gap;
mod launch_bound;
mod memory_growth;
mod no_tensor_cores;
mod out_of_memory;
mod pacing;
mod pageable_copy;
mod straggler;
mod sync;
mod verdict;

pub(crate) use evidence::Evidence;
pub(crate) use verdict::{judge, untimed_work};

use crate::summary::Finding;
use std::cmp::Reverse;

type Rule = fn(&Evidence<'_>) -> Option<Finding>;

/// Rules that read gaps as the program's, which needs a time for all GPU work.
const ON_GAPS: [Rule; 5] =
    [host_gap::find, sync::find, launch_bound::find, straggler::find, communication::find];

const OTHERS: [Rule; 7] = [
    pageable_copy::find,
    no_tensor_cores::find,
    dominant_kernel::find,
    compile_stall::find,
    hitch::find,
    out_of_memory::find,
    memory_growth::find,
];

/// The findings in order of cost. Those on gaps are made only where there is a verdict.
pub(crate) fn find(evidence: &Evidence<'_>) -> Vec<Finding> {
    let on_gaps = ON_GAPS.iter().filter(|_| evidence.summary.verdict.is_some());
    let mut findings = Vec::from_iter(on_gaps.chain(&OTHERS).filter_map(|rule| rule(evidence)));
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    findings
}
