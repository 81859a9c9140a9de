//! An unmodified Objective-C program under `record`, on the stand-in Metal classes. Their durations
//! are exact: see `tests/metal/stand-in/include/Metal/StandIn.h`. `scripts/test-metal` runs this.
#![cfg(feature = "metal-stand-in")]

use warpglass_tests as support;

mod captures;
mod command;
mod memory;
mod timing;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use support::{Record, Report, run, source};

/// The client, running `scenario` on a stand-in device with these options.
fn client(scenario: &str, device: &str) -> Record {
    static CLIENT: OnceLock<PathBuf> = OnceLock::new();
    let program = CLIENT.get_or_init(|| {
        let stand_in = Path::new(env!("WARPGLASS_METAL_STAND_IN"));
        let (mut compiler, program) = (Command::new(stand_in.join("cc")), stand_in.join("client"));
        run(compiler.arg(source("tests/metal/client.m")).arg("-o").arg(&program)).assert_success();
        program
    });
    Record::new(program).arg(scenario).env("METAL_STAND_IN", device)
}

/// Checks a row's kind, calls, work and total time. Each end of an interval may be a tick off, and
/// the fit of the clock stretches it a little.
#[track_caller]
fn assert_row(report: &Report, name: &str, facts: (&str, u64, Option<u64>), ns: u64, tick_ns: u64) {
    let row = report.row(name);
    assert_eq!((&*row.kind, row.calls, row.work), facts, "{name}");
    assert_eq!((&*row.api, row.missing), ("metal", 0), "{name}");
    let total = row.total_ns.unwrap_or(0);
    assert!(total.abs_diff(ns) <= ns / 500 + 2 * tick_ns * row.calls, "{name}: {total}, not {ns}");
}
