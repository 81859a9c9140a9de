//! What bounds a program, or why the trace cannot say.

use super::evidence::Evidence;
use super::pacing;
use crate::steps::Part;
use crate::summary::{Bound, Summary, Verdict};
use crate::text::percent;
use warpglass_trace::Kind;

/// The codes of notes on ways of measuring whose own stalls would pass for the program's idle time.
const STALLING_NOTES: [&str; 3] = ["counters-serialised", "counters-rotated", "counters-replayed"];

/// Gaps are not read as idle time once more than one command in this many is unaccounted for.
const TOLERATED: u64 = 50;

const LAUNCHES: &[Part] = &[Part::LaunchGaps, Part::SyncGaps];
const COMMUNICATION: &[Part] = &[Part::Communication, Part::OtherGpus];
const HOST: &[Part] =
    &[Part::OwnCode, Part::Calls, Part::Waiting, Part::Presenting, Part::Compiling];

fn has_note(summary: &Summary, codes: &[&str]) -> bool {
    summary.notes.iter().any(|note| codes.contains(&note.code.as_str()))
}

/// Why the gaps of a trace are not the program's idle time, if they are not.
pub fn untimed_work(summary: &Summary) -> Option<&'static str> {
    let rows = summary.rows.iter();
    // A draw without a time may lie in a pass that has one, and a submission only holds other rows.
    let rows = rows
        .filter(|row| ![Kind::Zone, Kind::Draw, Kind::Submit].iter().any(|kind| row.kind == *kind));
    let (calls, missing) = rows.fold((0_u64, 0_u64), |(calls, missing), row| {
        // A driver that moves the bytes inside the program's call hides no work of the GPU in a gap.
        let on_host =
            if row.kind == Kind::Copy && row.work.is_some() { row.unbracketed } else { 0 };
        (
            calls.saturating_add(row.calls),
            missing.saturating_add(row.missing.saturating_sub(on_host)),
        )
    });
    let reasons = [
        (summary.estimate.is_some(), "a budget left most GPU work untimed"),
        (summary.has_unseen_work(), "the GPU may have run work that could not be recorded"),
        (has_note(summary, &STALLING_NOTES), "reading counters stalled the GPU"),
        (missing > calls / TOLERATED, "too many commands have no time"),
        (summary.dropped_at_unknown_times > calls / TOLERATED, "too many events were dropped"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
}

/// The verdict on the steady steps, or on the whole run if there are none.
pub fn judge(evidence: &Evidence<'_>) -> Result<Verdict, &'static str> {
    let summary = evidence.summary;
    if let Some(reason) = untimed_work(summary) {
        return Err(reason);
    }
    if evidence.totals().busy_ns == 0 {
        let has_work = summary.busy_ns > 0;
        return Err(if has_work {
            "no step can count as steady"
        } else {
            "no GPU work has a time"
        });
    }
    if let Some(verdict) = pacing::judge(evidence) {
        return Ok(verdict);
    }
    let timed = |bound, parts: &[Part]| (evidence.ns(parts), bound);
    // Idle time counts as one, however it divides into short and long gaps.
    let groups = [
        vec![timed(Bound::Communication, COMMUNICATION)],
        vec![timed(Bound::Host, HOST), timed(Bound::Launches, LAUNCHES)],
        vec![timed(Bound::Copies, &[Part::Copies])],
        vec![timed(Bound::Kernels, &[Part::Kernels])],
    ];
    let sum = |group: &Vec<(u64, Bound)>| group.iter().map(|&(ns, _)| u128::from(ns)).sum::<u128>();
    let group = groups.into_iter().max_by_key(sum).unwrap_or_default();
    let (ns, bound) =
        group.into_iter().max_by_key(|&(ns, _)| ns).ok_or("no GPU work has a time")?;
    let is_idle = matches!(bound, Bound::Host | Bound::Launches);
    if let Some(verdict) = shared_gpu(summary).filter(|_| is_idle) {
        return Ok(verdict);
    }
    if bound == Bound::Launches && has_note(summary, &["profiling-overhead"]) {
        return Err("timing each command makes gaps of its own on this driver");
    }
    let (limit, reason) = match bound {
        Bound::Copies => ("copies", "the GPU runs nothing else"),
        Bound::Launches => ("launches", "the GPU waits in gaps under 1 ms"),
        // These two fill gaps of any length.
        Bound::Host if evidence.ns(&[Part::Presenting, Part::Compiling]) > ns / 100 => {
            ("the host", "the GPU waits for it")
        }
        Bound::Host => ("the host", "the GPU waits in gaps of 1 ms or more"),
        Bound::Communication if evidence.ns(&[Part::OtherGpus]) > ns / 2 => {
            ("communication", "the GPUs take turns, and the busiest waits for the others")
        }
        Bound::Communication => {
            ("communication", "the GPU only exchanges data or waits for other ranks")
        }
        Bound::Kernels | Bound::Pacing => ("kernels", "the GPU runs them"),
    };
    let text = format!("bound by {limit}: {reason} for {}", evidence.share(ns));
    Ok(Verdict { bound_by: bound, text, headroom_ns: None })
}

/// Processes that keep one GPU busy between them wait for the GPU, and not for their hosts.
fn shared_gpu(summary: &Summary) -> Option<Verdict> {
    let [busy_ns] = summary.device_busy_ns[..] else { return None };
    let busiest = summary.processes.iter().map(|process| process.busy_ns).max()?;
    let is_shared = busy_ns >= summary.wall_ns / 5 * 4 && busiest < busy_ns / 4 * 3;
    is_shared.then(|| {
        let share = percent(busy_ns, summary.wall_ns);
        let text =
            format!("bound by kernels: several processes keep one GPU busy for {share} of the run");
        Verdict { bound_by: Bound::Kernels, text, headroom_ns: None }
    })
}
