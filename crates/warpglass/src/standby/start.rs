//! `record --standby` and `env --standby`.

use crate::agent::Agent;
use crate::injection;
use crate::options::Options;
use crate::record::not_started;
use crate::signals::Dispositions;
use anyhow::{Result, bail, ensure};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use warpglass_runtime::settings::{self, Form, Group};
use warpglass_runtime::{Detail, standby, stderr, warn};

/// The options that a program can follow while it stands by.
const FOLLOWED: &[&str] = &["standby", "api", "detail", "no-stacks"];

/// Refuses the options that cannot work with `--standby`.
pub fn check_options(options: &Options) -> Result<()> {
    if let Some(api) = options.api.iter().find(|&&api| !standby::serves(api)) {
        bail!("{api} cannot stand by: record it from its start, with --start-after or --keep-last");
    }
    ensure!(
        options.flags.get(settings::DETAIL) != Some(Detail::Shader),
        "--detail shader cannot be used with --standby, because rewritten shaders would run all the time"
    );
    for (variable, text) in options.flags.given(Group::Program) {
        let entry = settings::ALL.iter().find(|entry| entry.variable == variable);
        let Some(Form::Flag(flag)) = entry.map(|entry| entry.form) else { continue };
        let is_off = flag.value_name.is_none() && settings::STANDBY.parse(text) == Ok(false);
        ensure!(
            is_off || FOLLOWED.contains(&flag.long),
            "--{} cannot be used with --standby, which times all the work of the time that \
             `warpglass attach --duration` asks for",
            flag.long
        );
    }
    Ok(())
}

/// Tells the user who gave `-o` that nothing will be there.
pub fn warn_of_unused_output(options: &Options) {
    if options.output.is_some() {
        warn("a program that stands by saves no trace of its own: give -o to `warpglass attach`");
    }
}

/// Becomes the program, so that nothing else keeps running. This returns only if that fails.
pub fn run(
    options: &Options,
    is_quiet: bool,
    program: &str,
    command: &mut Command,
) -> Result<ExitStatus> {
    let variables = injection::variables(options, &Agent::locate()?)?;
    warn_of_unused_output(options);
    if !is_quiet {
        let pid = std::process::id();
        warn(&format!("standing by; `warpglass attach {pid} --duration 10s` records the program"));
    }
    command.envs(variables.iter()).env(settings::STDERR, stderr::identity());
    Dispositions::inherited().pass_to(command);
    Ok(not_started(program, &command.exec()))
}
