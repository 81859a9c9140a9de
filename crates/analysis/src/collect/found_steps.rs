//! Giving a plain summary the steps that its visit has found, its verdict and its findings.

use crate::Input;
use crate::findings::{self, Evidence};
use crate::steps::{Found, PerStep};
use crate::summary::{Row, RowKind, Summary};
use rustc_hash::FxHashMap;
use warpglass_trace::{Api, HostKind};

/// Adds the steps that were `found`, and what follows from them.
pub fn conclude(input: &Input, summary: &mut Summary, host_rows: &mut [Row], found: &Found) {
    let name = |row: u32| summary.rows.get(row as usize).map(|row| row.short_name.as_str());
    summary.steps = found.steps(name, findings::untimed_work(summary).is_none());
    if summary.steps.is_some() {
        for (row, sums) in host_rows.iter_mut().zip(&found.totals.host_rows) {
            let (ns, calls) = (found.totals.mean(sums.ns), found.totals.mean_count(sums.calls));
            row.per_step = (sums.calls > 0).then_some(PerStep { ns, calls, ..PerStep::default() });
        }
        let zones = host_rows.iter().filter(|row| row.kind == RowKind::Host(HostKind::Zone));
        let zones =
            FxHashMap::from_iter(zones.filter_map(|row| Some((&row.name, row.per_step?.ns))));
        // Under a budget, which steps a kernel was timed in is a matter of chance.
        let is_exact = summary.estimate.is_none();
        for (number, row) in summary.rows.iter_mut().enumerate() {
            row.host_per_step_ns = row.host_ns.and_then(|_| zones.get(&row.name).copied());
            row.per_step = found.totals.per_step(number).filter(|_| is_exact);
            row.warm_up_only =
                is_exact && row.host_per_step_ns.is_none() && found.is_warm_up_only(number);
        }
        for (process, order) in (0..).zip(found.orders()) {
            for (place, row) in (0..).zip(order) {
                if let Some(row) = summary.rows.get_mut(row as usize) {
                    row.places_in_step.push((process, place));
                }
            }
        }
    } else {
        summary.no_steps = Some(match summary.estimate {
            Some(_) => "a budget left too little work timed to find them",
            None if found.has_series() => "none of them can count as steady",
            None => "no frame, zone or sequence of kernels repeats clearly",
        });
    }
    match findings::judge(&Evidence { input, summary, host_rows, found }) {
        Ok(verdict) => summary.verdict = Some(verdict),
        Err(reason) => summary.no_verdict = Some(reason),
    }
    summary.findings = findings::find(&Evidence { input, summary, host_rows, found });
}

/// The rows of `--by step`.
pub fn step_rows(input: &Input, summary: &Summary, found: &Found) -> Vec<Row> {
    let noun = summary.steps.as_ref().map_or("step", |steps| steps.source.noun());
    let rows = found.listed().map(|(process, step)| {
        let name = format!("{noun} {}", step.number);
        let queue = input.queues().iter().find(|queue| queue.process == process);
        Row {
            short_name: name.clone(),
            name,
            kind: RowKind::Step,
            api: queue.map_or(Api::Other, |queue| queue.api),
            calls: step.commands,
            total_ns: step.total_ns,
            busy_ns: step.busy_ns,
            process: Some(input.processes()[process].clone()),
            step: Some(*step),
            ..Row::default()
        }
    });
    rows.collect()
}
