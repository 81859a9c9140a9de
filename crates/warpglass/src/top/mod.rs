//! `warpglass top`.

mod find;
mod metrics;
mod monitor;
mod screen;

#[cfg(unix)]
pub use metrics::MetricsWriter;

use crate::destination::interruption;
use anyhow::ensure;
use metrics::MetricsFile;
use monitor::{Monitor, POLL_INTERVAL};
use screen::Screen;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use warpglass_runtime::warn;
use warpglass_trace::units::parse_duration;

/// The height of a view that is printed as plain text.
const PLAIN_LINES: usize = 32;

/// Watch a running recording: busy time, frame times, steps, findings and the top kernels
///
/// q ends it. Where the output is not a terminal, each view is printed after the one before.
#[derive(clap::Args)]
pub struct Top {
    /// Where it is being recorded to [default: the one that is running]
    #[arg(value_name = "TRACE")]
    trace: Option<PathBuf>,
    /// The time that each view covers
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    interval: Duration,
    /// Print one view and end
    #[arg(long)]
    once: bool,
    /// Show nothing, and keep the figures in this file as OpenMetrics text, for Prometheus
    #[arg(long, value_name = "PATH")]
    metrics_file: Option<PathBuf>,
}

impl Top {
    /// Follows a recording until it or the user ends.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(self.interval >= POLL_INTERVAL, "--interval must be at least 100ms");
        let path = self.trace.clone().map_or_else(find::the_recording, Ok)?;
        let mut monitor = Monitor::start(&path)?;
        let file = self
            .metrics_file
            .as_ref()
            .map(|path| MetricsFile::create(path, &monitor))
            .transpose()?;
        let mut screen = if self.once || file.is_some() { None } else { Screen::enter() };
        let followed = self.follow(&mut monitor, screen.as_mut(), file);
        drop(screen);
        interruption::end_after(|| {});
        followed?;
        if monitor.is_over {
            warn(&format!("the recording has ended; `warpglass report {path:?}` sums it up"));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn follow(
        &self,
        monitor: &mut Monitor,
        mut screen: Option<&mut Screen>,
        mut file: Option<MetricsFile>,
    ) -> anyhow::Result<()> {
        loop {
            match &mut screen {
                Some(screen) => {
                    screen.show(monitor.lines(screen.height(), ", q to quit")?)?;
                    if screen.is_dismissed_within(POLL_INTERVAL) {
                        return Ok(());
                    }
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
            monitor.poll()?;
            if !monitor.end_stretch_after(self.interval)? {
                continue;
            }
            if self.once {
                monitor.await_analysis();
            }
            if let Some(file) = &mut file {
                file.update(monitor);
            } else if screen.is_none() {
                writeln!(io::stdout(), "{}\n", monitor.lines(PLAIN_LINES, "")?.join("\n"))?;
            }
            if self.once || monitor.is_over {
                return Ok(());
            }
        }
    }
}
