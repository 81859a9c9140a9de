//! CUPTI's interfaces for hardware counters, which came with CUDA 12.6 Update 2.

/// Calls the function that takes these parameters, with the others zero, and gives them back.
macro_rules! call {
    ($perf:expr, $name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $perf.call(super::abi::$name { $($field $(: $value)?,)* ..Default::default() })
    };
}

pub mod abi;
mod chip;
mod library;
mod ranges;
mod samples;

pub use chip::{Chip, Config};
pub use library::{HELPERS, Perf};
pub use ranges::{Mode, RangeProfiler};
pub use samples::Sampler;
