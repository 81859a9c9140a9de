//! The `warpglass` command. On Windows it only reads traces.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "some helpers serve only Linux"))]

#[cfg(unix)]
mod agent;
mod annotate;
#[cfg(unix)]
mod apis;
#[cfg(unix)]
mod back_end;
#[cfg(unix)]
mod capture;
#[cfg(unix)]
mod counters;
#[cfg(unix)]
mod demo;
mod destination;
mod diff;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod env;
mod examples;
mod export;
mod file_format;
#[cfg(unix)]
mod flags;
#[cfg(unix)]
mod flight;
#[cfg(unix)]
mod injection;
mod manual;
#[cfg(unix)]
mod options;
#[cfg(unix)]
mod platform;
#[cfg(unix)]
mod record;
mod report;
#[allow(rustdoc::broken_intra_doc_links, reason = "its help text says [repeatable]")]
mod selection;
#[cfg(unix)]
mod self_test;
#[cfg(unix)]
mod signals;
#[cfg(target_os = "linux")]
mod standby;
mod top;
#[cfg(unix)]
mod variables;
mod view;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::io;
use std::process::ExitCode;
use warpglass_runtime::settings;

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
    #[cfg(unix)]
    Record(record::Record),
    #[cfg(target_os = "linux")]
    Attach(standby::Attach),
    #[cfg(unix)]
    Snapshot(flight::Snapshot),
    #[cfg(unix)]
    Watch(flight::Watch),
    Top(top::Top),
    Report(report::Report),
    Annotate(annotate::Annotate),
    View(view::View),
    Diff(diff::Diff),
    Export(export::Export),
    #[cfg(unix)]
    Counters(counters::Counters),
    #[cfg(unix)]
    Doctor(doctor::Doctor),
    #[cfg(unix)]
    Demo(record::Demo),
    #[cfg(unix)]
    Env(env::Env),
    Completions(manual::Completions),
    Man(manual::Man),
}

fn main() -> ExitCode {
    warpglass_runtime::stderr::claim();
    forget_empty_variables();
    let cli = Cli::from_arg_matches(&examples::add(Cli::command()).get_matches());
    run(cli.unwrap_or_else(|error| error.exit())).unwrap_or_else(|error| {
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
        if value.is_empty() && name.as_encoded_bytes().starts_with(settings::PREFIX.as_bytes()) {
            // SAFETY: no other thread has been started yet.
            unsafe { std::env::remove_var(name) };
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        #[cfg(unix)]
        Command::Record(command) => command.run(),
        #[cfg(target_os = "linux")]
        Command::Attach(command) => command.run(),
        #[cfg(unix)]
        Command::Snapshot(command) => command.run(),
        #[cfg(unix)]
        Command::Watch(command) => command.run(),
        Command::Top(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Annotate(command) => command.run(),
        Command::View(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Export(command) => command.run(),
        #[cfg(unix)]
        Command::Counters(command) => command.run(),
        #[cfg(unix)]
        Command::Doctor(command) => command.run(),
        #[cfg(unix)]
        Command::Demo(command) => command.run(),
        #[cfg(unix)]
        Command::Env(command) => command.run(),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Man(command) => command.run(examples::add(Cli::command())),
    }
}
