//! Who holds the memory, and what each owner held over time.

use super::overview::Bins;
use super::{SizeLimit, label, since};
use serde_json::{Value, json};
use warpglass_analysis::Summary;
use warpglass_analysis::memory::MemoryOwner;
use warpglass_analysis::text::bytes;
use warpglass_trace::{HostNs, Interval};

/// How many equal periods the plot has.
const PERIODS: usize = 400;

/// `end` is the time of the last event.
pub fn of(summary: &Summary, end: HostNs, origin: u64, mut size_limit: SizeLimit) -> Option<Value> {
    let memory = summary.memory.as_ref()?;
    let firsts = memory.owners.iter().filter_map(|owner| owner.history.first());
    let start = HostNs(firsts.map(|&(time, _)| time).min()?);
    let bins = Bins::new(Interval::new(start, end.max(start)), PERIODS);
    let figure = |size: Option<u64>| size.map(|size| (size, bytes(size)));
    let owners = memory.owners.iter().enumerate().map(|(number, owner)| {
        json!({
            "number": number,
            "name": label(&owner.label()),
            "kind": owner.kind,
            "isSpare": owner.spare,
            "heap": owner.heap,
            "at": owner.at.as_ref().map(|at| label(&at.to_string())),
            "path": owner.at.as_ref().and_then(|at| at.file.as_deref()).map(label),
            "figures": [
                figure(Some(owner.at_peak_bytes)),
                figure(owner.at_failure_bytes),
                figure(Some(owner.at_exit_bytes)),
                figure(Some(owner.max_bytes)),
                figure(owner.per_step_bytes),
            ],
            "changes": changes(owner, bins),
        })
    });
    let owners = size_limit.take(owners);
    let noun = summary.steps.as_ref().map_or("step", |steps| steps.source.noun());
    let process = memory.process.as_ref().filter(|_| summary.processes.len() > 1);
    Some(json!({
        "headings": ["at the peak", "at the failure", "at exit", "at most", format!("more a {noun}")],
        "process": process.map(|process| label(&process.label())),
        "start": since(origin, bins.start),
        "width": bins.width,
        "periods": PERIODS,
        "peakBytes": memory.peak_bytes,
        "failedAt": memory.failure.as_ref().map(|failure| since(origin, failure.time_ns)),
        "omitted": (memory.owners.len() - owners.len()) as u64 + memory.omitted_owners,
        "owners": owners,
    }))
}

/// The periods at whose end an owner held another amount than before, each with that amount.
fn changes(owner: &MemoryOwner, bins: Bins) -> Vec<(usize, u64)> {
    let all = Vec::from_iter(owner.history.iter().map(|&(at, held)| (bins.of(HostNs(at)), held)));
    let mut last = Vec::from_iter(all.chunk_by(|a, b| a.0 == b.0).flat_map(<[_]>::last).copied());
    last.dedup_by_key(|&mut (_, held)| held);
    last
}
