//! Programs that stand by: starting one, and `warpglass attach`.

mod attach;
mod start;
mod target;

pub use attach::Attach;
pub use start::{check_options, run, warn_of_unused_output};
