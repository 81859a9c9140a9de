//! The order in which a trace's parts arrived, in memory that does not grow with their age.
//!
//! Age counts from arrival and not from an event's own time, so work without a time ages too.

use super::Keep;
use crate::HostNs;
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

/// What is kept is cut in steps of about this fraction of it.
const STEPS: u64 = 32;

/// What was added to one stream.
#[derive(Debug, Default)]
pub struct Growth {
    /// By a chunk's offset, the length that its records reached.
    pub chunks: BTreeMap<u64, u32>,
    /// Whether its process was seen to be gone.
    pub is_last: bool,
}

impl Growth {
    /// Adds what came later.
    pub fn extend(&mut self, later: Self) {
        self.chunks.extend(later.chunks);
        self.is_last |= later.is_last;
    }
}

/// By the stream's path.
pub type Growths = BTreeMap<PathBuf, Growth>;

/// Parts that are trimmed together.
#[derive(Debug)]
struct Step {
    first_seen: HostNs,
    last_seen: HostNs,
    bytes: u64,
    growths: Growths,
}

#[derive(Debug)]
pub struct History {
    keep: Keep,
    steps: VecDeque<Step>,
    bytes: u64,
}

impl History {
    pub fn new(keep: Keep) -> Self {
        Self { keep, steps: VecDeque::new(), bytes: 0 }
    }

    /// Where to note `bytes` of a stream that are first seen `now`.
    pub fn add(&mut self, now: HostNs, stream: &Path, bytes: u64) -> &mut Growth {
        let oldest = self.steps.front().map_or(now, |step| step.first_seen);
        let has_room = self.steps.back().is_some_and(|step| match self.keep {
            Keep::Time(time) => {
                u128::from(now.since(step.first_seen)) <= time.as_nanos() / u128::from(STEPS)
            }
            Keep::Bytes(limit) => {
                step.bytes + bytes <= limit / STEPS
                    && now.since(step.first_seen) <= now.since(oldest) / STEPS
            }
        });
        if !has_room {
            let growths = Growths::new();
            self.steps.push_back(Step { first_seen: now, last_seen: now, bytes: 0, growths });
        }
        let newest = self.steps.len() - 1;
        let step = &mut self.steps[newest];
        (step.last_seen, step.bytes, self.bytes) = (now, step.bytes + bytes, self.bytes + bytes);
        step.growths.entry(stream.to_owned()).or_default()
    }

    /// Moves all of a later history to the end of this one.
    pub fn append(&mut self, later: &mut Self) {
        self.steps.append(&mut later.steps);
        self.bytes += std::mem::take(&mut later.bytes);
    }

    /// What will be trimmed last, unless the history is empty.
    pub fn newest(&mut self) -> Option<&mut Growths> {
        self.steps.back_mut().map(|step| &mut step.growths)
    }

    /// Whether anything from before `now` is due. Time stands still while nothing is added.
    pub fn has_expired(&self, now: HostNs) -> bool {
        let (Some(oldest), Some(newest)) = (self.steps.front(), self.steps.back()) else {
            return false;
        };
        let age_ns = newest.first_seen.since(oldest.last_seen);
        oldest.last_seen < now
            && match self.keep {
                Keep::Time(time) => u128::from(age_ns) > time.as_nanos(),
                Keep::Bytes(limit) => self.bytes > limit,
            }
    }

    pub fn take_expired(&mut self, now: HostNs) -> Growths {
        let mut expired = Growths::new();
        while self.has_expired(now)
            && let Some(step) = self.steps.pop_front()
        {
            self.bytes -= step.bytes;
            for (stream, growth) in step.growths {
                expired.entry(stream).or_default().extend(growth);
            }
        }
        expired
    }
}
