//! What recording costs a Vulkan program, beside the unprofiled program and the floor that raw
//! timestamps set.
//!
//! ```text
//! cargo build --release --bins --example vulkan-overhead
//! target/release/examples/vulkan-overhead target/release/warpglass [speed] [sum] [size]
//! ```
//!
//! Naming parts runs only those. `--quick` shrinks them, for software drivers.

#[path = "../../src/demo/adapter.rs"]
mod adapter;
mod allocations;
#[allow(dead_code, reason = "shared with the demo")]
#[path = "../../src/demo/commands.rs"]
mod commands;
#[allow(dead_code, reason = "shared with the demo")]
#[path = "../../src/demo/gpu.rs"]
mod gpu;
mod subject;
mod worker;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use subject::{Setup, Subject};
use worker::{BATCH, Case, Reply, Request};

const AUTO: Setup = Setup::Recorded("auto");
const SETUPS: [Setup; 6] = [
    Setup::Unprofiled,
    Setup::Floor,
    Setup::Ends,
    Setup::Recorded("submit"),
    AUTO,
    Setup::Recorded("command"),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let quick = words.contains(&"--quick");
    words.retain(|&word| word != "--quick");
    let (warpglass, parts) = match words[..] {
        ["--worker"] => return worker::serve(None),
        ["--floor"] => return worker::serve(Some(1)),
        ["--ends"] => return worker::serve(Some(BATCH)),
        [warpglass] => (warpglass, &["speed", "sum", "size"][..]),
        [warpglass, ref parts @ ..] => (warpglass, parts),
        [] => bail!("usage: vulkan-overhead WARPGLASS [--quick] [speed] [sum] [size]"),
    };
    let warpglass = std::path::absolute(warpglass)?;
    for &part in parts {
        match part {
            "speed" => speed(&warpglass, if quick { 3 } else { 21 })?,
            "sum" => sum(&warpglass, if quick { 2 } else { 8 })?,
            "size" => size(&warpglass, if quick { 300_000 } else { 3_000_000 })?,
            _ => bail!("there is no part called {part}"),
        }
    }
    Ok(())
}

/// Times every case in every setup, taking turns, and compares within each round.
fn speed(warpglass: &Path, rounds: usize) -> Result<()> {
    ensure!(allocations::are_counted(), "counting allocations needs glibc");
    let mut subjects = (SETUPS.iter().map(|&setup| Subject::start(warpglass, setup)))
        .collect::<Result<Vec<_>>>()?;
    let mut device = String::new();
    for subject in &mut subjects {
        device = subject.ask(Request::Reach(20 * u64::from(BATCH)))?.device;
    }
    println!("{device}: costs of one dispatch, {BATCH} to a command buffer.");
    println!("Medians of {rounds} rounds [range, less {} at each end].", outer(rounds));
    println!("\"Added\" is beyond the setup that makes the same calls to the driver.");
    for (long, barriers) in [(false, true), (false, false), (true, true), (true, false)] {
        let case = Case { long, barriers };
        let mut samples = vec![Vec::new(); SETUPS.len()];
        for round in 0..rounds {
            for turn in 0..SETUPS.len() {
                let index = (round + turn) % SETUPS.len();
                samples[index].push(subjects[index].ask(Request::Sample(case))?);
            }
        }
        print_case(case, &samples);
    }
    subjects.iter_mut().try_for_each(Subject::finish)
}

fn print_case(case: Case, samples: &[Vec<Reply>]) {
    let length = if case.long { "long" } else { "tiny" };
    let barriers = if case.barriers { "barriers" } else { "no barriers" };
    println!(
        "\n{:<17} {:>9} {:>26} {:>23} {:>7} {:>18} {:>12}",
        format!("{length}, {barriers}"),
        "wall ns",
        "x unprofiled",
        "x floor",
        "CPU ns",
        "added CPU ns",
        "added allocs"
    );
    let (unprofiled, floor, ends) = (&samples[0], &samples[1], &samples[2]);
    for (&setup, own) in SETUPS.iter().zip(samples) {
        let same_calls = match setup {
            Setup::Floor | Setup::Recorded("command") => floor,
            AUTO if case.barriers => floor,
            Setup::Unprofiled => unprofiled,
            _ => ends,
        };
        let ratio =
            |base| spread(3, own.iter().zip(base).map(|(a, b): (_, &Reply)| a.wall_ns / b.wall_ns));
        let pairs = || own.iter().zip(same_calls);
        println!(
            "  {:<15} {:>9.0} {:>26} {:>23} {:>7.0} {:>18} {:>12.3}",
            setup.name(),
            median(own.iter().map(|reply| reply.wall_ns)),
            ratio(unprofiled),
            ratio(floor),
            median(own.iter().map(|reply| reply.record_ns)),
            spread(0, pairs().map(|(a, b)| a.record_ns - b.record_ns)),
            median(pairs().map(|(a, b)| a.allocations - b.allocations)),
        );
    }
}

/// On a queue that never idles, the reported times must add up to what the host saw.
fn sum(warpglass: &Path, buffers: u32) -> Result<()> {
    let mut subject = Subject::start(warpglass, AUTO)?;
    let reply = subject.ask(Request::Saturate(buffers))?;
    subject.finish()?;
    let count = buffers * BATCH;
    let reported: u64 = subject.durations_ns()?.iter().rev().take(count as usize).sum();
    let (reported, host) = (reported as f64, reply.wall_ns * f64::from(count));
    println!(
        "\nSaturated queue, {count} dispatches: reported {:.3} ms, host {:.3} ms, ratio {:.4}",
        reported / 1e6,
        host / 1e6,
        reported / host
    );
    Ok(())
}

/// The program's peak memory early and late in one long recording, and the size of its trace.
fn size(warpglass: &Path, total: u64) -> Result<()> {
    println!();
    for (setup, stops) in [(Setup::Unprofiled, &[30_000][..]), (AUTO, &[30_000, total])] {
        let mut subject = Subject::start(warpglass, setup)?;
        for &stop in stops {
            let reply = subject.ask(Request::Reach(stop))?;
            let (name, mib) = (setup.name(), reply.peak_rss_kib as f64 / 1024.0);
            println!("Peak memory, {name}, after {} dispatches: {mib:.1} MiB", reply.dispatches);
        }
        subject.finish()?;
        if setup == AUTO {
            let bytes = subject.trace_bytes()?;
            println!("Trace: {bytes} bytes, {:.2} a dispatch", bytes as f64 / total as f64);
        }
    }
    Ok(())
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[values.len() / 2]
}

/// How many values lie beyond each end of the median's 95% interval (sign test). Fewer than nine
/// give their whole range.
fn outer(count: usize) -> usize {
    ((count as f64 - 1.96 * (count as f64).sqrt() - 1.0) / 2.0) as usize
}

fn spread(decimals: usize, values: impl Iterator<Item = f64>) -> String {
    let values = sorted(values);
    let outer = outer(values.len());
    let [low, middle, high] =
        [outer, values.len() / 2, values.len() - 1 - outer].map(|index| values[index]);
    format!("{middle:.decimals$} [{low:.decimals$}, {high:.decimals$}]")
}
