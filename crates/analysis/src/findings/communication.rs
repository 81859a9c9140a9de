//! Collectives take time that no computing hides.

use super::evidence::{Evidence, finding};
use crate::steps::{Part, is_collective};
use crate::summary::Finding;
use crate::text::duration;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let totals = evidence.totals();
    // What the other ranks spend beyond the least is waiting for a straggler, which has its own finding.
    let least =
        evidence.steps().and_then(|steps| steps.ranks.iter().min_by_key(|rank| rank.exposed_ns));
    let (ns, hidden_ns) = least.map_or_else(
        || {
            let ns = evidence.ns(&[Part::Communication]);
            (ns, totals.mean(totals.collective_ns).saturating_sub(ns))
        },
        |rank| (rank.exposed_ns, rank.overlapped_ns),
    );
    if !evidence.reaches(ns, 10) {
        return None;
    }
    let whose = if least.is_some() { " even on the rank that waits least" } else { "" };
    let text = format!(
        "Collectives take {} in which nothing computes{whose}; another {} is overlapped.",
        evidence.time(ns),
        duration(hidden_ns)
    );
    let advice = "Overlap them with computing, send less (lower precision, accumulated gradients), or use a faster link.";
    finding(
        "exposed-communication",
        ns,
        text,
        advice,
        evidence.launcher_of(|row| is_collective(&row.name)),
    )
}
