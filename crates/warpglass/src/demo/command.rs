//! `warpglass demo`: record the built-in program.

use crate::record::Recorder;
use anyhow::Result;
use std::process::{Command, ExitCode};

/// Record a built-in GPU program and show its report
#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    recorder: Recorder,
    /// Be the program, instead of recording it
    #[arg(long, hide = true)]
    program: bool,
}

impl Demo {
    pub fn run(self) -> Result<ExitCode> {
        if self.program {
            let run = if super::metal::is_chosen() { super::metal::run } else { super::run };
            return run().map(|()| ExitCode::SUCCESS);
        }
        self.recorder
            .record("demo", Command::new(std::env::current_exe()?).args(["demo", "--program"]))
    }
}
