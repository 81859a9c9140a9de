//! Copies from or to pageable memory are slow, and hold the host up.

use super::evidence::{Evidence, finding};
use crate::steps::is_pageable;
use crate::summary::{Finding, Row};
use warpglass_trace::Kind;

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let is_slow = |row: &Row| row.kind == Kind::Copy && is_pageable(&row.name);
    let copies = evidence.commands().filter(|(row, ..)| is_slow(row));
    let (ns, calls) = copies
        .fold((0_u64, 0.0), |sums, (_, ns, calls)| (sums.0.saturating_add(ns), sums.1 + calls));
    if !evidence.reaches(ns, 2) {
        return None;
    }
    let copies = evidence.times(calls, ["copy", "copies"]);
    let text = format!("Pageable memory costs {} in {copies}.", evidence.time(ns));
    let advice = "Pin the host's buffers (pin_memory=True in PyTorch, or cudaHostAlloc). Such copies \
                  are faster, and can overlap kernels.";
    finding("pageable-copy", ns, text, advice, evidence.launcher_of(is_slow))
}
