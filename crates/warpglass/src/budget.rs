//! `--budget`: timing only as much as a share of the run allows.

use crate::record::Options;
use crate::variables::Variables;
use anyhow::Result;

#[derive(clap::Args)]
pub struct BudgetOptions {}

impl BudgetOptions {
    pub fn prepare(&self, _options: &Options, _variables: &mut Variables) -> Result<()> {
        Ok(())
    }
}
