//! `warpglass doctor`: what can be profiled on this machine.

use crate::agent::Agent;
use crate::apis::{BACK_ENDS, Problem};
use anyhow::Result;
use std::io::{self, Write};
use std::process::ExitCode;

/// Say what can be profiled on this machine; for the rest, why not and the fix
#[derive(clap::Args)]
pub struct Doctor {}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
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
        }
        let others = crate::record::ALL_APIS
            .iter()
            .filter(|&&api| BACK_ENDS.iter().all(|back_end| back_end.api != api));
        for api in others {
            writeln!(out, "\n{api}: cannot be recorded\n  this release has no back end for it")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
