//! Appending to a stream, so that whatever was committed outlives the process.

mod events;
mod file;
mod lane;
#[cfg(target_os = "linux")]
#[cfg_attr(test, path = "model.rs")]
mod mapped;
mod region;
mod stream;

pub use events::EventWriter;
pub use file::private_file;
pub use stream::{MAX_NOTES, Stream};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere must not stop the stream from being closed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
