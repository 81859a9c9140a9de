//! Ranges that the program opens on its threads, such as NVTX's and PyTorch's operators, and the GPU
//! work that belongs to them.
//!
//! The program's threads append to the [`HostLog`] what only they can know: which ranges they open,
//! and the number of each launch. On the collector thread, a [`ZoneWriter`] replays that log and
//! writes the ranges as host zones. The back end then shows it each piece of work that has run, with
//! the number of its launch, and learns the zones of that work.
//!
//! A process has one log, and one back end reads it.

mod attribution;
#[cfg(target_os = "linux")]
pub mod jax;
mod log;
mod operators;
pub mod python;
mod tensors;
#[cfg(test)]
mod tests;
#[cfg(target_os = "linux")]
pub mod torch;
mod xla;
mod zone_writer;

pub use attribution::{Executed, Extent};
pub use log::{Entries, Entry, HostLog, Key, Thread, end_range, start_range};
pub use operators::Role;
pub use zone_writer::ZoneWriter;
