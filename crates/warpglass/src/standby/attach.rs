//! `warpglass attach`.

use super::target::Target;
use crate::destination::interruption;
use crate::options::Options;
use crate::record::Destination;
use anyhow::{Context, Result, bail, ensure};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use warpglass_analysis::stacks::missing_symbols;
use warpglass_runtime::standby::Request;
use warpglass_runtime::{settings, warn};
use warpglass_trace::units::parse_duration;
use warpglass_trace::{Catalog, HostNs, Note, Origin, Run, Stream, Trace};

/// How long processes get to open their recordings, and to close them. Each takes them milliseconds,
/// unless they are stopped or still have work on the GPU.
const PATIENCE: Duration = Duration::from_secs(20);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Record a running process that stands by, with its children, and leave it standing by
///
/// Start the program with `warpglass record --standby`, or with the variables of `warpglass env --standby`.
#[derive(clap::Args)]
pub struct Attach {
    /// The id of the process
    pid: u32,
    /// How long to record, such as 10s [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Where the trace goes [default: PROGRAM-DATE-TIME.wgt]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace an existing trace
    #[arg(long)]
    force: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// For the Python package, whose process stands by without showing it: print a line once recording
    /// has begun, and record until something comes on stdin
    #[arg(long, hide = true)]
    piped: bool,
}

impl Attach {
    pub fn run(self) -> Result<ExitCode> {
        crate::signals::survive_file_size_limit();
        ensure!(self.duration != Some(Duration::ZERO), "--duration must be above zero");
        let target = Target::find(self.pid)?;
        if !self.piped {
            target.check_standby()?;
        }
        interruption::defer();
        let (output, force) = (self.output.clone(), self.force);
        let options = Options { output, force, api: Vec::new(), flags: Default::default() };
        let mut destination = Destination::claim(&options, &target.name())?;
        let path = destination.path().to_owned();
        target.check_reaches(&path)?;
        let stream = destination.stream().context("nothing was recorded")?;
        let mut run = Run {
            program: target.name(),
            detail: target.setting(&settings::DETAIL).unwrap_or_default().as_str().into(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            attached: true,
            ..Run::default()
        };
        stream.run(run.clone());

        let request = match Request::post(self.pid, &path, self.duration.unwrap_or(Duration::MAX)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("another `warpglass attach` is recording process {}", self.pid)
            }
            posted => posted.with_context(|| format!("cannot attach to process {}", self.pid))?,
        };
        wait_for_answers(&target, &path, stream)?;
        destination.keep();
        let stream = destination.stream().context("nothing was recorded")?;
        target.note_unserved_apis(stream);
        let always = HostNs(0)..=HostNs(u64::MAX);
        crate::record::sampling::during(Some(stream), &path, always, || {
            self.wait_for_the_end(&target, &path)
        })?;
        drop(request);
        run.ended = Some(HostNs::now());
        target.note_unserved_apis(stream);

        let all_closed = wait_until(PATIENCE, || !is_any_recording(&path));
        let advice = if self.piped {
            "Nothing was recorded. Call `warpglass.standby()` before Vulkan or OpenCL is first used; in a notebook, restart the kernel for that. Level Zero needs `warpglass record --standby`, and CUDA `warpglass record`."
        } else {
            "Nothing was recorded, because no process that stands by has used an API that can."
        };
        if with_streams(&path, |streams| streams.next().is_none()) {
            stream.note(Note::NOTHING_RECORDED, advice);
        } else if self.piped {
            let recorded = with_streams(&path, |streams| {
                Vec::from_iter(streams.flat_map(Catalog::queues).map(|queue| queue.api))
            });
            target.note_early_apis(&recorded, stream);
        }
        stream.run(run);
        stream.end();
        self.deliver(&path, all_closed)?;
        Ok(ExitCode::SUCCESS)
    }

    fn wait_for_the_end(&self, target: &Target, path: &Path) -> Result<()> {
        let input = self.piped.then(|| std::thread::spawn(|| io::stdin().read(&mut [0])));
        if self.piped {
            writeln!(io::stdout(), "recording")?;
        } else if !self.quiet {
            warn(&format!(
                "recording process {}; Ctrl-C ends that, and the program goes on",
                self.pid
            ));
        }
        let mut last_look = Instant::now();
        wait_until(self.duration.unwrap_or(Duration::MAX), || {
            let is_look_due = last_look.elapsed() > 20 * POLL_INTERVAL;
            if is_look_due {
                last_look = Instant::now();
            }
            interruption::is_waiting()
                || input.as_ref().is_some_and(|input| input.is_finished())
                || (is_look_due && !target.is_running() && !is_any_recording(path))
        });
        Ok(())
    }

    fn deliver(&self, path: &Path, all_closed: bool) -> Result<()> {
        ensure!(
            path.exists(),
            "the trace's folder {path:?} is gone, and what was recorded with it"
        );
        if !all_closed {
            warn("a process has not closed its recording yet, so the trace stays a folder");
        } else if let Err(error) = warpglass_trace::pack_with_symbols(path, missing_symbols) {
            warn(&format!("the trace stays a folder, because it cannot be packed: {error}"));
        }
        if self.quiet {
            let trace = Trace::open_abridged(path, &mut |kernel| *kernel = Default::default())?;
            let own = trace.catalogs().iter().filter(|it| it.process().origin == Origin::Recorder);
            own.flat_map(Catalog::notes).for_each(|note| warn(&note.message));
        } else {
            let summarised = crate::report::print_summary(path);
            warn(&format!("trace saved to {path:?}"));
            summarised?;
        }
        Ok(())
    }
}

/// Waits until each process that stands by records, and notes those that never do. This fails if none does.
fn wait_for_answers(target: &Target, path: &Path, stream: &Stream) -> Result<()> {
    let (mut answered, mut silent) = (Vec::new(), Vec::new());
    wait_until(PATIENCE, || {
        silent = target.listeners();
        // A stream gives its start only once its window is open.
        answered = with_streams(path, |streams| {
            let processes = streams.map(Catalog::process).filter(|it| it.started != HostNs(0));
            processes.map(|process| process.pid).collect()
        });
        silent.retain(|pid| !answered.contains(pid));
        silent.is_empty() || interruption::is_waiting()
    });
    for pid in silent {
        ensure!(!interruption::is_waiting(), "interrupted before process {pid} had answered");
        let message = format!(
            "Process {pid} stands by but did not answer. It may be stopped, be recorded by another `attach`, have confined itself, or be unable to write to the trace's folder."
        );
        ensure!(!answered.is_empty(), message);
        stream.note("standby-no-answer", &message);
    }
    Ok(())
}

fn is_any_recording(path: &Path) -> bool {
    with_streams(path, |streams| streams.filter(|stream| stream.is_running()).count() > 0)
}

/// Shows `look` the streams of the program's processes.
fn with_streams<R>(path: &Path, look: impl FnOnce(&mut dyn Iterator<Item = &Catalog>) -> R) -> R {
    let trace = Trace::open_abridged(path, &mut |kernel| *kernel = Default::default());
    let catalogs = trace.iter().flat_map(Trace::catalogs);
    look(&mut catalogs.filter(|catalog| catalog.process().origin != Origin::Recorder))
}

/// Says whether `is_done` came true in time.
fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() >= patience {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
