//! Standing by: recording only in the windows of time that `warpglass attach` asks for.
//!
//! `attach` posts a `Request`. The collector thread of each process that it covers then gives the
//! stream a file in the trace's folder and opens the window. When the request is over, that thread
//! closes the window, waits for the work that was launched in it, and closes the file.
//!
//! A back end needs to do three things:
//!
//! 1. It asks [`Settings::in_window`](crate::Settings::in_window) before it times a launch, and adds
//!    nothing to what is recorded while [`Settings::is_standing_by`](crate::Settings::is_standing_by).
//! 2. It writes no work whose launch [`Settings::stood_by_at`](crate::Settings::stood_by_at), since
//!    that belongs to no window or to an earlier one.
//! 3. It implements [`Collector::has_pending`](crate::Collector::has_pending).
//!
//! Definitions need no care: the stream keeps them, and repeats them in each file.

#[cfg(target_os = "linux")]
mod listener;
#[cfg(target_os = "linux")]
mod request;

#[cfg(target_os = "linux")]
pub(crate) use listener::Listener;
#[cfg(target_os = "linux")]
pub use request::{Posted, Request};

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use warpglass_trace::{Api, HostNs};

/// The name of the collector thread in a process that stands by, by which `attach` knows it.
pub const THREAD: &str = "warpglass-stdby";

/// Whether the back end of `api` can stand by.
pub fn serves(api: Api) -> bool {
    cfg!(target_os = "linux") && !matches!(api, Api::Cuda | Api::Metal)
}

/// The latest stretch of time in which launches are recorded. It starts out empty.
#[derive(Debug, Default)]
pub(crate) struct Window {
    from: AtomicU64,
    until: AtomicU64,
    is_open: AtomicBool,
    /// Whether it opened before the process's first launch.
    is_from_start: AtomicBool,
}

impl Window {
    #[inline]
    pub fn contains(&self, time: HostNs) -> bool {
        // The end is read first and written last, so a new end never meets an old start.
        time.0 < self.until.load(Ordering::Acquire) && time.0 >= self.from.load(Ordering::Relaxed)
    }

    /// Whether it contains the present. This reads no clock while the process stands by.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed) && self.contains(HostNs::now())
    }

    pub fn holds_all_since(&self, time: HostNs) -> bool {
        self.is_open() && (self.contains(time) || self.is_from_start.load(Ordering::Relaxed))
    }
}

#[cfg(target_os = "linux")]
impl Window {
    fn open(&self, duration_ns: u64, is_from_start: bool) {
        self.is_from_start.store(is_from_start, Ordering::Relaxed);
        let now = HostNs::now().0;
        self.is_open.store(true, Ordering::Relaxed);
        self.from.store(now, Ordering::Relaxed);
        self.until.store(now.saturating_add(duration_ns), Ordering::Release);
    }

    fn close(&self) {
        self.until.fetch_min(HostNs::now().0, Ordering::AcqRel);
        self.is_open.store(false, Ordering::Relaxed);
    }
}
