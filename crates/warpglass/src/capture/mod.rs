//! `--capture`: firing a frame capture on a trigger.

use crate::record::Options;
use crate::variables::Variables;
use anyhow::Result;

#[derive(clap::Args)]
pub struct CaptureOptions {}

impl CaptureOptions {
    pub fn prepare(&self, _options: &Options, _variables: &mut Variables) -> Result<()> {
        Ok(())
    }
}
