//! What every warpglass back end shares inside a recorded program.
//!
//! A back end asks for the process's [`Session`], defines its devices in the session's stream, and
//! registers a [`Collector`], which the session polls on its own thread and finishes at exit. Code
//! that the program calls runs under [`guard`]. The rules of a guest hold throughout: no signal
//! handler that the program can see, nothing on stdout, and no panic that reaches the program.

mod collector;
mod exit_hooks;
mod guard;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub mod interpose;
pub mod library;
mod per_process;
mod platform;
mod process;
mod session;
pub mod settings;
pub mod standby;
pub mod stderr;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod termination;
mod thread;

pub use collector::{Collector, POLL_INTERVAL};
pub use exit_hooks::Departure;
pub use guard::{guard, has_faulted, lock};
pub use per_process::{Generation, PerProcess};
pub use platform::at_exit;
pub use process::this_process;
pub use session::{Session, before_departure, create_private_folder};
pub use settings::{Detail, Settings};
pub use stderr::warn;
#[cfg(unix)]
pub use thread::with_signals_blocked;
pub use thread::{spawn_quiet_thread, thread_id};
