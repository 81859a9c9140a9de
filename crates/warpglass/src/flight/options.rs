//! `--keep-last`, and the options that go with it.

use anyhow::{Result, ensure};
use std::num::NonZeroUsize;
use warpglass_runtime::settings::{self, SnapshotTrigger};
use warpglass_trace::Keep;

/// The options of the flight recorder.
pub struct FlightOptions {
    keep_last: Option<Keep>,
    pub(super) snapshot_on: Vec<SnapshotTrigger>,
    pub(super) max_snapshots: NonZeroUsize,
    has_max_snapshots: bool,
}

crate::flags::from_flags!(FlightOptions, [Flight], |flags| Self {
    keep_last: flags.get(settings::KEEP_LAST),
    snapshot_on: flags.get(settings::SNAPSHOT_ON).unwrap_or_default(),
    max_snapshots: flags.get(settings::MAX_SNAPSHOTS).expect("it has a default"),
    has_max_snapshots: flags.is_given(settings::MAX_SNAPSHOTS),
});

impl FlightOptions {
    /// What to keep, unless that is everything.
    pub fn keep(&self) -> Result<Option<Keep>> {
        ensure!(
            self.keep_last.is_some() || self.snapshot_on.is_empty(),
            "--snapshot-on saves what --keep-last keeps, which is not given"
        );
        ensure!(
            self.keep_last.is_some() || !self.has_max_snapshots,
            "--max-snapshots is for --keep-last, which is not given"
        );
        for trigger in &self.snapshot_on {
            if let (SnapshotTrigger::Stall(stall), Some(Keep::Time(kept))) =
                (trigger, self.keep_last)
            {
                ensure!(
                    *stall < kept,
                    "a stall must be shorter than --keep-last, or its cause may be gone by then"
                );
            }
        }
        Ok(self.keep_last)
    }
}
