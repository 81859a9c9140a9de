//! `warpglass export`.

use crate::destination::Destination;
use crate::selection::Selection;
use std::path::PathBuf;
use std::process::ExitCode;
use warpglass_report::export::{self, Options};
use warpglass_report::text::printable;
use warpglass_runtime::warn;

/// Write the events for a viewer or another tool
#[derive(clap::Args)]
pub struct Export {
    /// What `record` saved; several are joined on one clock
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// In jsonl, csv and parquet, also write the host's calls and the samples of counters
    #[arg(long)]
    host_events: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object an event
    Jsonl,
    /// One record an event
    Csv,
}

impl Export {
    /// Writes an export.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let destination = Destination::create(&self.output)?;
        let input = self.selection.open(&self.traces)?;
        let mut options = Options::default();
        options.host_events = self.host_events;
        let exported = destination.fill(|out| match self.format {
            Format::Jsonl => export::jsonl(&input, options, out),
            Format::Csv => export::csv(&input, options, out),
        })?;
        drop(input);
        for damage in exported.iter().flat_map(|exported| &exported.damage) {
            warn(&format!("the export is incomplete: {}", printable(&damage.0)));
        }
        Ok(ExitCode::SUCCESS)
    }
}
