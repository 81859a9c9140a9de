//! Call stacks with names and lines, and the user's own place in each.

mod libraries;
mod model;
pub(crate) mod samples;
mod symbols;
mod table;

pub use model::{CallStack, CallerSums, Place, StackEntry};
pub use symbols::missing_symbols;
pub(crate) use table::{PlaceId, StackTable};
