//! What the page opens on.

use super::{evidence, label};
use crate::render::figures::{limit, margin, marked, of_wall, ranked_ns};
use crate::render::{Remark, answer, modes, remarks, table};
use serde_json::{Value, json};
use warpglass_analysis::steps::{Part, StepSource};
use warpglass_analysis::summary::Finding;
use warpglass_analysis::text::{bytes, count, counted, duration, fitted, percent};
use warpglass_analysis::{Filter, Input, Row, Summary};
use warpglass_trace::Kind;

/// How many rows the bar of shares names.
const LEADERS: usize = 6;

/// How many of the longest kernels have their verdicts among the findings.
const VERDICTS: usize = 4;

/// The most cautions or notes, and the width of each.
const SENTENCES: usize = 100;
const SENTENCE_COLUMNS: usize = 600;

/// The name of the script, or else of the program. Python's name tells nothing, so the trace's stands in.
pub fn heading(summary: &Summary, input: &Input) -> String {
    let run = summary.runs.first();
    let script = run.and_then(|run| run.script.as_deref());
    let own = summary.processes.first().map(|entry| entry.process.program.as_str());
    let typed = run.and_then(|run| run.program.rsplit('/').next());
    let name = [script, own, typed].into_iter().flatten().find(|name| !name.is_empty());
    let trace = || input.paths().first()?.file_name()?.to_str();
    let name = name.and_then(|name| if is_python(name) { trace() } else { Some(name) });
    label(name.unwrap_or("GPU trace"))
}

fn is_python(program: &str) -> bool {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
}

pub fn of(summary: &Summary, input: &Input, origin: u64) -> Value {
    let filter = input.filter();
    let mut work: Vec<_> = summary.rows.iter().filter(|row| row.kind != Kind::Zone).collect();
    let calls = work.iter().map(|row| row.commands()).fold(0, u64::saturating_add);
    let own_ns = |row: &Row| match summary.step_total_ns() {
        Some(_) => row.per_step.filter(|_| row.inside_pass_ns == 0).map_or(0, |own| own.ns),
        None => row.own_ns(),
    };
    let total_ns = summary.step_total_ns().unwrap_or(summary.whole_ns());
    work.retain(|row| own_ns(row) > 0);
    work.sort_by_key(|row| std::cmp::Reverse(own_ns(row)));
    let leaders = work.iter().take(LEADERS).map(|row| {
        let (name, ns) = (label(&row.short_name), own_ns(row));
        let time = marked(row.estimate.is_some(), duration(ns));
        json!({ "name": name, "ns": ns, "time": time, "share": percent(ns, total_ns) })
    });
    let of_step = summary.steps.as_ref().filter(|_| summary.step_total_ns().is_some());
    let of_step =
        of_step.map(|steps| format!(" of a steady {}", steps.source.noun())).unwrap_or_default();
    // A line with nothing but the program's path and its script only repeats the heading.
    let mut programs = table::programs(summary);
    let plain = summary.runs.first().map(|run| {
        [run.program.clone(), format!("{} {}", run.program, run.script.as_deref().unwrap_or(""))]
    });
    programs.retain(|line| plain.as_ref().is_none_or(|plain| !plain.contains(line)));
    let context = [programs, table::devices(summary)].into_iter().flatten();
    let context = context.chain(table::ranks(summary).map(|ranks| format!("ranks: {ranks}")));
    let (cautions, notes): (Vec<_>, Vec<_>) =
        remarks(summary).into_iter().partition(|remark| remark.is_warning);
    let barriers = modes::lone_kernels(summary);
    let texts = |remarks: Vec<Remark>| {
        let texts = remarks.into_iter().filter(|remark| Some(&remark.text) != barriers.as_ref());
        Vec::from_iter(texts.take(SENTENCES).map(|remark| fitted(&remark.text, SENTENCE_COLUMNS)))
    };
    let steps = summary.steps.as_ref();
    let split = steps.and_then(|steps| steps.split).filter(|_| !filter.picks_work());
    let found = summary.findings.iter().map(|finding| describe(summary, finding, origin));
    json!({
        "heading": heading(summary, input),
        "context": Vec::from_iter(context.map(|line| label(&line))),
        "filter": super::filter::options(filter),
        "hasVerdict": summary.verdict.is_some(),
        "verdict": answer::verdict(summary).map(|text| fitted(&text, SENTENCE_COLUMNS)),
        "tiles": tiles(summary, filter, calls),
        "cautions": texts(cautions),
        "findings": Vec::from_iter(found),
        "noun": steps.map(|steps| steps.source.noun()),
        "partNames": Vec::from_iter(Part::ALL.iter().map(|part| part.words())),
        "parts": split.as_ref().map(super::steps::parts),
        "totalNs": total_ns,
        "sharesTitle": format!("Where the GPU time{of_step} went"),
        "leaders": Vec::from_iter(leaders),
        "others": work.len().saturating_sub(LEADERS),
        "pipelines": pipelines(summary, total_ns),
        "facts": facts(summary, filter, &work),
        "notes": texts(notes),
    })
}

/// The longest of the pipelines whose part of the passes is estimated.
fn pipelines(summary: &Summary, total_ns: u64) -> Vec<Value> {
    let estimated = summary.rows.iter().filter(|row| row.in_passes.is_some());
    let mut all = Vec::from_iter(estimated.filter_map(|row| Some((ranked_ns(summary, row)?, row))));
    all.sort_by_key(|&(ns, _)| std::cmp::Reverse(ns));
    let longest = all.into_iter().take(LEADERS).map(|(ns, row)| {
        let [time, share] = [duration(ns), percent(ns, total_ns)].map(|text| marked(true, text));
        json!({ "name": label(&row.short_name), "ns": ns, "time": time, "share": share })
    });
    longest.collect()
}

fn describe(summary: &Summary, finding: &Finding, origin: u64) -> Value {
    let title = match finding.code {
        "host-gap" => "The GPU waits for the host",
        "sync" => "The host keeps waiting for results",
        "launch-bound" => "Too many small launches",
        "pageable-copy" => "Copies of pageable memory",
        "dominant-kernel" => "Much of the time is in one place",
        "no-tensor-cores" => "The tensor cores are not used",
        "hitch" => "Hitches",
        "compile-stall" => "Compiling in the middle of the run",
        "memory-growth" => "Memory keeps growing",
        "out-of-memory" => "Memory ran out",
        "straggler" => "One rank is late",
        "exposed-communication" => "Communication that nothing overlaps",
        code => &code.replace('-', " "),
    };
    let cost = finding.cost_ns.filter(|&ns| ns > 0).map(|ns| {
        let (whole_ns, whole) = match &summary.steps {
            Some(steps) => (steps.mean_ns, format!("a {}", steps.source.noun())),
            None => (summary.estimate.map_or(summary.wall_ns, |all| all.wall_ns), "the run".into()),
        };
        let time = marked(summary.estimate.is_some(), duration(ns));
        json!({ "time": time, "share": format!("{} of {whole}", percent(ns, whole_ns)) })
    });
    json!({
        "code": finding.code,
        "title": title,
        "cost": cost,
        "text": fitted(&finding.text, SENTENCE_COLUMNS),
        "advice": finding.advice,
        "at": finding.at.as_ref().map(|at| label(&at.to_string())),
        "path": finding.at.as_ref().and_then(|at| at.file.as_deref()).map(label),
        "links": evidence::links(summary, finding, origin),
    })
}

fn tiles(summary: &Summary, filter: &Filter, calls: u64) -> Vec<Value> {
    let tile = |name: &str, value: String, note: String| json!({ "name": name, "value": value, "note": note });
    let share = |ns| format!("{} of the wall time", of_wall(summary, ns));
    let mut tiles = Vec::new();
    // The idle time of a whole run is mostly its warm-up, so a step's stands in for it.
    let mut tells_step_busy = false;
    if let Some(steps) = &summary.steps {
        let noun = steps.source.noun();
        let note = format!("p50 {}, p99 {}", duration(steps.p50_ns), duration(steps.p99_ns));
        tiles.push(tile(&format!("Steady {noun}"), duration(steps.mean_ns), note));
        if steps.source == StepSource::Frames {
            let [rate, low] = [steps.mean_ns, steps.slowest_percent_ns]
                .map(|ns| format!("{:.1}", 1e9 / ns.max(1) as f64));
            let mode = steps.present_mode.as_ref().map(|mode| format!(", {}", label(mode)));
            let note = format!("1% low {low}{}", mode.unwrap_or_default());
            tiles.push(tile("Frames a second", rate, note));
        }
        if let Some(ns) = steps.busy_ns.filter(|_| !filter.picks_work()) {
            let note = format!("{} of {}", duration(ns), duration(steps.mean_ns));
            tiles.push(tile(&format!("GPU busy in a {noun}"), percent(ns, steps.mean_ns), note));
            tells_step_busy = true;
        }
    }
    let busy_name = if filter.picks_work() { "Work that is kept" } else { "GPU busy" };
    if let Some(estimate) = summary.estimate.filter(|_| summary.wall_ns > 0) {
        let (busy, timed) = (estimate.busy, counted(estimate.timed_submissions, "submission"));
        let note = format!("{}, {}", margin(busy), share(busy.ns));
        tiles.extend([
            tile(
                "Wall time",
                marked(true, duration(estimate.wall_ns)),
                format!("a budget sampled {timed}"),
            ),
            tile(busy_name, marked(true, duration(busy.ns)), note),
        ]);
    } else if summary.wall_ns > 0 && tells_step_busy {
        let note = format!("GPU busy for {}", of_wall(summary, summary.busy_ns));
        tiles.push(tile("Wall time", duration(summary.wall_ns), note));
    } else if summary.wall_ns > 0 {
        let startup = summary.startup_ns.map(|ns| format!("after {} of start-up", duration(ns)));
        tiles.extend([
            tile("Wall time", duration(summary.wall_ns), startup.unwrap_or_default()),
            tile(busy_name, duration(summary.busy_ns), share(summary.busy_ns)),
        ]);
        let idle_name = if summary.has_unseen_work() { "GPU idle or unseen" } else { "GPU idle" };
        let idle = tile(idle_name, duration(summary.idle_ns), share(summary.idle_ns));
        tiles.extend((!filter.picks_work()).then_some(idle));
    }
    let submits = Some(summary.host.submits).filter(|&submits| submits > 0);
    let submits = submits.map(|submits| format!("from {}", counted(submits, "submission")));
    tiles.push(tile("Commands", count(calls), submits.unwrap_or_default()));
    let memory = summary.peak_memory_bytes;
    tiles.extend(memory.map(|peak| tile("Device memory", bytes(peak), "at the peak".into())));
    tiles
}

/// What else is known, each sentence with its topic.
fn facts(summary: &Summary, filter: &Filter, work: &[&Row]) -> Vec<(&'static str, String)> {
    // The longest gaps of a run with steps are those of its warm-up.
    let idle = if summary.steps.is_some() { Vec::new() } else { table::idle(summary) };
    let steps = summary.steps.as_ref().filter(|_| !filter.picks_work());
    let ranks = steps.into_iter().flat_map(answer::ranks).map(|line| ("Ranks", format!("{line}.")));
    let sentences = [
        modes::overlap(summary).map(|text| ("Overlap", format!("{text}."))),
        modes::lone_kernels(summary).map(|text| ("Barriers", text)),
        idle.first().map(|spread| ("Idle", format!("{spread}."))),
        idle.get(1).map(|gap| ("Longest gap", format!("{gap}."))),
        table::host_time(summary).map(|text| ("Host", format!("{text}."))),
        (summary.memory.as_ref().and_then(|memory| memory.no_owners))
            .map(|reason| ("Memory", format!("Its owners are not known: {reason}."))),
        summary.whole_run.first().map(|run| ("Run", format!("For {}.", modes::whole_run(run)))),
    ];
    let verdicts = work.iter().filter_map(|row| {
        let (name, why) = (fitted(&row.short_name, 80), row.why.as_ref()?);
        let causes = String::from_iter(why.causes.iter().map(|it| format!(" {}", it.with_line())));
        Some(("Why", format!("{name}: {}; {}.{causes}", limit(why), why.evidence())))
    });
    let all = verdicts.take(VERDICTS).chain(ranks).chain(sentences.into_iter().flatten());
    all.map(|(topic, text)| (topic, fitted(&text, SENTENCE_COLUMNS))).collect()
}
