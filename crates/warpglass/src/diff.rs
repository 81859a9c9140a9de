//! `warpglass diff`.

use crate::BAD_INPUT;
use crate::destination::Destination;
use crate::file_format;
use crate::report::terminal;
use crate::selection::{Selection, traces_in};
use anyhow::{Context, ensure};
use console::Term;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use warpglass_analysis::GroupBy;
use warpglass_analysis::diff::{self, Amount, Budget, MemoryLimit, Side, Verdict};
use warpglass_report::diff as render;
use warpglass_report::html;
use warpglass_report::render::Terminal;
use warpglass_runtime::warn;

/// The exit status for a regression.
const REGRESSION: u8 = 1;

/// The rows of a table, and of a page, unless `--top` is given.
const TABLE_ROWS: usize = 20;
const PAGE_ROWS: usize = 1000;

/// Show what changed between runs, and fail on a regression
///
/// The exit status is 0 if all is well, 1 for a regression, and 2 if the traces cannot tell.
#[derive(clap::Args)]
pub struct Diff {
    /// The trace from before the change, or what `record --repeat` saved
    #[arg(value_name = "BASE", required_unless_present = "base", conflicts_with = "base")]
    before: Option<PathBuf>,
    /// Likewise, from after it
    #[arg(value_name = "NEW", required_unless_present = "new", conflicts_with = "new")]
    after: Option<PathBuf>,
    /// Several traces from before: repeated runs, the ranks of a job, or both
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// Likewise, from after
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    /// Fail if the time of a step, all GPU work or a row grew by more than this: 5% or 2ms
    #[arg(long, value_name = "AMOUNT", help_heading = "Limits, for a gate")]
    fail_above: Option<Amount>,
    /// Fail if the peak of allocated memory grew by more than this: 5% or 100MiB
    #[arg(long, value_name = "AMOUNT", help_heading = "Limits, for a gate")]
    fail_memory_above: Option<MemoryLimit>,
    /// Disregard effects up to this: a time, or a percentage of all GPU work [default: 0.1% to 2%]
    #[arg(long, value_name = "AMOUNT", help_heading = "Limits, for a gate")]
    ignore_below: Option<Amount>,
    /// A TOML file of limits by name
    #[arg(long, value_name = "FILE", help_heading = "Limits, for a gate")]
    budget: Option<PathBuf>,
    /// Which time of a row to compare [default: step]
    #[arg(long, value_enum, ignore_case = true)]
    metric: Option<Metric>,
    /// How to print it [default: what the output's name says (.html, .md, .json), or else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    /// Keep the N largest effects, and all that fails [default: 20; 1000 in html; all in json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Metric {
    /// All its calls in a steady step or frame; total if the runs have no steps
    Step,
    /// All its calls in a run, with warm-up
    Total,
    /// Its mean call, for runs of different lengths
    Mean,
    /// Its median call
    #[value(alias = "median")]
    P50,
    /// Its 99th percentile
    P99,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl Diff {
    /// Prints the comparison, and gives its verdict as the exit status.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let in_budget = || format!("the budget {:?}", self.budget.clone().unwrap_or_default());
        let budget = self.budget().with_context(in_budget)?;
        let destination = Destination::create(&self.output)?;
        let base = self.side(self.before.iter().chain(&self.base))?;
        let new = self.side(self.after.iter().chain(&self.new))?;
        let mut diff = diff::Diff::of(&base, &new, &budget).with_context(in_budget)?;
        let named = || file_format::named_by(&self.output, &[(".htm", Format::Html)]);
        let format = self.format.or_else(named).unwrap_or(Format::Table);
        if let (Format::Json, Some(top)) = (format, self.top) {
            let mut places = 0..;
            diff.rows.retain(|row| places.next() < Some(top) || !row.reasons.is_empty());
        }
        let top = |default| self.top.unwrap_or(default);
        let screen = terminal(&Term::stdout());
        let screen = Terminal::new(screen.columns, screen.colour && self.output == Path::new("-"));
        let before = listed(self.before.iter().chain(&self.base));
        let after = listed(self.after.iter().chain(&self.new));
        destination.fill(|out| match format {
            Format::Table => render::table(&diff, top(TABLE_ROWS), screen, out),
            Format::Json => render::json(&diff, out),
            Format::Markdown => render::markdown(&diff, top(TABLE_ROWS), out),
            Format::Html => html::comparison(
                &diff,
                [&before, &after],
                &self.selection.filter(),
                top(PAGE_ROWS),
                out,
            ),
        })?;
        Ok(match diff.verdict {
            None | Some(Verdict::Pass) => ExitCode::SUCCESS,
            Some(Verdict::Regression) => ExitCode::from(REGRESSION),
            Some(_) => ExitCode::from(BAD_INPUT),
        })
    }

    /// The budget file, with the options in place of its general settings.
    fn budget(&self) -> anyhow::Result<Budget> {
        let mut budget = Budget::default();
        if let Some(path) = &self.budget {
            let mut bytes = Vec::new();
            File::open(path)?.take(Budget::MAX_BYTES + 1).read_to_end(&mut bytes)?;
            budget = Budget::parse(&bytes)?;
        }
        let metric = self.metric.map(|metric| match metric {
            Metric::Step => diff::Metric::Step,
            Metric::Total => diff::Metric::Total,
            Metric::Mean => diff::Metric::Mean,
            Metric::P50 => diff::Metric::P50,
            Metric::P99 => diff::Metric::P99,
        });
        prefer_option("metric", metric, &mut budget.metric);
        prefer_option("fail-above", self.fail_above, &mut budget.fail_above);
        prefer_option("fail-memory-above", self.fail_memory_above, &mut budget.fail_memory_above);
        prefer_option("ignore-below", self.ignore_below, &mut budget.ignore_below);
        Ok(budget)
    }

    fn side<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<Side> {
        let traces: Vec<_> = paths.flat_map(|path| traces_in(path)).collect();
        let mut seen = BTreeSet::new();
        for trace in &traces {
            let is_new = seen.insert(fs::canonicalize(trace).unwrap_or_else(|_| trace.clone()));
            ensure!(is_new, "{trace:?} is given twice, which would pass for runs without noise");
        }
        let mut side = Side::new(&self.selection.filter());
        for run in diff::runs_of(traces)? {
            side.add(self.selection.summary(&run, GroupBy::Name)?);
        }
        Ok(side)
    }
}

fn prefer_option<T: PartialEq>(name: &str, option: Option<T>, setting: &mut Option<T>) {
    if option.is_some() {
        if setting.is_some() && *setting != option {
            warn(&format!("--{name} overrides the {name} at the top of the budget file"));
        }
        *setting = option;
    }
}

fn listed<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> String {
    Vec::from_iter(paths.map(|path| path.to_string_lossy())).join(", ")
}
