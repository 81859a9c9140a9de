//! Who holds the device's memory: at its peak, at exit, when an allocation fails, and from step to step.

mod growth;
mod history;
mod model;
mod owners;

pub(crate) use growth::growth;
pub use model::{AllocationFailure, Memory, MemoryOwner};
pub(crate) use owners::Owners;
