//! What the definitions say about the recording as a whole.

use super::Summary;
use crate::Input;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use warpglass_trace::{Loss, Origin};

/// The times of which the traces say nothing, in order. Of the time between two runs, this gives the
/// moment at which the later one began.
pub fn unobserved(input: &Input) -> Vec<(u64, u64)> {
    let runs = input.streams().filter_map(|stream| {
        let (start, end) = (stream.catalog().process().started, stream.catalog().run()?.ended?);
        Some([start, end].map(|time| stream.on_common_clock(time).0))
    });
    let mut runs = Vec::from_iter(runs);
    runs.sort_unstable();
    let (mut times, mut latest_end) = (Vec::new(), None);
    for [start, end] in runs {
        times.extend(latest_end.filter(|&earlier| earlier <= start).map(|_| (start, start)));
        latest_end = latest_end.max(Some(end));
    }
    for stream in input.streams() {
        times.extend(stream.unobserved().map(|time| (time.start.0, time.end.0)));
    }
    times.sort_unstable();
    times
}

/// Fills in all that needs no event.
pub fn describe(input: &Input, summary: &mut Summary) {
    let mut losses = BTreeMap::<&str, u64>::new();
    let mut notes = FxHashSet::default();
    for stream in input.streams() {
        let catalog = stream.catalog();
        summary.runs.extend(catalog.run().cloned());
        summary.notes.extend(catalog.notes().iter().filter(|&note| notes.insert(note)).cloned());
        for operator in catalog.operators() {
            summary.has_operators[usize::from(operator.message.is_some())] = true;
        }
        for loss in catalog.losses() {
            let count = losses.entry(&loss.reason).or_default();
            *count = count.saturating_add(loss.count);
            summary.dropped = summary.dropped.saturating_add(loss.count);
            if loss.time.is_none() {
                summary.dropped_at_unknown_times =
                    summary.dropped_at_unknown_times.saturating_add(loss.count);
            }
        }
        let fits = catalog.queues().iter().filter_map(|queue| catalog.clock_fit(queue.clock?));
        let errors = fits.map(|fit| fit.error_ns()).chain(catalog.clock_error_ns());
        summary.clock_error_ns = summary.clock_error_ns.max(errors.max());
        if !catalog.ended() {
            let who = match catalog.process().origin {
                Origin::Recorder => "warpglass record".to_owned(),
                _ => stream.process().label(),
            };
            let sentence = format!("{who} did not close its recording");
            if summary.damage.last() != Some(&sentence) {
                summary.damage.push(sentence);
            }
        }
    }
    summary.losses = losses
        .into_iter()
        .map(|(reason, count)| Loss { count, reason: reason.to_owned(), time: None })
        .collect();
    summary.complete = summary.damage.is_empty();
    summary.filtered = !input.filter().is_empty();
    summary.alignment = input.alignment().cloned();
}
