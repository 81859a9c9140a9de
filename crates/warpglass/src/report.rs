//! `warpglass report`.

use crate::destination::Destination;
use crate::selection::Selection;
use console::Term;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use warpglass_analysis::GroupBy;
use warpglass_analysis::text::printable;
use warpglass_report::render::{self, Extent, Terminal};
use warpglass_runtime::warn;

/// The width of a table that does not go to a terminal.
const DEFAULT_COLUMNS: usize = 140;

/// Show where the GPU's time went
#[derive(clap::Args)]
pub struct Report {
    /// What `record` saved; several are joined on one clock
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// What a row stands for
    #[arg(long, value_enum, ignore_case = true, default_value = "name")]
    by: By,
    /// How to print it
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
    /// Keep the N longest rows [default: 10 or 20 in a table, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Add what does not fit one screen: all findings, more rows, warm-up, idle time and the host's totals
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Name,
    Shape,
    Zone,
    Queue,
    Process,
    Frame,
    Step,
    Host,
    Caller,
    Operator,
    Module,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

impl Report {
    /// Prints a summary on stdout.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let by = match self.by {
            By::Name => GroupBy::Name,
            By::Shape => GroupBy::Shape,
            By::Zone => GroupBy::Zone,
            By::Queue => GroupBy::Queue,
            By::Process => GroupBy::Process,
            By::Frame => GroupBy::Frame,
            By::Step => GroupBy::Step,
            By::Host => GroupBy::Host,
            By::Caller => GroupBy::Caller,
            By::Operator => GroupBy::Operator,
            By::Module => GroupBy::Module,
        };
        let mut summary = self.selection.summary(&self.traces, by)?;
        if let Some(top) = self.top.filter(|_| self.format != Format::Table) {
            summary.keep_top(top);
        }
        if self.format == Format::Csv {
            // CSV has no place for what casts doubt on its rows.
            let warnings = render::remarks(&summary).into_iter().filter(|remark| remark.is_warning);
            warnings.for_each(|remark| warn(&printable(&remark.text)));
        }
        Destination::stdout().fill(|out| match self.format {
            Format::Table => render::table(
                &summary,
                Extent { top: self.top, has_details: self.details },
                terminal(&Term::stdout()),
                out,
            ),
            Format::Json => render::json(&summary, out),
            Format::Csv => render::csv(&summary, out),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints the table for the trace at `path` on stderr.
pub fn print_summary(path: &Path) -> anyhow::Result<()> {
    let summary = Selection::default().summary(&[path], GroupBy::Name)?;
    let out = io::BufWriter::new(io::stderr());
    match render::table(&summary, Extent::default(), terminal(&Term::stderr()), out) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The width of `term`, unless `COLUMNS` sets another, and whether it takes colours.
pub fn terminal(term: &Term) -> Terminal {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let chosen = variable("COLUMNS").and_then(|columns| columns.trim().parse().ok());
    let columns = chosen.or(term.size_checked().map(|(_, columns)| columns.into()));
    let is_capable = term.is_term() && variable("TERM").is_some_and(|name| name != "dumb");
    let is_forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
    let colour = variable("NO_COLOR").is_none() && (is_capable || is_forced);
    Terminal::new(columns.filter(|&columns| columns > 0).unwrap_or(DEFAULT_COLUMNS), colour)
}
