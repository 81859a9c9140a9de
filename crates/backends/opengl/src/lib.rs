//! The OpenGL and OpenGL ES back end of warpglass.
//!
//! OpenGL has no layers. A small preloaded library calls [`attach`] when a program begins to use it,
//! which redirects the functions of the loaded OpenGL libraries to `thunks`. Those call the `hooks`.
//!
//! OpenGL has no passes or command buffers either. So a `context` divides the program's commands into
//! passes and single commands as they come, and puts a timestamp on each side. Queries can be read
//! only by the thread on which their context is current, so its `timer` reads them there, when the
//! program swaps, flushes or waits. The collector thread's `writer` then names and stores the work.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod attach;
mod capture;
pub mod client;
mod context;
mod draw_runs;
mod draw_thunks;
mod driver;
mod formats;
mod functions;
mod hooks;
mod log;
mod memory;
mod names;
mod plain_draws;
mod programs;
mod recorder;
mod sources;
mod thunks;
mod timer;
mod wine;
mod writer;

pub use attach::{KeepDlerror, attach};
