//! Commands are so short that the host cannot launch them fast enough.

use super::evidence::{Evidence, finding};
use crate::steps::Part;
use crate::summary::{Bound, Finding};
use crate::text::duration;

/// Fewer commands are not "many", whatever the gaps between them.
const FEWEST_COMMANDS: u64 = 50;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (ns, totals) = (evidence.ns(&[Part::LaunchGaps]), evidence.totals());
    let is_paced = evidence.summary.verdict.as_ref()?.bound_by == Bound::Pacing;
    if is_paced || !evidence.reaches(ns, 15) || totals.commands < FEWEST_COMMANDS {
        return None;
    }
    let text = format!(
        "The GPU waits {} between the launches of {}, which take {} on average.",
        evidence.time(ns),
        evidence.times(totals.mean_count(totals.commands), ["command", "commands"]),
        duration(totals.busy_ns / totals.commands)
    );
    let advice = "Launch fewer, larger kernels: fuse them, batch more work, or replay a graph or a \
                  recorded command buffer.";
    let busiest = totals.callers.heaviest(|_| true, |calls, _| calls);
    finding(
        "launch-bound",
        ns,
        text,
        advice,
        busiest.and_then(|it| evidence.input.place(it)).cloned(),
    )
}
