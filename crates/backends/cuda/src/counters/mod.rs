//! Hardware counters: for each kernel through CUPTI's range profiler, or over time by PM sampling.
//!
//! In a recording, this is the one part that holds up the program's threads.

mod catalog;
mod context;
mod direct;
mod hooks;
mod observed;
mod plan;
mod portable;
mod process;
mod schedule;
mod tracks;
mod updates;

pub use direct::{has_driver, offers, repeat};
pub(crate) use hooks::{Role, release_after_fault};
pub(crate) use process::{Counters, lock_within};
pub(crate) use schedule::is_collective;
pub(crate) use updates::{Update, Values};
