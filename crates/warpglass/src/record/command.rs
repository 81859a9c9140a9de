//! The command line of `warpglass record`, and its repeated runs.

use super::destination::Destination;
use super::recorder::Recorder;
use crate::flags::from_flags;
use crate::signals;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::process::{Command, ExitCode, ExitStatus};
use warpglass_runtime::{settings, warn};

/// Run a program, save a trace and print where the GPU's time went
#[derive(clap::Args)]
#[command(override_usage = "warpglass record [OPTIONS] -- <COMMAND>...")]
pub struct Record {
    #[command(flatten)]
    recorder: Recorder,
    #[command(flatten)]
    runs: Runs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// How often the program is run, if the user said.
struct Runs(Option<NonZeroU32>);

from_flags!(Runs, [Runs], |flags| Self(flags.get(settings::REPEAT)));

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let (program, arguments) = self.command.split_first().context("no program was given")?;
        let command = || {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        };
        let status = match self.runs.0 {
            Some(runs) => repeat(self.recorder, runs, &program.to_string_lossy(), command),
            None => self.recorder.record(&program.to_string_lossy(), &mut command()),
        };
        status.map(signals::end_like)
    }
}

/// Records `command` `runs` times, or until it fails, and gives its last exit status.
fn repeat(
    mut recorder: Recorder,
    runs: NonZeroU32,
    program: &str,
    command: impl Fn() -> Command,
) -> Result<ExitStatus> {
    ensure!(recorder.flight.keep()?.is_none(), "--repeat cannot be used with --keep-last");
    ensure!(!recorder.options.stands_by(), "--repeat cannot be used with --standby");
    let mut folder = Destination::claim_for_runs(&recorder.options, program)?;
    let is_quiet = std::mem::replace(&mut recorder.feedback.quiet, true);
    let mut path = folder.path().to_owned();
    for run in 1..=runs.get() {
        path = folder.path().join(format!("run-{run}.wgt"));
        recorder.options.output = Some(settings::escape_placeholders(&path));
        if !is_quiet {
            warn(&format!("run {run} of {runs}"));
        }
        let status = recorder.record(program, &mut command())?;
        if path.exists() {
            folder.keep();
        }
        if !status.success() || signals::was_interrupted() {
            warn(&format!("stopped after run {run} of {runs}, which did not end well"));
            return Ok(status);
        }
    }
    if !is_quiet {
        if let Err(error) = crate::report::print_summary(&path) {
            warn(&format!("{error:#}"));
        }
        warn(&format!("that is the last run; all are saved in {:?}", folder.path()));
    }
    Ok(ExitStatus::default())
}
