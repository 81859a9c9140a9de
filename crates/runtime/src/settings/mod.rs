//! The one table of settings, which the command line, the manual page and the recorded program read.
//!
//! A setting is a constant such as [`DURATION`]. Inside a program, [`Setting::get`] reads its
//! variable. The command builds its flags and its help from [`ALL`], and passes what the user typed
//! on to the program, where the same parser reads it. A new option is one entry in `table.rs`.

mod capture_trigger;
mod placeholders;
mod setting;
mod snapshot_trigger;
mod table;
mod values;

pub use capture_trigger::CaptureTrigger;
pub use placeholders::{escape_placeholders, expand_output};
pub use setting::{Entry, Flag, Form, Group, Setting};
pub use snapshot_trigger::SnapshotTrigger;
pub use table::*;
pub use values::{Between, Detail, Readback, parse_api};

use crate::per_process::PerProcess;
use crate::standby::Window;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use warpglass_trace::{Api, HostNs};

/// How a report names the mode that [`LINES`] switches on.
pub(crate) const LINES_NOTE: &str = "--lines samples CUDA kernels, and rewrites Vulkan shaders to measure \
    themselves, which adds to the shaders' times. `warpglass annotate` shows their lines.";

/// What the user asked of this process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The trace's folder, before `{host}`, `{pid}` and `{rank}` are expanded.
    pub output: Option<PathBuf>,
    /// How finely to time.
    pub detail: Detail,
    /// The APIs to record; all if empty.
    pub apis: Vec<Api>,
    /// Work that is launched before this is left out.
    pub record_from: HostNs,
    /// Work that is launched after this is left out.
    pub record_until: HostNs,
    /// In a process that stands by, this takes the place of those two.
    pub(crate) window: Option<Arc<Window>>,
}

/// The part that [`START_AFTER`] and [`DURATION`] keep of a run that began at `started`.
pub fn recorded_part(
    started: HostNs,
    start_after: Option<Duration>,
    duration: Option<Duration>,
) -> std::ops::RangeInclusive<HostNs> {
    let after = |start: HostNs, duration: Duration| {
        HostNs(start.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    };
    let opens = start_after.map(|delay| after(started, delay));
    opens.unwrap_or_default()..=after(opens.unwrap_or(started), duration.unwrap_or(Duration::MAX))
}

impl Settings {
    /// Reads the variables, once a process. A bad value is warned of and replaced by the default.
    pub fn from_env() -> &'static Self {
        static SETTINGS: PerProcess<Settings> = PerProcess::new();
        SETTINGS.get_or_init(|| {
            let started = STARTED_NS.get().unwrap_or_else(HostNs::now);
            let recorded = recorded_part(started, START_AFTER.get(), DURATION.get());
            Self {
                output: OUTPUT.get(),
                detail: DETAIL.get().unwrap_or_default(),
                apis: API.get().unwrap_or_default(),
                record_from: *recorded.start(),
                record_until: *recorded.end(),
                window: (cfg!(target_os = "linux") && STANDBY.get() == Some(true))
                    .then(Arc::default),
            }
        })
    }

    /// Whether `api` is to be recorded.
    pub fn records(&self, api: Api) -> bool {
        self.apis.is_empty() || self.apis.contains(&api)
    }

    /// Whether work that is launched at `time` is to be recorded.
    #[inline]
    pub fn in_window(&self, time: HostNs) -> bool {
        match &self.window {
            Some(window) => window.contains(time),
            None => (self.record_from..=self.record_until).contains(&time),
        }
    }

    /// Whether an injected back end has anywhere to record to, now or later.
    pub fn has_destination(&self) -> bool {
        self.output.is_some() || self.stands_by()
    }

    /// Whether the process records only when it is [asked to](crate::standby).
    #[inline]
    pub fn stands_by(&self) -> bool {
        self.window.is_some()
    }

    /// Whether it does, and is not being asked now.
    #[inline]
    pub fn is_standing_by(&self) -> bool {
        self.window.as_ref().is_some_and(|window| !window.is_open())
    }

    /// Whether it does, and may have launched work outside the window since `time`.
    pub fn has_stood_by_since(&self, time: HostNs) -> bool {
        self.window.as_ref().is_some_and(|window| !window.holds_all_since(time))
    }

    /// Whether it does, and `time` lies outside the latest window.
    #[inline]
    pub fn stood_by_at(&self, time: HostNs) -> bool {
        self.window.as_ref().is_some_and(|window| !window.contains(time))
    }
}
