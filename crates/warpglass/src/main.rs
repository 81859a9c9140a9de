//! The `warpglass` command.

mod agent;
mod apis;
mod budget;
mod capture;
mod counters;
mod demo;
mod destination;
mod diff;
mod doctor;
mod env;
mod export;
mod manual;
mod record;
mod report;
mod selection;
mod self_test;
mod variables;
mod view;

use clap::{Parser, Subcommand};
use std::io;
use std::process::ExitCode;

/// The exit status for bad input.
const BAD_INPUT: u8 = 2;

/// One GPU profiler for every API.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Record),
    Report(report::Report),
    View(view::View),
    Diff(diff::Diff),
    Export(export::Export),
    Counters(counters::Counters),
    Doctor(doctor::Doctor),
    Demo(demo::Demo),
    Env(env::Env),
    Completions(manual::Completions),
    Man(manual::Man),
}

fn main() -> ExitCode {
    forget_empty_variables();
    run(Cli::parse()).unwrap_or_else(|error| {
        // Whoever reads our output, such as `head`, has seen enough.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        warpglass_runtime::warn(&format!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}

/// `WARPGLASS_DETAIL=` means the default, here as in the recorded program.
fn forget_empty_variables() {
    for (name, value) in std::env::vars_os() {
        if value.is_empty() && name.as_encoded_bytes().starts_with(b"WARPGLASS_") {
            // SAFETY: no other thread has been started yet.
            unsafe { std::env::remove_var(name) };
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Command::Record(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::View(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Counters(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Env(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
    }
}
