//! The flight recorder: `--keep-last`, and the snapshots that save what it is about to lose.

mod commands;
mod lookout;
mod snapshots;
mod trigger;

pub use commands::{Snapshot, Watch};

use anyhow::{Result, ensure};
use lookout::Lookout;
use snapshots::Snapshots;
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};
use trigger::Trigger;
use warpglass_runtime::settings::{self, parse_keep};
use warpglass_runtime::warn;
use warpglass_trace::{Keep, Trimmer};

/// How often a recording is looked at, unless very little of it is kept.
pub const STEP: Duration = Duration::from_millis(250);

/// A snapshot waits this long for the rest of the slow frame, and for the other processes.
const AFTERMATH: Duration = Duration::from_millis(500);

// A doc comment here would replace the help of the command.
#[derive(clap::Args)]
pub struct FlightOptions {
    /// Keep only the latest events, such as 30s or 200MB of them, and totals of the whole run
    #[arg(long, env = settings::KEEP_LAST, value_name = "TIME|SIZE", value_parser = parse_keep)]
    keep_last: Option<Keep>,
    /// With --keep-last, save a snapshot on kernel:TIME, kernel:NAME:TIME, frame:TIME or stall:TIME,
    /// as well as on device loss [repeatable]
    #[arg(long, env = "WARPGLASS_SNAPSHOT_ON", value_name = "TRIGGER", value_delimiter = ';')]
    snapshot_on: Vec<Trigger>,
    /// Of those snapshots, keep the first and the latest, this many in all
    #[arg(long, env = "WARPGLASS_MAX_SNAPSHOTS", value_name = "N", default_value = "8")]
    max_snapshots: NonZeroUsize,
}

impl FlightOptions {
    /// What to keep, unless that is everything.
    pub fn keep(&self) -> Result<Option<Keep>> {
        ensure!(
            self.keep_last.is_some() || self.snapshot_on.is_empty(),
            "--snapshot-on saves what --keep-last keeps, which is not given"
        );
        for trigger in &self.snapshot_on {
            if let (Trigger::Stall(stall), Some(Keep::Time(kept))) = (trigger, self.keep_last) {
                ensure!(
                    *stall < kept,
                    "a stall must be shorter than --keep-last, or its cause may be gone by then"
                );
            }
        }
        Ok(self.keep_last)
    }
}

/// Trims one recording and takes its snapshots.
pub struct Flight {
    trimmer: Trimmer,
    lookout: Option<Lookout>,
    snapshots: Snapshots,
    step: Duration,
    /// When the next snapshot is to be taken, and why.
    due: Option<(Instant, Vec<String>)>,
    last_complaint: String,
}

impl Flight {
    pub fn new(folder: &Path, keep: Keep, options: &FlightOptions) -> io::Result<Self> {
        Ok(Self {
            trimmer: Trimmer::new(folder, keep)?,
            lookout: Some(Lookout::new(folder, &options.snapshot_on)),
            snapshots: Snapshots::new(folder, options.max_snapshots),
            step: if let Keep::Time(time) = keep { STEP.min(time / 4) } else { STEP },
            due: None,
            last_complaint: String::new(),
        })
    }

    /// The time from one [`Self::advance`] to the next.
    pub fn step(&self) -> Duration {
        self.step
    }

    /// Looks at what is new, takes a snapshot if one is due, and trims unless one is about to be.
    pub fn advance(&mut self) {
        self.look();
        if self.due.as_ref().is_none_or(|(due, _)| *due <= Instant::now()) {
            self.save_and_trim();
        }
    }

    /// Deals with the last events of a recording that is over.
    pub fn finish(mut self) {
        self.look();
        // The first round notes the last events, and only the second may trim them.
        self.save_and_trim();
        self.save_and_trim();
        self.lookout.inspect(Lookout::report_repeats);
    }

    fn look(&mut self) {
        match self.lookout.as_mut().map(Lookout::look) {
            Some(Ok(reasons)) if !reasons.is_empty() => {
                self.due.get_or_insert((Instant::now() + AFTERMATH, Vec::new())).1.extend(reasons);
            }
            Some(Err(error)) => {
                if error.kind() == io::ErrorKind::InvalidData {
                    self.lookout = None;
                }
                self.complain(format!("cannot look for reasons to take a snapshot: {error}"));
            }
            _ => {}
        }
    }

    fn save_and_trim(&mut self) {
        if let Some((_, reasons)) = self.due.take() {
            self.snapshots.save(&reasons.join("; "));
        }
        if let Err(error) = self.trimmer.trim() {
            self.complain(format!("the trace cannot be trimmed, so it may grow: {error}"));
        }
    }

    fn complain(&mut self, message: String) {
        // Whoever started the recording tells of a folder that is gone.
        if message != self.last_complaint && self.snapshots.folder().is_dir() {
            warn(&message);
            self.last_complaint = message;
        }
    }
}
