//! What recording costs a Vulkan program, beside the unprofiled program and the floor that raw
//! timestamps set. It prints Markdown, and `scripts/bench` runs it.
//!
//! ```text
//! vulkan-overhead WARPGLASS [--quick] [--rounds N] [speed] [agreement] [budget] [sum] [size]
//!     [lines] [draws] [submissions]
//! ```
//!
//! Naming parts runs only those. `--quick` shrinks them, for software drivers.

#[path = "../../../crates/warpglass/src/demo/adapter.rs"]
mod adapter;
mod allocations;
mod budget;
#[allow(dead_code, clippy::undocumented_unsafe_blocks, reason = "shared with the scenarios")]
#[path = "../vulkan-scenarios/canvas.rs"]
mod canvas;
#[allow(dead_code, reason = "shared with the demo")]
#[path = "../../../crates/warpglass/src/demo/commands.rs"]
mod commands;
mod figures;
#[allow(dead_code, reason = "shared with the demo")]
#[path = "../../../crates/warpglass/src/demo/gpu.rs"]
mod gpu;
#[allow(dead_code, clippy::undocumented_unsafe_blocks, reason = "shared with the scenarios")]
#[path = "../vulkan-scenarios/kit.rs"]
mod kit;
mod modes;
mod speed;
mod subject;
mod worker;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use figures::{median, print_header, print_row, spread};
use subject::{Setup, Subject};
use worker::{BATCH, Case, Request};

#[derive(Parser)]
struct Plan {
    /// The `warpglass` command to measure.
    warpglass: PathBuf,
    /// The parts to run; by default, all.
    parts: Vec<Part>,
    /// Do far less work, for software drivers.
    #[arg(long)]
    quick: bool,
    /// How many turns each setup takes.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Speed,
    Agreement,
    Budget,
    Sum,
    Size,
    Lines,
    Draws,
    Submissions,
}

impl Plan {
    fn rounds(&self, usual: usize) -> usize {
        self.rounds.map_or(if self.quick { 3 } else { usual }, usize::from)
    }

    fn case(&self, groups: u32, rounds: u32, barriers: bool) -> Case {
        let shrunk = |number: u32, by| if self.quick { number.div_ceil(by) } else { number };
        Case { groups: shrunk(groups, 1024), rounds: shrunk(rounds, 100), barriers }
    }

    fn start(&self, setup: Setup) -> Result<Subject> {
        Subject::start(&std::path::absolute(&self.warpglass)?, setup)
    }
}

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("--worker") => return worker::serve(None),
        Some("--floor") => return worker::serve(Some(1)),
        Some("--ends") => return worker::serve(Some(BATCH)),
        _ => {}
    }
    let plan = Plan::parse();
    let parts = if plan.parts.is_empty() { Part::value_variants() } else { &plan.parts };
    parts.iter().try_for_each(|part| match part {
        Part::Speed => speed::compare(&plan),
        Part::Agreement => agreement(&plan),
        Part::Budget => budget::compare(&plan),
        Part::Sum => sum(&plan),
        Part::Size => size(&plan),
        Part::Lines => modes::lines(&plan),
        Part::Draws => modes::draws(&plan),
        Part::Submissions => modes::submissions(&plan),
    })
}

/// Where barriers separate kernels, shader clocks and timestamps measure nearly the same thing. The
/// first case does no work, and shows what only timestamps count: the launch, the barrier and themselves.
fn agreement(plan: &Plan) -> Result<()> {
    let cases = [(1, 1), (1, 6500), (1, 12_500), (1, 30_000), (8192, 700), (8192, 1500)]
        .map(|(groups, rounds)| plan.case(groups, rounds, true));
    let mut subjects = [plan.start(Setup::AUTO)?, plan.start(Setup::SHADER)?];
    let mut ends = Vec::new();
    for case in cases {
        subjects[0].ask(Request::Once(case))?;
        ends.push(subjects[1].ask(Request::Once(case))?.dispatches as usize);
    }
    subjects.iter_mut().try_for_each(Subject::finish)?;
    let (stamped, clocked) = (subjects[0].durations_ns()?, subjects[1].durations_ns()?);
    let durations = |all: &[u64], end: usize| -> Vec<f64> {
        all[end - BATCH as usize..end].iter().map(|&ns| ns as f64).collect()
    };
    let middle = |values: &[f64]| median(values.iter().copied());
    let launch_ns = middle(&durations(&stamped, ends[0])) - middle(&durations(&clocked, ends[0]));
    let net = format!("Less the first row's {:.1} µs of difference", launch_ns / 1e3);
    print_header(["Workgroups", "By timestamps", "By shader clocks", "Ratio", &net]);
    for (case, end) in cases.iter().zip(ends) {
        let (stamped, clocked) = (durations(&stamped, end), durations(&clocked, end));
        let ratio =
            |less: f64| spread(3, clocked.iter().zip(&stamped).map(|(a, b)| a / (b - less)));
        print_row([
            case.groups.to_string(),
            format!("{:.1} µs", middle(&stamped) / 1e3),
            format!("{:.1} µs", middle(&clocked) / 1e3),
            ratio(0.0),
            ratio(launch_ns),
        ]);
    }
    Ok(())
}

/// On a queue that never idles, the reported times must add up to what the host saw.
fn sum(plan: &Plan) -> Result<()> {
    let buffers = if plan.quick { 2 } else { 8 };
    let mut subject = plan.start(Setup::AUTO)?;
    let reply = subject.ask(Request::Saturate(plan.case(1, speed::LONG, true), buffers))?;
    subject.finish()?;
    let count = buffers * BATCH;
    let reported: u64 = subject.durations_ns()?.iter().rev().take(count as usize).sum();
    let (reported, host) = (reported as f64, reply.wall_ns * f64::from(count));
    println!(
        "\nOn a saturated queue, the times of {count} dispatches add up to {:.4} of the host's.",
        reported / host
    );
    Ok(())
}

/// The program's peak memory early and late in one long recording, and the size of its trace.
fn size(plan: &Plan) -> Result<()> {
    let (early, late) = if plan.quick { (10_000, 100_000) } else { (30_000, 1_000_000) };
    print_header([
        "Setup",
        &format!("Peak MiB after {early} dispatches"),
        &format!("After {late}"),
        "Trace bytes a dispatch",
    ]);
    for setup in [Setup::Unprofiled, Setup::AUTO, Setup::SHADER] {
        let mut subject = plan.start(setup)?;
        let mut row = vec![setup.name().to_owned()];
        for stop in [early, late] {
            let kib = subject.ask(Request::Reach(stop))?.peak_rss_kib;
            row.push(format!("{:.1}", kib as f64 / 1024.0));
        }
        subject.finish()?;
        row.push(match setup {
            Setup::Unprofiled => String::new(),
            _ => format!("{:.2}", subject.trace_bytes()? as f64 / late as f64),
        });
        print_row(row);
    }
    Ok(())
}
