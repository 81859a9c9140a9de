//! From warpglass traces to a model of where the time went. This crate prints nothing.
//!
//! An [`Input`] joins any number of traces on one clock and applies a [`Filter`]. A [`Summary`] is
//! made from it in memory that does not grow with the number of events.

#![forbid(unsafe_code)]

mod collect;
pub mod diff;
mod findings;
mod input;
pub mod lines;
pub mod memory;
pub mod stacks;
pub mod steps;
pub mod summary;
pub mod text;
pub mod why;

pub use collect::{Collector, find_steps};
pub use input::{
    Alignment, EventStep, Filter, Input, InputStream, Pattern, ProcessInfo, ProcessSelector,
    QueueInfo, StepRange, Visited,
};
pub use stacks::Place;
pub use summary::{GroupBy, Row, Summary};

use std::path::PathBuf;

/// Why a summary or an export could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A trace cannot be read.
    #[error(transparent)]
    Read(#[from] warpglass_trace::ReadError),
    /// Two of the traces hold the same recording.
    #[error("{0:?} and {1:?} hold the same recording, which would be counted twice")]
    Repeated(PathBuf, PathBuf),
    /// The filter cannot select anything.
    #[error("{0}")]
    Filter(String),
    /// The temporary file that a very large trace needs cannot be used.
    #[error("cannot use a temporary file (set TMPDIR to a folder with room): {0}")]
    Scratch(std::io::Error),
    /// The output cannot be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

/// The settings of the property tests: quick, and the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
