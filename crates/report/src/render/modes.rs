//! Remarks on what a budget, counters and clocks inside shaders do to the figures.

use super::cut::fit;
use super::remarks::{NAME_COLUMNS, sum};
use std::collections::BTreeMap;
use warpglass_analysis::Summary;
use warpglass_analysis::summary::WholeRun;
use warpglass_analysis::text::{count, counted, duration, fitted, percent};
use warpglass_trace::Kind;

/// The most kernels that a sentence names.
const NAMED: usize = 3;

/// Time that barriers cost is pointed out from this percentage of the busy time.
const NOTABLE_PERCENT: u64 = 5;

/// How the estimates came about.
pub fn budget(summary: &Summary) -> Option<String> {
    let estimate = summary.estimate?;
    Some(format!(
        "Times with ~ are estimates from {} chosen by chance, and ± gives their 95% interval. {}",
        counted(estimate.timed_submissions, "submission"),
        match estimate.unsampled_calls {
            0 => "Counts of calls with ~ are estimates too.".to_owned(),
            calls => format!("Counts of commands are exact, with {} not timed.", count(calls)),
        }
    ))
}

/// How the estimates of pipelines inside passes came about.
pub fn sampled_draws(summary: &Summary) -> Option<String> {
    summary.rows.iter().any(|row| row.in_passes.is_some()).then(|| {
        "A pipeline's times with ~ are estimates from draws timed at random, ± their 95% interval, \
         and are also part of a pass's. --detail command times every draw."
            .to_owned()
    })
}

pub fn partial_percentiles(summary: &Summary) -> Option<String> {
    let mut rows = summary.rows.iter().filter(|row| row.estimate.is_none());
    let row = rows.find(|row| row.has_partial_percentiles() && summary.by.is_by_kernel())?;
    Some(format!(
        "A percentile with ~ rests on the few calls that were timed alone: {} of {} for {}.",
        count(row.percentile_calls),
        count(row.calls),
        fit(&row.short_name, NAME_COLUMNS)
    ))
}

pub fn trimmed(summary: &Summary) -> Option<String> {
    let rest = match summary.whole_run.len() {
        0 => "Without a filter, the totals of the whole run are shown too.",
        _ => "Only the totals of the whole run include them.",
    };
    let events = counted(summary.trimmed_events, "older event");
    (summary.trimmed_events > 0).then(|| {
        format!("This is the end of a flight recording, which has let {events} go. {rest}")
    })
}

pub fn whole_run(run: &WholeRun) -> String {
    let mut text = format!("the whole of it, kept or not: wall {}", duration(run.wall_ns));
    if let Some(mean_ns) = run.frames_ns.checked_div(run.frames) {
        let [mean, slowest] = [mean_ns, run.slowest_frame_ns].map(duration);
        text +=
            &format!(", {} of {mean} on average, slowest {slowest}", counted(run.frames, "frame"));
    }
    text
}

pub fn never_timed(summary: &Summary) -> Option<String> {
    let calls = summary.estimate.map(|all| all.never_timed_calls).filter(|&calls| calls > 0)?;
    Some(format!(
        "The estimates leave out {} of kernels that were never timed. A longer run or a larger \
         --budget times more.",
        counted(calls, "call")
    ))
}

pub fn serialised(summary: &Summary) -> Option<String> {
    let is_work = |kind| kind != Kind::Zone;
    let calls = match sum(summary, |row| if is_work(row.kind) { row.serialised } else { 0 }) {
        0 => sum(summary, |row| row.serialised),
        calls => calls,
    };
    let cause = if summary.counters.is_empty() { "Measuring" } else { "Measuring counters" };
    (calls > 0).then(|| {
        format!(
            "{cause} serialised {}: work that would overlap ran one piece at a time, so totals may \
             exceed those of a plain run.",
            counted(calls, "call")
        )
    })
}

pub fn partial_counters(summary: &Summary) -> Option<String> {
    let is_partial = summary.rows.iter().any(|row| !row.partial_counters.is_empty());
    let text = match summary.by.is_by_kernel() {
        true => {
            "A counter with ~ was measured on only some calls: it is their mean times all calls."
        }
        false => {
            "Sums of counters that only some calls had are left out; --by name estimates them."
        }
    };
    is_partial.then(|| text.to_owned())
}

/// A sentence for each reason.
pub fn fallbacks(summary: &Summary) -> Vec<String> {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for fallback in &summary.fallbacks {
        reasons.entry(&fallback.reason).or_default().push(fitted(&fallback.name, NAME_COLUMNS));
    }
    let sentence = |(reason, names): (&String, Vec<_>)| {
        let (names, reason) = (some_of(names), reason.trim_end_matches('.'));
        format!("Timed as by --detail auto, without a clock in the shader: {names}. Why: {reason}.")
    };
    reasons.into_iter().map(sentence).collect()
}

/// Under `--lines`, a sentence for each reason why kernels have none.
pub fn without_lines(summary: &Summary) -> Vec<String> {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for row in &summary.rows {
        let name =
            |reason| reasons.entry(reason).or_default().push(fit(&row.short_name, NAME_COLUMNS));
        row.no_lines.iter().for_each(name);
    }
    let sentence = |(reason, names)| format!("No lines for {}. Why: {reason}.", some_of(names));
    reasons.into_iter().map(sentence).collect()
}

/// What barriers cost in parallelism, if that is much.
pub fn lone_kernels(summary: &Summary) -> Option<String> {
    let lone = &summary.lone_kernels;
    let ns = lone.iter().map(|lone| lone.total_ns).fold(0, u64::saturating_add);
    let is_notable = ns > summary.busy_ns / 100 * NOTABLE_PERCENT
        && lone.iter().map(|lone| lone.calls).sum::<u64>() > 1;
    let names = lone.iter().map(|lone| {
        let (name, calls) = (fit(&lone.short_name, NAME_COLUMNS), counted(lone.calls, "call"));
        format!("{name} ({calls} of up to {})", counted(lone.workgroups, "workgroup"))
    });
    is_notable.then(|| {
        format!(
            "Barriers leave the GPU running one small kernel at a time for {} ({} of the busy \
             time): {}. Fuse them, or put independent work between the same barriers.",
            duration(ns),
            percent(ns, summary.busy_ns),
            some_of(names.collect())
        )
    })
}

/// A shader's clock sees only the shader, where timestamps take in what comes before it too.
pub fn between_commands(summary: &Summary) -> Option<String> {
    let ns = summary.busy_ns.saturating_sub(summary.overlap?.wall_ns);
    (ns > summary.busy_ns / 100 * NOTABLE_PERCENT && !summary.filtered).then(|| {
        format!(
            "{} of the busy time is in no row: the GPU was between commands, in barriers or \
             starting the next.",
            percent(ns, summary.busy_ns)
        )
    })
}

pub fn overlap(summary: &Summary) -> Option<String> {
    let overlap = summary.overlap?;
    Some(format!(
        "{:.1} commands at once on average and {} at most; one ran alone for {} of the time",
        overlap.mean_at_once,
        count(overlap.most_at_once.into()),
        percent(overlap.alone_ns, overlap.wall_ns)
    ))
}

/// Whether `--detail shader` would give the dispatches inside groups times of their own.
pub fn shaders_could_tell(summary: &Summary) -> bool {
    let is_tried = summary.overlap.is_some()
        || !summary.fallbacks.is_empty()
        || summary.runs.iter().any(|run| run.detail == "shader");
    let mut abilities = summary.devices.iter().map(|device| device.attributes.get("shader-clock"));
    !is_tried
        && abilities.any(|ability| ability.is_some_and(|ability| ability == "yes"))
        && summary.rows.iter().any(|row| row.kind == Kind::Dispatch && row.grouped > 0)
}

fn some_of(mut names: Vec<String>) -> String {
    if let rest @ 2.. = names.len().saturating_sub(NAMED) {
        names.truncate(NAMED);
        names.push(format!("and {} more", count(rest as u64)));
    }
    names.join(", ")
}
