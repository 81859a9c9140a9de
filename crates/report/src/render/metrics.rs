//! The figures of a running recording as OpenMetrics text, which Prometheus's own format also reads.
//!
//! A figure that is not known has no sample.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use warpglass_analysis::Summary;
use warpglass_analysis::summary::Live;
use warpglass_trace::{Catalog, Kind};

/// Each kernel is a series in Prometheus, so only this many are given, and their names are cut.
const KERNELS: usize = 50;
const NAME_CHARACTERS: usize = 200;

type Labels = Vec<(&'static str, String)>;

struct Text<'a> {
    out: String,
    recording: &'a str,
}

impl Text<'_> {
    /// A name that ends in `_total` is a counter. Samples with equal labels are added up.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let mut sums = BTreeMap::<Labels, f64>::new();
        samples.into_iter().for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
        let (family, kind) =
            name.strip_suffix("_total").map_or((name, "gauge"), |it| (it, "counter"));
        let out = &mut self.out;
        if !sums.is_empty() {
            let _ =
                writeln!(out, "# TYPE warpglass_{family} {kind}\n# HELP warpglass_{family} {help}");
        }
        for (labels, value) in sums {
            let _ = write!(out, "warpglass_{name}{{recording=\"{}\"", escaped(self.recording));
            labels.iter().for_each(|(key, text)| _ = write!(out, ",{key}=\"{}\"", escaped(text)));
            let _ = writeln!(out, "}} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.family(name, help, value.map(|value| (Labels::new(), value)));
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

/// The metrics of the recording called `recording`. `analysis` is of its latest work.
pub fn metrics<'a>(
    live: &Live,
    analysis: Option<&Summary>,
    recording: &str,
    catalogs: impl Iterator<Item = &'a Catalog>,
    is_running: bool,
) -> String {
    let mut text = Text { out: String::new(), recording };
    let dropped = catalogs
        .flat_map(Catalog::losses)
        .map(|loss| loss.count as f64)
        .fold(0.0, |sum, it| sum + it);
    text.single(
        "recording",
        "Whether the recording is still running.",
        Some(u8::from(is_running).into()),
    );
    text.single("commands_total", "GPU commands that have finished.", Some(live.run_calls as f64));
    text.single("frames_total", "Frames that were presented.", Some(live.run_frames as f64));
    text.single("dropped_events_total", "Events that are missing from the trace.", Some(dropped));
    kernels(&mut text, live);
    if is_running {
        let busy = live.loads.back().copied().flatten().filter(|_| live.loads.len() > 1);
        text.single(
            "gpu_busy_ratio",
            "The part of the last interval in which any device had work.",
            busy,
        );
        analysis.inspect(|summary| answers(&mut text, summary));
    }
    text.out + "# EOF\n"
}

fn kernels(text: &mut Text<'_>, live: &Live) {
    let mut rows = Vec::from_iter(live.run.iter().filter(|((_, kind, _), _)| *kind != Kind::Zone));
    rows.sort_by_key(|(_, total)| Reverse(total.ns()));
    let rows = rows.iter().take(KERNELS).map(|((name, _, api), total)| {
        let name = name.chars().take(NAME_CHARACTERS).collect();
        (vec![("api", api.as_str().to_owned()), ("name", name)], total)
    });
    let calls = rows.clone().map(|(labels, total)| (labels, total.calls as f64));
    text.family("kernel_calls_total", "Executions of a kernel, pass or copy.", calls);
    let times = |is_estimate| {
        let rows = rows.clone().filter(move |(_, total)| total.is_estimate == is_estimate);
        rows.filter_map(|(labels, total)| Some((labels, seconds(total.ns()?))))
    };
    text.family("kernel_seconds_total", "Its time on the GPU.", times(false));
    text.family(
        "kernel_estimated_seconds",
        "The same under a budget, where it may also fall.",
        times(true),
    );
}

fn answers(text: &mut Text<'_>, summary: &Summary) {
    let times = summary.steps.iter().flat_map(|steps| {
        let times = [("mean", steps.mean_ns), ("p50", steps.p50_ns), ("p99", steps.p99_ns)];
        times.map(|(statistic, ns)| (vec![("statistic", statistic.to_owned())], seconds(ns)))
    });
    text.family("step_seconds", "The time of a steady step or frame.", times);
    let bound = summary.verdict.as_ref().and_then(|it| serde_json::to_value(it.bound_by).ok());
    let bound = bound.and_then(|word| Some((vec![("by", word.as_str()?.to_owned())], 1.0)));
    text.family("bound", "What limits the program.", bound);
    let findings =
        summary.findings.iter().map(|it| (vec![("code", it.code.to_owned())], it.cost_ns));
    text.family(
        "findings",
        "The number of findings with a code.",
        findings.clone().map(|(labels, _)| (labels, 1.0)),
    );
    let costs = findings.filter_map(|(labels, ns)| Some((labels, seconds(ns?))));
    text.family(
        "finding_seconds",
        "The time that they account for in a steady step.",
        costs.filter(|_| summary.steps.is_some()),
    );
}
