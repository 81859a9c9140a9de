//! The demo where there is Metal, which needs nothing installed.

use anyhow::{Result, anyhow};
use warpglass_metal::{AVAILABLE, Work, run_known_work};
use warpglass_runtime::Settings;
use warpglass_trace::Api;

/// Whether this is the demo to run: `--api vulkan` asks for the other.
pub fn is_chosen() -> bool {
    AVAILABLE && Settings::from_env().records(Api::Metal)
}

/// Runs three kernels on the default device, and checks their results.
pub fn run() -> Result<()> {
    let device = run_known_work().map_err(|problem| anyhow!(problem))?;
    println!("Ran {} steps of three kernels on {device}. Every thread was counted.", Work::STEPS);
    Ok(())
}
