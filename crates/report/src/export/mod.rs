//! Writing events for other tools. Every export streams.

mod line;
mod lines;

pub use lines::{csv, jsonl};

use crate::{Error, Input, Source};
use warpglass_trace::{Damage, Event};

/// What the exports with one record an event hold.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Also the host's spans and the samples of counters, beside GPU spans and frames.
    pub host_events: bool,
}

/// What an export came to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// How many events it holds.
    pub events: u64,
    /// What could not be read.
    pub damage: Vec<Damage>,
}

impl Exported {
    /// Gives `write` every event; it says whether it kept it.
    fn by_visiting<'a>(
        input: &'a Input,
        mut write: impl FnMut(&Source<'a>, Event<'_>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let mut events = 0;
        let damage = input
            .visit(|source, event| write(source, event).map(|kept| events += u64::from(kept)))?;
        Ok(Self { events, damage })
    }
}
