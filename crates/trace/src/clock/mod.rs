//! Placing a device's clock on the host's.
//!
//! Every observation is a [`ClockSample`](crate::ClockSample): a tick value, and bounds on the host
//! time at which the clock showed it. A calibration gives tight bounds. Without one, work cannot
//! start before it was submitted or end after it was seen, which gives loose ones. [`LiveClock`]
//! serves the recorder, and [`ClockFit`] the reader.

mod fit;
mod live;

pub use fit::ClockFit;
pub use live::LiveClock;

/// How far a clock's rate is taken to be from its nominal one, unless samples show more.
const ASSUMED_DRIFT: f64 = 500e-6;
