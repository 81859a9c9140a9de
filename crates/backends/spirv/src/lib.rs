//! Reads SPIR-V, and rewrites compute shaders to time themselves, so that no timestamp has to
//! separate them.
//!
//! [`Reflection`] reads what a module says of itself, from which pipelines get their names.
//!
//! [`rewrite`] wraps an entry point in a function that reads the device's clock before and after it.
//! The shader finds, in a push constant, the address of a zeroed *record*, and keeps there the first
//! start and the last end among its workgroups. [`read`] decodes a record, and [`Fit`] turns its
//! values, whose unit and origin Vulkan leaves open, into timestamp ticks.
//!
//! [`lines`] rewrites a compute or fragment shader to count its blocks and clock its loops.
//!
//! The device needs Vulkan 1.1, basic subgroup operations, `shaderDeviceClock`, `shaderInt64`,
//! `shaderBufferInt64Atomics` and `bufferDeviceAddress`.
//!
//! rspirv builds the new code. It does not parse the program's, because its parser rejects whatever
//! is newer than its grammar: the few instructions that matter are picked out, and the rest is copied.

#![forbid(unsafe_code)]

mod entry_point;
mod fit;
mod instruction;
mod layout;
pub mod lines;
mod module;
mod reflection;
mod splice;
mod wrapper;

pub use fit::{Fit, Mapping, Unfit, Window};
pub use reflection::{Reflection, stable_hash};

/// The size of a dispatch's record: the start with its bits inverted, then the end. Both only grow,
/// so zero is the neutral value.
pub const RECORD_BYTES: usize = 16;

/// An H200 holds 8,448 subgroups and does 1.3 atomic operations a nanosecond on one address, so
/// subgroups that end more often than this would queue for the record.
const BRIEF_NS: f32 = 8000.0;

/// This many workgroups at the end of a grid always write their end times.
const LAST_WORKGROUPS: u32 = 64;

/// How to rewrite a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Where the record's 8-byte address is among the push constants: a multiple of 8, past all of
    /// the program's. At address 0, nothing is written.
    pub push_offset: u32,
    /// Thins the writes of wide grids, on a device that starts workgroups in order. Only the first
    /// workgroup writes the start. The end is written by the last 64, and by any subgroup that
    /// ran at least this long on the shader's clock, so it is early by less than this.
    ///
    /// With 0, every subgroup writes both. That suits any order, and grids that do not begin at 0.
    pub brief_ticks: u32,
}

impl Options {
    /// See the fields.
    pub fn new(push_offset: u32, brief_ticks: u32) -> Self {
        Self { push_offset, brief_ticks }
    }
}

/// The [`Options::brief_ticks`] for a GPU whose shader clock ticks about as its timestamps do.
pub fn brief_ticks(period_ns: f32) -> u32 {
    ((BRIEF_NS / period_ns.max(1.0)) as u32).max(1)
}

/// Why a shader was left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has its message")]
pub enum Refusal {
    #[error("its SPIR-V is malformed")]
    Malformed,
    #[error("its SPIR-V is newer than version 1.6")]
    Version,
    #[error("its SPIR-V has no entry point of that name and stage")]
    NoEntryPoint,
    #[error("its push constants leave no room for 8 more bytes")]
    NoRoom,
    #[error("its SPIR-V has {0}")]
    Unsupported(&'static str),
    #[error("measuring it would switch off early depth tests, because {0}")]
    EarlyTests(&'static str),
}

/// Returns the module with `entry_point` timing itself. It is at least SPIR-V 1.3, and is meant for
/// that entry point alone.
pub fn rewrite(words: &[u32], entry_point: &str, options: Options) -> Result<Vec<u32>, Refusal> {
    let module = module::Module::parse(words)?;
    let entry = entry_point::EntryPoint::of(&module, entry_point)?;
    let taken = match &entry.block {
        Some(block) => layout::size(&module, block.structure)
            .ok_or(Refusal::Unsupported("push constants of no fixed size"))?,
        None => 0,
    };
    if taken > u64::from(options.push_offset) || !options.push_offset.is_multiple_of(8) {
        return Err(Refusal::NoRoom);
    }
    let additions = wrapper::build(&module, &entry, options).map_err(|_| Refusal::Malformed)?;
    splice::join(&module, &entry, &additions)
}

/// A record's start and end on the shader's clock, or `None` if no workgroup ran.
pub fn read(record: &[u64]) -> Option<(u64, u64)> {
    match *record {
        [start, end, ..] if start != 0 && end != 0 => Some((!start, end)),
        _ => None,
    }
}
