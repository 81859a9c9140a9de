//! `warpglass annotate`.

use crate::destination::Destination;
use crate::report::terminal;
use crate::selection::Selection;
use anyhow::{Context, Result, bail, ensure};
use console::Term;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use warpglass_analysis::text::{fitted, printable};
use warpglass_analysis::{GroupBy, Row, Summary};
use warpglass_report::render::{self, Annotation};
use warpglass_runtime::warn;
use warpglass_trace::Pattern;

/// The most kernels that a message names, and the width of each name.
const MOST_NAMES: usize = 5;
const NAME_COLUMNS: usize = 60;

/// Show a kernel's source with each line's share of its time
///
/// It reads a trace that `record --lines` made. A kernel without debug information is shown as
/// disassembly. CUDA kernels and Vulkan shaders are measured. An OpenGL program is shown as its
/// GLSL, without shares.
#[derive(clap::Args)]
pub struct Annotate {
    /// What `record --lines` saved
    trace: PathBuf,
    /// The kernels to show; * stands for any text [default: the one that takes longest]
    pattern: Option<String>,
    /// Show the instructions, even where there is source
    #[arg(long)]
    disassembly: bool,
    /// Show every line, and not only those near one that takes time
    #[arg(long)]
    all: bool,
    /// Write the shaders' code into this folder instead: those that match, or else all
    #[arg(long, value_name = "FOLDER")]
    save_shaders: Option<PathBuf>,
}

impl Annotate {
    /// Prints the listings, or the paths of the files that it wrote, on stdout.
    pub fn run(self) -> Result<ExitCode> {
        let summary = Selection::default().summary(&[&self.trace], GroupBy::Name)?;
        summary
            .damage
            .iter()
            .for_each(|it| warn(&format!("the trace is incomplete: {}", printable(it))));
        let mut rows = self.matching(&summary)?;
        if let Some(folder) = &self.save_shaders {
            return save(&rows, folder).map(|()| ExitCode::SUCCESS);
        }
        if self.pattern.is_none() {
            // A longer kernel without lines is shown too, so that no one takes the next for the top.
            let top = rows.iter().position(|row| has_code(row)).unwrap_or(0);
            rows = BTreeSet::from([0, top]).into_iter().map(|index| rows[index]).collect();
        }
        let annotation = Annotation { disassembly: self.disassembly, is_whole: self.all };
        Destination::stdout()
            .fill(|out| render::annotate(&rows, annotation, terminal(&Term::stdout()), out))?;
        Ok(ExitCode::SUCCESS)
    }

    /// The kernels that fit the pattern, longest first. At least one has code.
    fn matching<'a>(&self, summary: &'a Summary) -> Result<Vec<&'a Row>> {
        let is_kernel = |row: &&Row| row.inside.is_some() || row.no_lines.is_some();
        let mut rows = Vec::from_iter(summary.rows.iter().filter(is_kernel));
        ensure!(
            summary.asked_for_lines() || summary.devices.is_empty(),
            "{:?} holds no lines: record it with `warpglass record --lines`",
            self.trace
        );
        ensure!(!rows.is_empty(), "{:?} holds no dispatch or draw", self.trace);
        // If the busiest shader was timed only with others, the shaders' own clocks give the order.
        let cycles = |row: &Row| row.inside.as_ref().map_or(0.0, |inside| inside.cycles);
        let busiest = rows.iter().max_by(|a, b| cycles(a).total_cmp(&cycles(b)));
        if busiest.is_some_and(|row| row.grouped > 0 && row.in_passes.is_none()) {
            rows.sort_by(|a, b| cycles(b).total_cmp(&cycles(a)));
        }
        let name = |row: &Row| fitted(&row.short_name, NAME_COLUMNS);
        if let Some(text) = &self.pattern {
            let pattern = Pattern::from(text.as_str());
            let known = Vec::from_iter(rows.iter().take(MOST_NAMES).map(|row| name(row)));
            rows.retain(|row| {
                pattern.matches(&row.short_name)
                    || pattern.matches_kernel(row.symbol.as_ref().unwrap_or(&row.name))
            });
            ensure!(
                !rows.is_empty(),
                "{text:?} matches none of the kernels, such as: {}",
                known.join(", ")
            );
        }
        match &rows[0].no_lines {
            Some(reason) if !rows.iter().any(|row| has_code(row)) => {
                bail!("{} has no lines: {}", name(rows[0]), printable(reason))
            }
            _ => Ok(rows),
        }
    }
}

fn has_code(row: &Row) -> bool {
    row.inside.is_some() || !row.sources.is_empty()
}

/// Writes each different shader as `NAME-HASH.STAGE.FORMAT`.
fn save(rows: &[&Row], folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
    // All parts of the name come from the trace, so none may lead out of the folder.
    let plain = |text: &str| {
        let safe = text.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' });
        String::from_iter(safe.take(NAME_COLUMNS))
    };
    let mut paths = BTreeSet::new();
    for row in rows {
        let measured = row.inside.iter().flat_map(|inside| &inside.shaders).map(|it| &it.code);
        for code in measured.chain(&row.sources) {
            let [name, stage, format] =
                [&row.short_name, &code.stage, &code.format].map(|it| plain(it));
            let path = folder.join(format!("{name}-{:08x}.{stage}.{format}", code.hash >> 32));
            Destination::create(&path)?.fill(|out| out.write_all(&code.bytes))?;
            paths.insert(path);
        }
    }
    let list = |out: &mut (dyn std::io::Write + Send)| {
        paths.iter().try_for_each(|path| writeln!(out, "{}", path.display()))
    };
    Destination::stdout().fill(list).map(drop)
}
