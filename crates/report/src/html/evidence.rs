//! Where in the page the evidence for a finding is.

use super::steps::{steady, typical};
use super::{label, since};
use crate::render::figures::ranked_ns;
use serde::Serialize;
use std::collections::BTreeMap;
use warpglass_analysis::memory::MemoryOwner;
use warpglass_analysis::steps::{Part, RankStep, SlowStep, Step, StepState, Steps};
use warpglass_analysis::summary::Finding;
use warpglass_analysis::text::fitted;
use warpglass_analysis::{Place, Row, Summary};
use warpglass_trace::{Heap, Kind};

/// The width to which a finding cuts a row's name.
const NAME_COLUMNS: usize = 48;

const HOST: &[Part] = &[Part::OwnCode, Part::Calls, Part::Waiting, Part::Presenting];

/// An address in the page. `assets/address.js` reads it.
#[derive(Serialize)]
pub struct Link {
    text: String,
    section: &'static str,
    /// An empty value removes the setting.
    settings: BTreeMap<&'static str, String>,
}

impl Link {
    pub fn new<const N: usize>(
        text: &str,
        section: &'static str,
        settings: [(&'static str, String); N],
    ) -> Self {
        Self { text: text.to_owned(), section, settings: settings.into() }
    }
}

/// What shows the findings that are made of parts of a step: the parts, a selection that
/// `assets/selection.js` knows, and the words of the link.
fn in_timeline(code: &str) -> Option<(&'static [Part], &'static str, &'static str)> {
    Some(match code {
        "host-gap" => (HOST, "longest-gap", "Show the gap"),
        "sync" => (&[Part::SyncGaps], "sync-gap", "Show such a gap"),
        "launch-bound" => (&[Part::LaunchGaps], "launch-gap", "Show such a gap"),
        "compile-stall" => (&[Part::Compiling], "compile", "Show the compilation"),
        "straggler" => (&[], "longest-busy", "Show that rank"),
        "exposed-communication" => (&[], "range", "Show it in the timeline"),
        _ => return None,
    })
}

/// The step that shows a finding: the typical one if it can, or else the one that is most like the mean.
/// A finding that blames a few slow steps gets the worst of those.
pub fn step_for<'a>(steps: &'a Steps, finding: &Finding) -> Option<&'a Step> {
    let (parts, ..) = in_timeline(finding.code)?;
    let cost_ns = if parts.is_empty() { 0 } else { finding.cost_ns? };
    if parts == HOST && finding.text.contains(" Most of it falls in ") {
        let slow = steps.slow.iter().map(|slow| &slow.step);
        return slow
            .filter(|step| step.state == StepState::Steady)
            .max_by_key(|step| step.split.sum(parts));
    }
    let showing = steady(steps).filter(|step| step.split.sum(parts) > cost_ns / 2);
    (typical(steps).filter(|step| parts.is_empty() || step.split.sum(parts) > cost_ns / 2))
        .or_else(|| showing.min_by_key(|step| step.split.sum(parts).abs_diff(cost_ns)))
        // The gap may be another rank's.
        .or_else(|| typical(steps).filter(|_| parts == HOST && !steps.ranks.is_empty()))
}

/// For a finding about one rank: its process, and what to select there if not the usual.
fn in_rank(steps: &Steps, finding: &Finding, step: &Step) -> Option<(usize, Option<&'static str>)> {
    let mut ranks = steps.ranks.iter();
    match finding.code {
        "straggler" => {
            let late =
                ranks.find(|own| finding.text.starts_with(&format!("Rank {} ", own.rank)))?;
            Some((late.process, finding.text.ends_with("on the host.").then_some("longest-gap")))
        }
        "host-gap" if step.split.sum(HOST) <= finding.cost_ns? / 2 => {
            let idle_ns =
                |own: &&RankStep| own.mean_ns.saturating_sub(own.computing_ns + own.exposed_ns);
            Some((ranks.max_by_key(idle_ns)?.process, None))
        }
        _ => None,
    }
}

/// From the first steady step to the last. Findings are about those, and the longest gaps are in warm-up.
fn steady_interval(steps: &Steps, origin: u64) -> Option<String> {
    let (first, last) = (steady(steps).next()?, steady(steps).last()?);
    let duration_ns = last.start_ns + last.duration_ns - first.start_ns;
    Some(interval(&Step { duration_ns, ..*first }, origin))
}

pub fn links(summary: &Summary, finding: &Finding, origin: u64) -> Vec<Link> {
    let mut links = Vec::new();
    let steps = summary.steps.as_ref();
    if let Some((_, selection, text)) = in_timeline(finding.code) {
        let step = steps.and_then(|steps| step_for(steps, finding));
        let of_step = step.map(|step| interval(step, origin));
        // A short gap is too small to see in its whole step, so the timeline zooms in on it.
        let is_short = matches!(selection, "sync-gap" | "launch-gap");
        let view = of_step.clone().filter(|_| !is_short).unwrap_or_default();
        let within = of_step.or_else(|| steady_interval(steps?, origin)).unwrap_or(",".into());
        let at = finding.at.as_ref().filter(|_| selection == "longest-gap");
        let at = at.map(|at| label(&at.to_string())).unwrap_or_default();
        let selection = match steps.zip(step).and_then(|(all, step)| in_rank(all, finding, step)) {
            Some((process, own)) => format!("{}@{process},{within},{at}", own.unwrap_or(selection)),
            None => format!("{selection},{within},{at}"),
        };
        links.push(timeline_link(text, selection, view));
    }
    let is_steady = |slow: &&SlowStep| slow.step.state == StepState::Steady;
    match finding.code {
        "hitch" => {
            links.extend(steps.and_then(|steps| {
                Some(slow_step(steps, steps.slow.iter().find(is_steady)?, origin))
            }))
        }
        "memory-growth" => links.push(owner_link(summary, |owner| owner.per_step_bytes)),
        "out-of-memory" => links.push(owner_link(summary, |owner| {
            owner.at_failure_bytes.filter(|_| owner.heap == Heap::Device)
        })),
        _ => {}
    }
    let (row, pipeline) = (row_of(summary, finding), pipeline_of(summary, finding));
    links.extend(pipeline.or(row).and_then(source_link));
    links.extend(row.map(|row| row_link("Show the row", &row.short_name)));
    links.extend(pipeline.map(|row| row_link("Show the pipeline", &row.short_name)));
    let launches = |at: &&Place| {
        let mut callers =
            summary.rows.iter().filter(|row| row.kind != Kind::Zone).flat_map(|row| &row.callers);
        callers.any(|caller| caller.at.as_ref() == Some(at) && caller.total_ns.is_some())
    };
    links.extend(finding.at.as_ref().filter(launches).map(|at| {
        let settings = [("callers.row", label(&at.to_string())), ("callers.find", String::new())];
        Link::new("Show the caller", "callers", settings)
    }));
    links
}

fn row_link(text: &str, name: &str) -> Link {
    Link::new(text, "kernels", [("kernels.row", label(name)), ("kernels.find", String::new())])
}

/// The costliest line of a row that was measured with `--lines`.
fn source_link(row: &Row) -> Option<Link> {
    let top = row.inside.as_ref()?.lines.first().map(|line| label(&line.at.brief()));
    let text = if top.is_some() { "Show the line" } else { "Show its instructions" };
    let settings = [
        ("source.kernel", label(&row.short_name)),
        ("source.line", top.unwrap_or_default()),
        ("source.disassembly", String::new()),
    ];
    Some(Link::new(text, "source", settings))
}

/// The owner with the greatest `size`, or else the plot of all memory.
fn owner_link(summary: &Summary, size: fn(&MemoryOwner) -> Option<u64>) -> Link {
    let owners = summary.memory.iter().flat_map(|memory| &memory.owners).enumerate();
    let sized = owners.filter_map(|(number, owner)| Some((number, size(owner)?)));
    match sized.max_by_key(|&(_, size)| size) {
        Some((number, _)) => {
            let settings = [("memory.row", number.to_string()), ("memory.find", String::new())];
            Link::new("Show the owner", "memory", settings)
        }
        None => Link::new("Show the memory", "counters", []),
    }
}

/// The pipeline that a finding names as the largest part of a pass.
fn pipeline_of<'a>(summary: &'a Summary, finding: &Finding) -> Option<&'a Row> {
    let mut draws = summary.rows.iter().filter(|row| row.kind == Kind::Draw);
    let is_named = |row: &&Row| {
        finding.text.contains(&format!("% of it is {}.", fitted(&row.short_name, NAME_COLUMNS)))
    };
    draws.find(is_named).filter(|_| finding.code == "dominant-kernel")
}

/// A slow step in the timeline, with its cause selected.
pub fn slow_step(steps: &Steps, slow: &SlowStep, origin: u64) -> Link {
    let within = interval(&slow.step, origin);
    let selection = match (slow.cause, &slow.row) {
        (_, Some(row)) => format!("longest-call,{within},{}", label(row)),
        (Some(Part::Compiling), _) => format!("compile,{within}"),
        (Some(part), _) if HOST.contains(&part) => format!("longest-gap,{within}"),
        _ => format!("range,{within}"),
    };
    timeline_link(&format!("Show {} {}", steps.source.noun(), slow.step.number), selection, within)
}

fn timeline_link(text: &str, selection: String, view: String) -> Link {
    Link::new(text, "timeline", [("select", selection), ("view", view), ("find", String::new())])
}

fn interval(step: &Step, origin: u64) -> String {
    format!("{},{}", since(origin, step.start_ns), step.duration_ns)
}

/// The longest row that a finding is about.
pub fn row_of<'a>(summary: &'a Summary, finding: &Finding) -> Option<&'a Row> {
    let is_meant = |row: &&Row| match finding.code {
        "pageable-copy" => row.kind == Kind::Copy && row.name.ends_with("(pageable)"),
        "dominant-kernel" => {
            finding.text.starts_with(&format!("{} takes ", fitted(&row.short_name, NAME_COLUMNS)))
        }
        "no-tensor-cores" => {
            finding.text.contains(&format!("such as {}", fitted(&row.short_name, NAME_COLUMNS)))
        }
        _ => false,
    };
    let rows = summary.rows.iter().filter(|row| row.kind != Kind::Zone).filter(is_meant);
    rows.max_by_key(|row| ranked_ns(summary, row))
}
