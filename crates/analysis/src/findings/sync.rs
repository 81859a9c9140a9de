//! The host waits for results again and again, and the GPU runs dry each time.

use super::evidence::{Evidence, finding};
use crate::steps::Part;
use crate::summary::{Bound, Finding};

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (ns, totals) = (evidence.ns(&[Part::SyncGaps]), evidence.totals());
    let times = totals.mean_count(totals.syncs);
    // One wait a step is how most programs get their result, so it must cost more to be worth a word.
    let is_notable = evidence.reaches(ns, if times >= 4.0 { 2 } else { 10 });
    if !is_notable || evidence.summary.verdict.as_ref()?.bound_by == Bound::Pacing {
        return None;
    }
    let what = match totals.read_backs >= totals.syncs / 2 {
        true => ["read-back", "read-backs"],
        false => ["wait", "waits"],
    };
    let text = format!(
        "The GPU is idle for {}, after {}.",
        evidence.time(ns),
        evidence.times(times, what)
    );
    let advice = "Keep values on the GPU, and fetch them together or a step later. In PyTorch, \
                  .item(), .cpu() and printing a tensor all wait.";
    let at = totals.sync_callers.heaviest(|_| true, |_, ns| ns);
    finding("sync", ns, text, advice, at.and_then(|it| evidence.input.place(it)).cloned())
}
