//! Visiting an input for an export, and counting what the export holds and lacks.

use warpglass_analysis::{Error, Input, InputStream};
use warpglass_trace::{Damage, Event, Missing};

/// What the exports with one record an event hold.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Also the host's spans and the samples of counters, beside GPU spans and frames. A flame graph then
    /// shows the samples of the program's threads.
    pub host_events: bool,
}

/// What an export came to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// How many events it holds.
    pub events: u64,
    /// How many calls a timeline cannot show, because they have no time.
    pub untimed: u64,
    /// What could not be read.
    pub damage: Vec<Damage>,
}

impl Exported {
    /// Gives `write` every event; it says whether it kept it.
    pub(super) fn by_visiting<'a>(
        input: &'a Input,
        mut write: impl FnMut(&InputStream<'a>, Event<'_>) -> Result<bool, Error>,
    ) -> Result<Self, Error> {
        let (mut events, mut untimed) = (0, 0);
        let damage = input.visit(|stream, event| {
            match (write(stream, event)?, event) {
                (true, _) => events += 1,
                (false, Event::Span(span)) if span.time != Err(Missing::Empty) => {
                    let members = span.members.iter().map(|member| u64::from(member.count));
                    let is_left_out = span.time == Err(Missing::NotSampled);
                    untimed += span.calls().max(if is_left_out { members.sum() } else { 0 });
                }
                (
                    false,
                    Event::Span(_)
                    | Event::Host(_)
                    | Event::Frame(_)
                    | Event::Sample(_)
                    | Event::Memory(_)
                    | Event::Thread(_),
                ) => {}
            }
            Ok::<(), Error>(())
        })?;
        Ok(Self { events, untimed, damage })
    }
}
