//! `warpglass doctor`: what can be profiled on this machine.

use crate::agent::Agent;
use crate::apis::{self, BACK_ENDS};
use crate::back_end::Problem;
use crate::self_test;
use anyhow::{Context, Result};
use std::io::{self, Write};
use std::process::ExitCode;
use warpglass_runtime::settings::parse_api;
use warpglass_trace::Api;

/// Say what can be profiled on this machine; for the rest, why not and the fix
#[derive(clap::Args)]
pub struct Doctor {
    /// Also record a small program with known answers through each API that is ready; exit with 1 if
    /// an answer is wrong
    #[arg(long)]
    self_test: bool,
    /// Be the self-test's program for an API
    #[arg(long, hide = true, value_parser = parse_api)]
    program: Option<Api>,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(api) = self.program {
            let back_end =
                apis::find(api).with_context(|| format!("there is no test program for {api}"))?;
            return self_test::be_program(back_end).map(|()| ExitCode::SUCCESS);
        }
        let mut status = ExitCode::SUCCESS;
        let out = &mut io::stdout().lock();
        let agent = Agent::locate()?;
        writeln!(
            out,
            "warpglass {}, injecting {}",
            env!("CARGO_PKG_VERSION"),
            agent.library().display()
        )?;
        for back_end in BACK_ENDS {
            let diagnosis = (back_end.examine)();
            let verdict = if diagnosis.obstacle.is_some() { "cannot be recorded" } else { "ready" };
            writeln!(out, "\n{}: {verdict}", back_end.api)?;
            for line in &diagnosis.found {
                writeln!(out, "  {line}")?;
            }
            for Problem { cause, fix } in diagnosis.obstacle.iter().chain(&diagnosis.warnings) {
                writeln!(out, "  {cause}\n    fix: {fix}")?;
            }
            if self.self_test && diagnosis.obstacle.is_none() {
                match self_test::run(back_end) {
                    Ok(seen) => writeln!(out, "  self-test passed: {seen}")?,
                    Err(error) => {
                        status = ExitCode::FAILURE;
                        writeln!(out, "  self-test FAILED: {error:#}")?;
                    }
                }
            }
        }
        for api in Api::ALL.iter().filter(|&&api| apis::find(api).is_none()) {
            writeln!(
                out,
                "\n{api}: cannot be recorded\n  there is no back end for it on this system"
            )?;
        }
        for (launcher, advice) in crate::record::containers::describe() {
            writeln!(out, "\n{launcher}: installed\n  {advice}")?;
            if self.self_test {
                writeln!(out, "  the self-test does not start it")?;
            }
        }
        let obstacles = warpglass_recorder::stacks::sampling_obstacles();
        writeln!(
            out,
            "\nstacks and samples: {}",
            if obstacles.is_empty() { "ready" } else { "limited" }
        )?;
        for obstacle in obstacles {
            writeln!(out, "  {}\n    fix: {}", obstacle.cause, obstacle.fix)?;
        }
        Ok(status)
    }
}
