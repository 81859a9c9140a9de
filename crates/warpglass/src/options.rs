//! The options that `record`, `env` and `demo` share.

use crate::flags::{Flags, from_flags};
use anyhow::{Result, anyhow};
use std::path::PathBuf;
use warpglass_recorder::counters::{self, Wanted};
use warpglass_runtime::{settings, standby};
use warpglass_trace::Api;

/// What to record, and where to.
pub struct Options {
    /// The trace's path, before its placeholders are expanded.
    pub output: Option<PathBuf>,
    /// Whether an existing trace may be replaced.
    pub force: bool,
    /// The APIs that the user named.
    pub api: Vec<Api>,
    /// All that was given.
    pub flags: Flags,
}

from_flags!(Options, [Destination, Program], |flags| Self {
    output: flags.get(settings::OUTPUT),
    force: flags.is_on(settings::FORCE),
    api: flags.get(settings::API).unwrap_or_default(),
    flags,
});

impl Options {
    /// Whether `api` is to be recorded.
    pub fn records(&self, api: Api) -> bool {
        (self.api.is_empty() || self.api.contains(&api))
            && (!self.stands_by() || standby::serves(api))
    }

    /// Whether the program is to record only when `attach` asks.
    pub fn stands_by(&self) -> bool {
        self.flags.is_on(settings::STANDBY)
    }

    /// The counters that the user named.
    pub fn counters(&self) -> Result<Vec<Wanted>> {
        let list = self.flags.get(settings::COUNTERS).unwrap_or_default();
        counters::parse_list(&list).map_err(|problem| anyhow!("--counters: {problem}"))
    }
}
