//! The host compiles pipelines or kernels when the GPU should be working.

use super::evidence::{Evidence, finding};
use crate::steps::Part;
use crate::summary::{Finding, RowKind};
use crate::text::{counted, duration};
use warpglass_trace::HostKind;

/// Less compiling than this, over all steady steps, is only a cache being read.
const NOTABLE_NS: u64 = 2_000_000;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (stall_ns, totals) = (evidence.ns(&[Part::Compiling]), evidence.totals());
    let rows = evidence.host_rows.iter().zip(&totals.host_rows);
    let compiles = rows.filter(|(row, _)| row.kind == RowKind::Host(HostKind::Compile));
    let all_ns = compiles.map(|(_, sums)| sums.ns).fold(0, u64::saturating_add);
    let what = format!("for {} in {}", duration(all_ns), counted(totals.compiles, "call"));
    let text = match evidence.steps() {
        Some(steps) if all_ns >= NOTABLE_NS => {
            let numbers =
                Vec::from_iter(evidence.found.compiling_steps().iter().map(u64::to_string));
            let noun = steps.source.noun();
            match &numbers[..] {
                [] => format!("The host compiles {what} in steady {noun}s."),
                [only] => format!("The host compiles {what}, in {noun} {only}."),
                _ => format!("The host compiles {what}, first in {noun}s {}.", numbers.join(", ")),
            }
        }
        None if evidence.summary.verdict.is_some() && evidence.reaches(stall_ns, 5) => {
            format!(
                "The host compiles {what}, and the GPU waits for {} of that.",
                duration(stall_ns)
            )
        }
        _ => return None,
    };
    let advice = "Create pipelines and kernels while loading or on another thread, and keep their cache between runs.";
    finding("compile-stall", stall_ns, text, advice, evidence.caller_of(&[HostKind::Compile]))
}
