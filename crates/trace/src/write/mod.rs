//! Appending to a stream, so that whatever was committed outlives the process.
//!
//! Once a stream exists, writing it takes only `fstat`, `getrlimit`, `pwrite`, `mmap` and `munmap`.
//! So it goes on after the program has dropped its privileges or entered a sandbox.

mod chunks;
mod definitions;
mod descriptor;
mod events;
mod file;
mod kernels;
mod lock;
#[cfg(target_os = "linux")]
#[cfg_attr(test, path = "model.rs")]
mod mapped;
mod output;
mod region;
mod stacks;
mod stream;

pub use events::EventWriter;
pub use stream::Stream;
