//! Giving a filtered or regrouped summary the steps that a plain one has found.

use crate::input::StepMap;
use crate::steps::{self, PerStep, entry};
use crate::summary::{GroupBy, Row, Summary};
use crate::{Filter, InputStream};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use warpglass_trace::{Event, Kind};

/// The steps of a plain summary, and what the rows of another have had in the steady ones.
pub struct KnownSteps {
    plain: Summary,
    map: StepMap,
    /// By row, the time and the calls: on the GPU, as a host zone, and in the host's table.
    sums: [Vec<(u64, u64)>; 3],
}

impl KnownSteps {
    pub fn new(plain: Summary, map: StepMap) -> Self {
        Self { plain, map, sums: Default::default() }
    }

    pub fn is_steady(&self, stream: &InputStream<'_>, event: Event<'_>) -> bool {
        self.map.step_of(stream.process_index(), event).is_some_and(|step| step.is_steady)
    }

    pub fn add(
        &mut self,
        stream: &InputStream<'_>,
        event: Event<'_>,
        table: usize,
        row: u32,
        calls: u64,
    ) {
        let is_steady = self.is_steady(stream, event);
        if let Some(time) = event.time().filter(|_| is_steady && row != steps::NO_ROW && calls > 0)
        {
            let sums = entry(&mut self.sums[table], row);
            *sums = (sums.0.saturating_add(time.duration_ns()), sums.1 + calls);
        }
    }

    fn per_step(&self, table: usize, row: usize) -> Option<PerStep> {
        let steps = self.plain.steps.as_ref()?.steady_steps;
        let &(ns, calls) = self.sums[table].get(row).filter(|sums| sums.1 > 0)?;
        Some(PerStep { ns: ns / steps, calls: calls as f64 / steps as f64, ..PerStep::default() })
    }
}

/// Takes the steps, verdict and findings of a plain summary.
pub fn adopt(
    summary: &mut Summary,
    host_rows: &mut [Row],
    known: KnownSteps,
    by: GroupBy,
    filter: &Filter,
) -> StepMap {
    let early = known.plain.rows.iter().filter(|row| row.warm_up_only);
    let early = BTreeSet::from_iter(early.map(|row| (row.kind, &row.name)));
    let plain_rows =
        known.plain.rows.iter().map(|row| ((row.kind, row.api, row.name.as_str()), row));
    let plain_rows = FxHashMap::from_iter(plain_rows.filter(|_| by == GroupBy::Name));
    for (number, row) in summary.rows.iter_mut().enumerate().filter(|_| by.is_by_kernel()) {
        row.per_step = known.per_step(0, number).filter(|_| summary.estimate.is_none());
        if let Some(plain) = plain_rows.get(&(row.kind, row.api, row.name.as_str())) {
            row.places_in_step.clone_from(&plain.places_in_step);
            // If the filter keeps all of the row, its spread from step to step is known too.
            let is_same = |whole: &PerStep| row.per_step.is_some_and(|own| own.ns == whole.ns);
            row.per_step = plain.per_step.filter(is_same).or(row.per_step);
        }
        row.host_per_step_ns = known.per_step(1, number).map(|own| own.ns);
        row.warm_up_only = filter.steps.is_none() && early.contains(&(row.kind, &row.name));
    }
    for (number, row) in summary.rows.iter_mut().enumerate().filter(|_| by == GroupBy::Caller) {
        row.per_step = known.per_step(0, number).filter(|_| summary.estimate.is_none());
    }
    for (number, row) in host_rows.iter_mut().enumerate() {
        row.per_step = known.per_step(2, number);
    }
    let plain = known.plain;
    (summary.steps, summary.no_steps) = (plain.steps, plain.no_steps);
    summary.memory = plain.memory;
    if let Some(steps) = summary
        .steps
        .as_mut()
        .filter(|_| matches!(by, GroupBy::Name | GroupBy::Shape | GroupBy::Caller))
    {
        // Shares are of the work that the filters keep.
        let counts = |row: &&Row| {
            by == GroupBy::Caller || (row.kind != Kind::Zone && row.inside_pass_ns == 0)
        };
        let commands = summary.rows.iter().filter(counts);
        steps.total_ns =
            commands.filter_map(|row| row.per_step).map(|own| own.ns).fold(0, u64::saturating_add);
    }
    if filter.picks_work() {
        summary.no_verdict = Some("a filter on names or zones leaves work out");
    } else {
        (summary.verdict, summary.no_verdict, summary.findings) =
            (plain.verdict, plain.no_verdict, plain.findings);
    }
    if by == GroupBy::Step {
        summary.rows = plain.rows;
    }
    known.map
}
