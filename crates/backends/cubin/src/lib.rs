//! Reads a cubin, the machine code that the CUDA driver loads, for Turing and later GPUs.
//!
//! A [`Cubin`] gives each [`Kernel`]'s listing, with the line of the user's source for each
//! instruction. It also says which instruction a stalled one was waiting for. It needs no driver.

#![forbid(unsafe_code)]

mod elf;
mod kernel;
mod line_table;
mod opcodes;
mod sass;
mod source;
mod waits;

pub use elf::{Cubin, Location};
pub use kernel::Kernel;

/// Why a cubin cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its headers or sections do not fit.
    #[error("its cubin is cut short or malformed")]
    Malformed,
    /// Its instructions have another form.
    #[error("its cubin is for a GPU older than Turing")]
    TooOld,
    /// No function has the name.
    #[error("its cubin does not hold it")]
    NoSuchFunction,
    /// Its listing would not fit in a trace.
    #[error("it has over 100,000 instructions")]
    TooLong,
}
