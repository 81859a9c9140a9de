//! Device ticks and host nanoseconds, which must never be mixed.

use serde::{Deserialize, Serialize};

/// A reading of a device's clock, extended to 64 bits so that it never wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticks(pub u64);

/// Nanoseconds on the recording host's `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostNs(pub u64);

impl HostNs {
    /// The present moment.
    #[cfg(unix)]
    #[inline]
    pub fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid out-pointer, and this clock always exists.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        Self(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    /// The present moment, counted from this function's first call.
    #[cfg(not(unix))]
    pub fn now() -> Self {
        static ORIGIN: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
        Self(ORIGIN.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64)
    }

    /// Nanoseconds from `earlier` to this moment, or zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A stretch of time on one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval<T> {
    /// When it began.
    pub start: T,
    /// When it ended; never before `start`.
    pub end: T,
}

impl<T> Interval<T> {
    /// The interval from `start` to `end`.
    #[inline]
    pub const fn new(start: T, end: T) -> Self {
        Self { start, end }
    }
}

impl Interval<HostNs> {
    /// Its length.
    #[inline]
    pub fn duration_ns(self) -> u64 {
        self.end.since(self.start)
    }
}
