//! One recording, from the claim on its path to the summary.

use super::child::{self, Child};
use super::containers;
use super::destination::Destination;
use super::live::{Listener, Live, Printer};
use super::rescue::Held;
use super::sampling;
use super::trace_dir_monitor::TraceDirMonitor;
use super::unrecorded::Requirements;
use crate::agent::Agent;
use crate::flags::from_flags;
use crate::flight::{Flight, FlightOptions};
use crate::options::Options;
use crate::top::MetricsWriter;
use crate::{apis, capture, counters, injection, signals};
use anyhow::{Context, Result, bail};
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use warpglass_analysis::stacks::missing_symbols;
use warpglass_runtime::settings;
use warpglass_runtime::warn;
use warpglass_trace::{HostNs, Keep, Origin, Run, Trace, pack_with_symbols};

/// How long processes that outlive the program get to start using a GPU, or to end.
const GRACE: Duration = Duration::from_secs(3);

/// Everything about a recording but its program.
#[derive(clap::Args)]
pub struct Recorder {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub flight: FlightOptions,
    #[command(flatten)]
    pub feedback: Feedback,
}

/// What the user is shown during and after the run.
pub struct Feedback {
    pub quiet: bool,
    verbose: bool,
    tracy: bool,
    metrics_file: Option<std::path::PathBuf>,
}

from_flags!(Feedback, [Recorder], |flags| Self {
    quiet: flags.is_on(settings::QUIET),
    verbose: flags.is_on(settings::VERBOSE),
    tracy: flags.is_on(settings::TRACY),
    metrics_file: flags.get(settings::METRICS_FILE),
});

impl Recorder {
    /// Records `command`, known to the user as `program`, and gives its exit status.
    pub fn record(&self, program: &str, command: &mut Command) -> Result<ExitStatus> {
        #[cfg(target_os = "linux")]
        if self.options.stands_by() {
            let Feedback { quiet, verbose, tracy, ref metrics_file } = self.feedback;
            anyhow::ensure!(
                self.flight.keep()?.is_none() && !verbose && !tracy && metrics_file.is_none(),
                "--keep-last, --verbose, --tracy and --metrics-file cannot be used with --standby, which saves no trace"
            );
            return crate::standby::run(&self.options, quiet, program, command);
        }
        let run_alone = |command: &mut Command| Child::spawn(command)?.wait();
        if let Some(status) = capture::run_in_tool(&self.options, command, &run_alone)? {
            return Ok(status);
        }
        signals::survive_file_size_limit();
        let keep = self.flight.keep()?;
        let agent = containers::reachable(Agent::locate()?, command)?;
        let mut variables = injection::variables(&self.options, &agent)?;
        let mut destination = Destination::claim(&self.options, program)?;
        let mut run = Run {
            program: program.to_owned(),
            script: super::script::of(command),
            detail: self.options.flags.get(settings::DETAIL).unwrap_or_default().as_str().into(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Run::default()
        };
        destination.stream().inspect(|stream| stream.run(run.clone()));
        let flight = self.start_flight(keep, &destination)?;
        let metrics =
            self.feedback.metrics_file.as_ref().filter(|_| destination.stream().is_some());
        let metrics =
            metrics.map(|file| MetricsWriter::start(destination.path(), file)).transpose()?;

        let started = HostNs::now();
        variables.set(settings::STDERR, warpglass_runtime::stderr::identity());
        variables.set(settings::OUTPUT, settings::escape_placeholders(destination.path()));
        variables.set(settings::STARTED_NS, started.0.to_string());
        if cfg!(target_os = "linux") {
            containers::share(&agent, destination.path(), &mut variables, command);
        }
        let child = match Child::spawn(command.envs(variables.iter())) {
            Ok(child) => child,
            Err(error) => return Ok(not_started(program, &error)),
        };
        destination.keep();
        let path = destination.path();
        let monitor = TraceDirMonitor::start(path, flight);
        let live = Live::start(path, self.listeners());
        let requirements = Requirements {
            back_ends: apis::recorded(&self.options).collect(),
            variables: &variables,
            library: agent.library(),
            folder: path,
        };
        let flags = &self.options.flags;
        let sampled = destination.stream().filter(|_| !flags.is_on(settings::NO_STACKS));
        let window = settings::recorded_part(
            started,
            flags.get(settings::START_AFTER),
            flags.get(settings::DURATION),
        );
        let wait =
            || child.wait().map(|status| (status, HostNs::now(), wait_for_descendants(path)));
        let (outcome, has_noted_unrecorded) = requirements
            .watch(destination.stream(), || sampling::during(sampled, path, window, wait));
        let (status, ended, all_ended) = outcome.context("lost track of the program")?;
        (run.ended, run.exit_code, run.signal) = (Some(ended), status.code(), status.signal());
        if let Some(live) = live {
            live.finish();
        }
        drop(metrics);
        let deleted = monitor.finish();
        for back_end in apis::recorded(&self.options) {
            (back_end.after_run)(&self.options, path, program).inspect(|warning| warn(warning));
        }

        if let Some(stream) = destination.stream() {
            if !has_noted_unrecorded {
                requirements.note_silence(command, stream);
            }
            counters::note_gaps(&self.options, path, stream);
            capture::explain_silence(&self.options, path);
            stream.run(run);
            stream.end();
        }
        // Whatever goes wrong with the trace, the exit status is the program's.
        if let Err(error) = self.deliver(path, all_ended, deleted) {
            warn(&format!("{error:#}"));
        }
        Ok(status)
    }

    fn start_flight(
        &self,
        keep: Option<Keep>,
        destination: &Destination,
    ) -> Result<Option<Flight>> {
        // Where there is no room for a trace, the program runs all the same.
        let Some(keep) = keep.filter(|_| destination.stream().is_some()) else { return Ok(None) };
        let flight = Flight::new(destination.path(), keep, &self.flight);
        flight.map(Some).with_context(|| {
            format!("--keep-last cannot trim {:?} (-o names another place)", destination.path())
        })
    }

    fn listeners(&self) -> Vec<Box<dyn Listener>> {
        let mut listeners: Vec<Box<dyn Listener>> = Vec::new();
        if self.feedback.verbose {
            listeners.push(Box::new(Printer::default()));
        }
        if self.feedback.tracy {
            #[cfg(feature = "tracy")]
            listeners.push(Box::new(super::tracy::TracyListener::new()));
            #[cfg(not(feature = "tracy"))]
            warn("--tracy does nothing, because warpglass was built without the feature `tracy`");
        }
        listeners
    }

    fn deliver(&self, folder: &Path, all_ended: bool, deleted: Option<Held>) -> Result<()> {
        let rescued = deleted.map(Held::rescue).transpose()?;
        let path = rescued.as_deref().unwrap_or(folder);
        if rescued.is_some() {
            warn(&format!("what survived of the trace is saved to {path:?}"));
        } else if !path.exists() {
            bail!("the trace's folder {path:?} is gone, and what was recorded with it");
        } else if !all_ended {
            warn(
                "some processes are still running, so the trace stays a folder that they can add to",
            );
        } else if let Err(error) = pack_with_symbols(path, missing_symbols) {
            warn(&format!("the trace stays a folder, because it cannot be packed: {error}"));
        }
        if !self.feedback.quiet {
            let summarised = crate::report::print_summary(path);
            warn(&format!("trace saved to {path:?}"));
            summarised?;
        }
        Ok(())
    }
}

/// Says why a program could not be started, and gives the status that a shell would.
pub fn not_started(program: &str, error: &std::io::Error) -> ExitStatus {
    warn(&format!("cannot run {program:?}: {error}"));
    let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    ExitStatus::from_raw(code << 8)
}

/// Waits for processes that outlive the program for as long as one of them is recording, and says
/// whether all have ended. A daemon that never touches a GPU must not hold us for ever.
fn wait_for_descendants(folder: &Path) -> bool {
    let is_recording = || {
        Trace::open(folder).is_ok_and(|trace| {
            trace
                .catalogs()
                .iter()
                .any(|catalog| catalog.process().origin != Origin::Recorder && catalog.is_running())
        })
    };
    let mut deadline = Instant::now() + GRACE;
    let mut announced = false;
    // A process that records may be no descendant: a container's, or an orphan that we cannot adopt.
    while child::has_descendants() || is_recording() {
        if signals::was_interrupted() {
            // The descendants were most likely interrupted too, and will end in a moment.
            deadline = deadline.min(Instant::now() + GRACE / 6);
        }
        if Instant::now() > deadline {
            if signals::was_interrupted() || !is_recording() {
                return false;
            }
            if !std::mem::replace(&mut announced, true) {
                warn(
                    "waiting for the program's children, which are still recording (Ctrl-C stops waiting)",
                );
            }
            deadline = Instant::now() + GRACE;
        }
        std::thread::sleep(Duration::from_millis(if child::has_descendants() { 5 } else { 50 }));
    }
    true
}
