//! The summary as a person reads it: the answer, then tables and remarks.

use super::answer::{self, listed};
use super::cut::fit;
use super::figures::{margin, measurement, of_wall};
use super::grid::{Page, Tone};
use super::remarks::remarks;
use super::{memory, modes, sections};
use std::collections::BTreeMap;
use std::io::{self, Write};
use warpglass_analysis::steps::StepSource;
use warpglass_analysis::summary::{Finding, Gap, ProcessSummary};
use warpglass_analysis::text::{count, counted, duration, fitted, percent};
use warpglass_analysis::{GroupBy, Summary};
use warpglass_trace::Counter;

/// The width of the labels in front of the totals.
const LABEL_COLUMNS: usize = 9;

/// The most entries of a list, such as of devices, that are shown.
const LIST_ENTRIES: usize = 4;

/// The findings that the short form shows, beside those that cost no time.
const FINDINGS: usize = 4;

/// Idle time is explained from this percentage of the wall time.
const NOTABLE_IDLE_PERCENT: u64 = 5;

/// Where a table is shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Terminal {
    /// Its width.
    pub columns: usize,
    /// Whether it takes colours.
    pub colour: bool,
}

impl Terminal {
    /// A terminal of this width.
    pub fn new(columns: usize, colour: bool) -> Self {
        Self { columns, colour }
    }
}

/// How much of a summary is shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// The longest rows of each table, if the usual number is not wanted.
    pub top: Option<usize>,
    /// Whether to add what does not fit one screen.
    pub has_details: bool,
}

/// Writes `summary` for people.
pub fn table(
    summary: &Summary,
    extent: Extent,
    terminal: Terminal,
    out: impl Write,
) -> io::Result<()> {
    let mut page = Page::new(out, terminal);
    let (steps, has_details) = (summary.steps.as_ref(), extent.has_details);
    let one = |line: Option<String>| Vec::from_iter(line);
    let detail = |line: Option<String>| one(line.filter(|_| has_details));
    let step_ranks = steps.map(answer::ranks).filter(|lines| !lines.is_empty());
    let has_frames = steps.is_some_and(|steps| steps.source == StepSource::Frames);
    // Clocks and power are sampled in every run, and other counters only on request.
    let has_counters = summary.notes.iter().any(|note| note.code.starts_with("counters-"));
    let totals = [
        ("Program", programs(summary)),
        ("Device", devices(summary)),
        ("GPU", gpu_time(summary)),
        ("Overlap", one(modes::overlap(summary))),
        (
            "Host",
            if steps.is_some() { detail(host_time(summary)) } else { one(host_time(summary)) },
        ),
        ("Memory", one(memory::peak(summary))),
        ("Frames", if has_frames { detail(frames(summary)) } else { one(frames(summary)) }),
        ("Sampled", if has_counters { one(tracks(summary)) } else { detail(tracks(summary)) }),
        (if has_frames { "Frame" } else { "Step" }, step_lines(summary)),
        ("Ranks", step_ranks.unwrap_or_else(|| one(ranks(summary)))),
    ];
    let has_totals = totals.iter().any(|(_, lines)| !lines.is_empty());
    for (label, lines) in totals {
        labelled(&mut page, label, &lines)?;
    }
    if matches!(summary.by, GroupBy::Name | GroupBy::Shape) {
        labelled(&mut page, "Verdict", &one(answer::verdict(summary)))?;
        write_findings(&mut page, summary, has_details)?;
    }
    sections::write(&mut page, summary, extent)?;
    if has_details && summary.by == GroupBy::Name {
        memory::write_owners(&mut page, summary, extent.top)?;
    }
    if let idle @ [_, ..] = &idle(summary)[..]
        && has_details
    {
        page.blank()?;
        labelled(&mut page, "Idle", idle)?;
    }
    for run in summary.whole_run.iter().take(LIST_ENTRIES) {
        page.blank()?;
        labelled(&mut page, "Run", &[modes::whole_run(run)])?;
        sections::write(&mut page, &run.as_summary(), extent)?;
    }
    let mut remarks = remarks(summary);
    remarks.retain(|remark| has_details || !remark.is_detail);
    // A terminal of ordinary width loses only minor columns.
    page.hidden.retain(|_| has_details || terminal.columns < 100);
    if has_totals && !(remarks.is_empty() && page.hidden.is_empty()) {
        page.blank()?;
    }
    for remark in remarks {
        let (label, tone) =
            if remark.is_warning { ("! ", Tone::Warning) } else { ("- ", Tone::Plain) };
        page.paragraph(label, tone, &remark.text)?;
    }
    if !page.hidden.is_empty() {
        let text = format!("A wider terminal also shows: {}.", page.hidden.join(", "));
        page.paragraph("- ", Tone::Faint, &text)?;
    }
    page.flush()
}

fn step_lines(summary: &Summary) -> Vec<String> {
    let Some(steps) = &summary.steps else {
        let reason = summary.no_steps.filter(|_| summary.wall_ns > 0);
        return Vec::from_iter(
            reason.map(|reason| format!("none: {reason}, so all figures cover the whole run")),
        );
    };
    let lines = [
        Some(answer::step_time(steps)),
        answer::step_parts(steps),
        Some(answer::step_method(steps)),
        answer::slowest_in_warm_up(steps),
    ];
    lines.into_iter().flatten().collect()
}

fn write_findings(
    page: &mut Page<impl Write>,
    summary: &Summary,
    has_details: bool,
) -> io::Result<()> {
    let is_shown = |(place, finding): &(usize, &Finding)| {
        has_details || *place < FINDINGS || finding.cost_ns.is_none()
    };
    let mut shown = 0;
    for (place, finding) in summary.findings.iter().enumerate().filter(is_shown) {
        if place == 0 {
            page.blank()?;
        }
        shown += 1;
        page.paragraph(&format!("{shown}. "), Tone::Plain, &finding.text)?;
        if let Some(at) = &finding.at {
            page.paragraph("   ", Tone::Heading, &format!("at {at}"))?;
        }
        page.paragraph("   ", Tone::Faint, finding.advice)?;
    }
    match summary.findings.len() - shown {
        0 => Ok(()),
        rest => page.paragraph(
            "   ",
            Tone::Faint,
            &format!("--details shows {}.", counted(rest as u64, "more finding")),
        ),
    }
}

pub fn labelled(page: &mut Page<impl Write>, mut label: &str, lines: &[String]) -> io::Result<()> {
    lines.iter().try_for_each(|line| {
        page.paragraph(&format!("{:LABEL_COLUMNS$}", std::mem::take(&mut label)), Tone::Plain, line)
    })
}

/// Different lines once each, with how often they occur, up to a limit.
pub fn gathered(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    lines.for_each(|line| *counts.entry(line).or_default() += 1);
    let rest = counts.len().saturating_sub(LIST_ENTRIES);
    let shown = counts.into_iter().take(LIST_ENTRIES);
    let shown =
        shown.map(|(line, times)| if times > 1 { format!("{times} × {line}") } else { line });
    shown.chain((rest > 0).then(|| format!("and {rest} more"))).collect()
}

pub fn programs(summary: &Summary) -> Vec<String> {
    let mut lines = gathered(summary.runs.iter().map(|run| {
        let ending = match (run.signal, run.exit_code) {
            (Some(signal), _) => format!(", killed by signal {signal}"),
            (_, Some(code)) if code != 0 => format!(", exit status {code}"),
            _ => String::new(),
        };
        let detail =
            if run.detail == "auto" { String::new() } else { format!(", --detail {}", run.detail) };
        let script = run.script.as_ref().filter(|script| !run.program.ends_with(*script));
        let script = script.map(|script| format!(" {}", fitted(script, 60))).unwrap_or_default();
        format!("{}{script}{detail}{ending}", fitted(&run.program, 100))
    }));
    if lines.is_empty() {
        lines = gathered(
            summary
                .processes
                .iter()
                .map(|entry| fitted(&entry.process.program, 100))
                .filter(|name| !name.is_empty()),
        );
    }
    if let ([line], 2..) = (&mut lines[..], summary.processes.len()) {
        *line += &format!(", {} with GPU work", counted(summary.processes.len() as u64, "process"));
    }
    // The command may be only a wrapper, such as `env`.
    if let ([line], [only]) = (&mut lines[..], &summary.processes[..]) {
        let program = fitted(&only.process.program, 100);
        if !line.contains(&program) {
            *line += &format!(", GPU work in {program}");
        }
    }
    lines
}

pub fn devices(summary: &Summary) -> Vec<String> {
    gathered(summary.devices.iter().map(|device| match device.driver.as_str() {
        "" => device.name.clone(),
        driver => format!("{}, {driver}", device.name),
    }))
}

pub fn ranks(summary: &Summary) -> Option<String> {
    let mut busy = BTreeMap::<u32, u64>::new();
    for ProcessSummary { process, busy_ns } in &summary.processes {
        if let Some(total) = process.rank.map(|rank| busy.entry(rank).or_default()) {
            *total = total.saturating_add(*busy_ns);
        }
    }
    let (least, most) =
        (busy.iter().min_by_key(|entry| entry.1)?, busy.iter().max_by_key(|entry| entry.1)?);
    let shown = |(rank, ns): (&u32, &u64)| format!("{} (rank {rank})", duration(*ns));
    (busy.len() > 1 && summary.estimate.is_none())
        .then(|| format!("{}, busy from {} to {}", busy.len(), shown(least), shown(most)))
}

/// The busy time of all GPUs together, and then of each of several.
fn gpu_time(summary: &Summary) -> Vec<String> {
    let (busy, wall_ns) = (&summary.device_busy_ns, summary.wall_ns);
    let range = busy
        .iter()
        .min()
        .zip(busy.iter().max())
        .filter(|_| busy.len() > 1 && wall_ns > 0 && summary.estimate.is_none());
    let Some((&least, &most)) = range else { return Vec::from_iter(busy_time(summary)) };
    let [least, most] = [least, most].map(|ns| percent(ns, wall_ns));
    let range = if least == most { least } else { format!("{least} to {most}") };
    let each = format!("each of {} is busy for {range} of the wall time", count(busy.len() as u64));
    [each]
        .into_iter()
        .chain(busy_time(summary).map(|line| format!("taken together: {line}")))
        .collect()
}

fn busy_time(summary: &Summary) -> Option<String> {
    let Summary { busy_ns, idle_ns, wall_ns, .. } = *summary;
    let startup = summary.startup_ns.map(|ns| format!(", after {} of start-up", duration(ns)));
    if let Some(estimate) = summary.estimate.filter(|_| wall_ns > 0) {
        let (busy, wall) = (estimate.busy, duration(estimate.wall_ns));
        let (time, share) = (duration(busy.ns), of_wall(summary, busy.ns));
        return Some(format!(
            "busy ~{time} {} ({share}), wall ~{wall}, estimated under a budget",
            margin(busy)
        ));
    }
    (wall_ns > 0).then(|| {
        let (busy, share) = (duration(busy_ns), percent(busy_ns, wall_ns));
        let (idle, wall) = (duration(idle_ns), duration(wall_ns));
        let unobserved = (summary.unobserved_ns > 0)
            .then(|| format!(", {} more not recorded", duration(summary.unobserved_ns)));
        let rest = String::from_iter(unobserved.into_iter().chain(startup));
        let gaps = if summary.has_unseen_work() { "idle or unseen" } else { "idle" };
        format!("busy {busy} ({share}), {gaps} {idle}, wall {wall}{rest}")
    })
}

pub fn host_time(summary: &Summary) -> Option<String> {
    let host = &summary.host;
    let parts = [
        (host.waits, host.wait_ns, "wait"),
        (host.compiles, host.compile_ns, "compilation"),
        (host.submits - host.unsampled_submits, host.submit_ns, "submission"),
    ];
    let made = parts.into_iter().filter(|(calls, ..)| *calls > 0);
    let timed =
        made.map(|(calls, ns, noun)| format!("{} in {}", duration(ns), counted(calls, noun)));
    let untimed = Some(host.unsampled_submits).filter(|&calls| calls > 0);
    listed(timed.chain(untimed.map(|calls| format!("{} not timed", counted(calls, "submission")))))
}

pub fn frames(summary: &Summary) -> Option<String> {
    summary.frames.as_ref().map(|frames| {
        let [mean, p50, p99, max] = [frames.mean_ns, frames.p50_ns, frames.p99_ns, frames.max_ns].map(duration);
        let (all, rate) = (count(frames.count), 1e9 / frames.mean_ns.max(1) as f64);
        format!("{all} at {rate:.1} a second: mean {mean}, p50 {p50}, p99 {p99}, slowest {max} (frame {})", frames.slowest)
    })
}

fn tracks(summary: &Summary) -> Option<String> {
    let others = summary.tracks.iter().filter(|track| track.name != Counter::MEMORY_ALLOCATED);
    listed(others.take(2 * LIST_ENTRIES).map(|track| {
        match [track.min, track.max].map(|value| measurement(value, &track.unit)) {
            [min, max] if min == max => format!("{} {min}", track.name),
            [min, max] => format!("{} {min} to {max}", track.name),
        }
    }))
}

pub fn idle(summary: &Summary) -> Vec<String> {
    let is_notable = summary.idle_ns >= summary.wall_ns / 100 * NOTABLE_IDLE_PERCENT;
    if !is_notable || summary.idle.bound_by.is_none() || summary.has_unseen_work() {
        return Vec::new();
    }
    let idle = &summary.idle;
    let ranges = [
        (idle.under_10us, "under 10 µs"),
        (idle.under_1ms, "of 10 µs to 1 ms"),
        (idle.from_1ms, "of 1 ms or more"),
    ];
    let used = ranges.into_iter().filter(|(gaps, _)| gaps.count > 0);
    let spread = listed(used.map(|(gaps, range)| {
        format!("{} in {} {range}", duration(gaps.total_ns), counted(gaps.count, "gap"))
    }));
    let describe = |gap: &Gap| {
        let [after, before] = [&gap.after, &gap.before]
            .map(|name| fit(name.as_deref().unwrap_or("a submission"), 40));
        let (length, at) =
            (duration(gap.duration_ns), duration(gap.start_ns.saturating_sub(summary.start_ns)));
        if gap.after == gap.before && gap.after.is_some() {
            format!("{length} at {at}, between calls of {after}")
        } else {
            format!("{length} at {at}, between {after} and {before}")
        }
    };
    // A gap that is a hundredth of the idle time explains nothing.
    let notable = idle.longest.iter().take(3).filter(|gap| gap.duration_ns > summary.idle_ns / 100);
    spread.into_iter().chain(notable.map(describe)).collect()
}
