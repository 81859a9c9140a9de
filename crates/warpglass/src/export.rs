//! `warpglass export`.

use crate::destination::{Destination, Folder, is_trace};
use crate::file_format;
use crate::selection::{Selection, progress_bar};
use anyhow::{Context, bail, ensure};
use console::Term;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use warpglass_analysis::text::{bytes, count, printable};
use warpglass_analysis::{Error, Input, find_steps};
use warpglass_report::export::{self, Exported, Options};
use warpglass_runtime::warn;

/// Browsers struggle with larger files of Chrome's JSON, and of Perfetto's format.
const CHROME_VIEWER_BYTES: u64 = 256 << 20;
const PERFETTO_VIEWER_BYTES: u64 = 512 << 20;

/// Text exports of this size are better made as Parquet.
const TEXT_BYTES: u64 = 2 << 30;

/// Write the events for a viewer or another tool
#[derive(clap::Args)]
pub struct Export {
    /// What `record` saved; several are joined on one clock
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// What to write, if the output's name does not say: .html, .pftrace, .json, .jsonl, .csv, .parquet,
    /// .pb.gz or .folded
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Where to write it; - is standard output. For parquet, a folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// In jsonl, csv and parquet, also write the host's calls, allocations and the samples of counters. In
    /// pprof and folded, write the samples of the program's threads in place of the GPU's work
    #[arg(long)]
    host_events: bool,
    /// Add to a folder that already holds Parquet files, such as those of other machines
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One page of findings, tables and plots that works offline
    Html,
    /// For ui.perfetto.dev
    Perfetto,
    /// Trace-event JSON, for HolisticTraceAnalysis and chrome://tracing
    Chrome,
    /// One JSON object an event
    Jsonl,
    /// One record an event
    Csv,
    /// The same columns, in folders by host and rank
    Parquet,
    /// A flame graph from your code down to each kernel, for pprof and speedscope
    Pprof,
    /// The same as text, a line for each stack
    Folded,
}

/// The endings of file names that are not the names of their formats.
const ENDINGS: &[(&str, Format)] = &[
    (".htm", Format::Html),
    (".pftrace", Format::Perfetto),
    (".perfetto-trace", Format::Perfetto),
    (".json", Format::Chrome),
    (".ndjson", Format::Jsonl),
    (".pb.gz", Format::Pprof),
    (".pprof.gz", Format::Pprof),
    (".collapsed", Format::Folded),
];

impl Export {
    fn format(&self) -> anyhow::Result<Format> {
        self.format.or_else(|| file_format::named_by(&self.output, ENDINGS)).with_context(|| {
            format!(
                "the name {:?} does not say what to write: give --format, or end it in .html, \
                 .pftrace, .json, .jsonl, .csv, .parquet, .pb.gz or .folded",
                self.output
            )
        })
    }

    /// Writes an export.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let format = self.format()?;
        ensure!(!self.append || format == Format::Parquet, "--append is for --format parquet");
        let mut options = Options::default();
        options.host_events = self.host_events;
        let too_large = "a viewer may fail to open it, and --from and --to export a part";
        let too_long = "--format parquet is far smaller, and --from and --to export a part";
        let exported = match format {
            Format::Perfetto => self.stream(PERFETTO_VIEWER_BYTES, too_large, |input, out| {
                export::perfetto(input, out)
            })?,
            Format::Chrome => self
                .stream(CHROME_VIEWER_BYTES, too_large, |input, out| export::chrome(input, out))?,
            Format::Jsonl => {
                self.stream(TEXT_BYTES, too_long, |input, out| export::jsonl(input, options, out))?
            }
            Format::Csv => {
                self.stream(TEXT_BYTES, too_long, |input, out| export::csv(input, options, out))?
            }
            Format::Pprof => {
                self.stream(TEXT_BYTES, too_large, |input, out| export::pprof(input, options, out))?
            }
            Format::Folded => self
                .stream(TEXT_BYTES, too_large, |input, out| export::folded(input, options, out))?,
            Format::Html => {
                let (destination, input) = (Destination::create(&self.output)?, self.open()?);
                // The page itself says what it lacks.
                destination.fill(|out| warpglass_report::html::page(&input, out))?;
                None
            }
            Format::Parquet => Some(self.parquet(options)?),
        };
        exported.iter().for_each(warn_of_omissions);
        Ok(ExitCode::SUCCESS)
    }

    /// Writes one file, and gives `advice` as soon as it outgrows `limit`.
    fn stream(
        &self,
        limit: u64,
        advice: &str,
        write: impl FnOnce(&Input, &mut dyn Write) -> Result<Exported, Error>,
    ) -> anyhow::Result<Option<Exported>> {
        let destination = Destination::create(&self.output)?;
        let input = self.open()?;
        let on_passing = Some(|| {
            // A progress bar may be on this line, and draws itself again below.
            let _ = Some(Term::stderr()).filter(Term::is_term).map(|term| term.clear_line());
            warn(&format!("the export has passed {}; {advice}", bytes(limit)));
        });
        destination.fill(|out| write(&input, &mut Measured { out, room: limit, on_passing }))
    }

    fn parquet(&self, options: Options) -> anyhow::Result<Exported> {
        let folder = &self.output;
        let context = || format!("cannot write {folder:?}");
        self.check_folder(folder).with_context(context)?;
        let mut input = self.open()?;
        let folder = Folder::create(folder).with_context(context)?;
        let (guard, show) = (folder.guard(), progress_bar(&input));
        input.on_progress(move |bytes| {
            guard();
            show(bytes);
        });
        let exported = export::parquet(&input, options, folder.staging()).with_context(context)?;
        folder.keep().with_context(context)?;
        Ok(exported)
    }

    fn check_folder(&self, folder: &Path) -> anyhow::Result<()> {
        match fs::read_dir(folder) {
            _ if folder == Path::new("-") => bail!("Parquet goes to a folder"),
            _ if is_trace(folder) => bail!("it is a trace; choose another name"),
            Ok(mut entries) => ensure!(
                self.append || entries.next().is_none(),
                "it is not empty; remove it, or add to it with --append"
            ),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error).context("Parquet goes to a folder"),
        }
        Ok(())
    }

    fn open(&self) -> anyhow::Result<Input> {
        let mut input = self.selection.open(&self.traces)?;
        // A filter on steps has found them already, and the page finds them with its summary.
        if input.filter().steps.is_none() && self.format()? != Format::Html {
            find_steps(&mut input)?;
        }
        input.alignment().inspect(|alignment| warn(&alignment.to_string()));
        let (is_complete, dropped) = input.streams().map(|stream| stream.catalog()).fold(
            (true, 0),
            |(is_complete, dropped), catalog| {
                let losses = catalog.losses().iter().map(|loss| loss.count);
                (is_complete && catalog.ended(), losses.fold(dropped, u64::saturating_add))
            },
        );
        if !is_complete {
            warn("the export is incomplete: a process did not close its recording");
        }
        if input.is_trimmed() {
            warn("the export holds only the events that the flight recorder kept");
        }
        if dropped > 0 {
            warn(&format!(
                "events that the recording dropped, and the export lacks: {}",
                count(dropped)
            ));
        }
        Ok(input)
    }
}

fn warn_of_omissions(exported: &Exported) {
    for damage in &exported.damage {
        warn(&format!("the export is incomplete: {}", printable(&damage.0)));
    }
    if exported.untimed > 0 {
        warn(&format!(
            "calls without a time, which a timeline cannot show: {}; `warpglass report` says why",
            count(exported.untimed)
        ));
    }
    if exported.events == 0 {
        warn("the export holds no events; `warpglass report` with the same filters says why");
    }
}

/// Passes writes on, and calls a function once when they outgrow their room.
struct Measured<W, F> {
    out: W,
    room: u64,
    on_passing: Option<F>,
}

impl<W: Write, F: FnOnce()> Write for Measured<W, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        match self.room.checked_sub(written as u64) {
            Some(room) => self.room = room,
            None => self.on_passing.take().into_iter().for_each(|warn| warn()),
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn the_size_warning_comes_with_the_first_byte_past_the_limit_and_writing_goes_on() {
        let warned = Cell::new(false);
        let mut measured =
            Measured { out: Vec::new(), room: 4, on_passing: Some(|| warned.set(true)) };
        measured.write_all(b"1234").unwrap();
        assert!(!warned.get());
        measured.write_all(b"5").unwrap();
        assert!(warned.get());
        assert_eq!(measured.out, b"12345");
    }
}
