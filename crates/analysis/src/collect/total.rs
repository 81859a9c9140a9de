//! The part of a summary that does not depend on steps.

use crate::summary::counts::{Counts, Use};
use crate::summary::{ProcessSummary, Summary, WholeRun, recording};
use crate::{Error, Filter, Input, why};
use std::collections::BTreeSet;
use warpglass_trace::Damage;

/// The summary without its steps, verdict and findings. Its rows are in the order of their numbers.
pub fn total(
    input: &Input,
    filter: &Filter,
    mut counts: Counts,
    damage: Vec<Damage>,
) -> Result<Summary, Error> {
    let used = input.queues().iter().zip(&counts.queues);
    let (devices, processes): (BTreeSet<_>, BTreeSet<_>) = used
        .filter(|(_, used)| **used != Use::Nothing)
        .map(|(queue, _)| (queue.device, queue.process))
        .unzip();
    let short_name = |name: &str| input.short_name(name).to_owned();
    let unobserved = recording::unobserved(input);
    let callers = std::mem::take(&mut counts.callers);
    let (mut summary, sweep) =
        counts.finish(input.queues(), &unobserved, short_name).map_err(Error::Scratch)?;
    callers.give_to(&mut summary.rows, input);

    for trace in input.traces() {
        let Some(trimmed) = trace.trimmed() else { continue };
        summary.trimmed_events = summary.trimmed_events.saturating_add(trimmed.trimmed_events);
        if filter.is_empty() {
            summary.whole_run.extend(trace.whole_run()?.map(WholeRun::of));
        }
    }
    // The peak may have been among what was let go, or have begun before the steps that were chosen.
    summary.peak_memory_bytes.take_if(|_| summary.trimmed_events > 0 || filter.steps.is_some());
    summary.start_ns = input.start().0;
    let is_whole = input.start().0 != 0 && filter.is_empty() && summary.trimmed_events == 0;
    let mut runs = input.streams().filter_map(|stream| stream.catalog().run());
    let is_whole = is_whole && !runs.any(|run| run.attached);
    summary.startup_ns =
        sweep.first_start.filter(|_| is_whole).map(|first| first.saturating_sub(input.start().0));
    if filter.picks_work() {
        // What such a filter leaves out would pass for an empty GPU.
        summary.lone_kernels.clear();
    }
    let busy = |&index: &usize| sweep.devices.get(index).unwrap_or(&sweep.busy).ns;
    summary.device_busy_ns = devices.iter().map(busy).collect();
    summary.devices = devices.into_iter().map(|index| input.devices()[index].clone()).collect();
    let counters = input.streams().flat_map(|stream| stream.catalog().counters());
    let requested: BTreeSet<_> = counters.map(|counter| counter.name.as_str()).collect();
    for row in &mut summary.rows {
        row.why = why::explain(row, &summary.devices, &requested);
        // The zones inside may have other names, and would pass for its own time.
        row.self_ns.take_if(|_| !filter.names.is_empty());
    }
    let describe = |index: usize| ProcessSummary {
        process: input.processes()[index].clone(),
        busy_ns: sweep.processes[index].ns,
    };
    summary.processes = processes.into_iter().map(describe).collect();
    summary.processes.sort_by_key(|entry| entry.process.rank);
    summary.damage = damage.into_iter().map(|damage| damage.0).collect();
    recording::describe(input, &mut summary);
    crate::lines::attach(input, &mut summary);
    why::name_causes(&mut summary, &requested);
    Ok(summary)
}
