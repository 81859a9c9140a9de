//! Writing what `--lines` measures inside kernels.
//!
//! A back end keeps running totals for each pipeline or kernel, under an id from [`next_id`] that it
//! also puts in the kernel's attribute [`Code::TOTALS`]. In each round it asks [`CodeWriter::due`]
//! whether to read them.

use rustc_hash::FxHashSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use warpglass_runtime::Settings;
use warpglass_trace::code::Code;
use warpglass_trace::{HostNs, Stream};

/// Totals are first written after this long.
const FIRST_WAIT_NS: u64 = 250_000_000;

/// An id for totals that no others of this process have.
pub fn next_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Why totals are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Recording has just begun, so what they hold now must be left out from here on.
    Baseline,
    /// To be written.
    Totals,
}

/// Decides when one device's totals are written, and writes each piece of code once.
#[derive(Debug)]
pub struct CodeWriter {
    /// When recording began, while it goes on.
    since: Option<HostNs>,
    /// How long it will have gone on at the next reading.
    next_ns: u64,
    written: FxHashSet<u64>,
}

impl CodeWriter {
    /// For a device that is made at `now`.
    pub fn new(settings: &Settings, now: HostNs) -> Self {
        let since = settings.in_window(now).then_some(now);
        Self { since, next_ns: FIRST_WAIT_NS, written: FxHashSet::default() }
    }

    /// Whether to read the totals now. They stay in the trace for good, so each wait is a quarter of the
    /// recording so far: a day has 60 readings, and a killed process loses at most the last fifth.
    pub fn due(&mut self, settings: &Settings, now: HostNs, is_urgent: bool) -> Option<Reading> {
        match (self.since, settings.in_window(now)) {
            (None, false) => None,
            (None, true) => {
                (self.since, self.next_ns) = (Some(now), FIRST_WAIT_NS);
                Some(Reading::Baseline)
            }
            (Some(_), false) => self.since.take().map(|_| Reading::Totals),
            (Some(since), true) => (is_urgent || now.since(since) >= self.next_ns).then(|| {
                self.next_ns = now.since(since) + FIRST_WAIT_NS.max(now.since(since) / 4);
                Reading::Totals
            }),
        }
    }

    /// Writes `code` unless that was done before, and gives its hash.
    pub fn write_code(&mut self, stream: &Stream, code: Code) -> u64 {
        let hash = code.hash;
        if self.written.insert(hash) {
            stream.code(code);
        }
        hash
    }
}
