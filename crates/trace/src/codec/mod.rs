//! Records: a tag byte, the payload's length as a varint, and the payload.
//!
//! A reader skips tags that it does not know and bytes after the fields that it knows, so later
//! releases may add both. Fields are varints; times are differences from the record before.

mod decode;
mod encode;
mod varint;

pub use decode::{Decoder, Record};
pub use encode::Encoder;
pub use varint::{Cursor, Malformed};

mod tag {
    pub const DEFINITION: u8 = 1;
    pub const ZONES: u8 = 2;
    pub const SPAN: u8 = 3;
    pub const HOST: u8 = 4;
    pub const FRAME: u8 = 5;
    pub const SAMPLE: u8 = 6;
    pub const IN_FLIGHT: u8 = 7;
}

/// Which optional fields a span has. They follow in this order.
mod span_has {
    pub const QUEUE: u64 = 1 << 0;
    pub const SUBMISSION: u64 = 1 << 1;
    pub const FRAME: u64 = 1 << 2;
    pub const MISSING: u64 = 1 << 3;
    pub const COUNT: u64 = 1 << 4;
    pub const MARKS: u64 = 1 << 5;
    pub const MEMBERS: u64 = 1 << 6;
    pub const COUNTERS: u64 = 1 << 7;
    pub const HANDED_OVER: u64 = 1 << 8;
    pub const GRAPH_NODE: u64 = 1 << 9;
    pub const CHANCE: u64 = 1 << 10;
}

/// Which fields a launch has. They follow in this order.
mod launch_has {
    pub const GRID: u8 = 1 << 0;
    pub const BLOCK: u8 = 1 << 1;
    pub const SHARED: u8 = 1 << 2;
    pub const WORK: u8 = 1 << 3;
    /// No field: the work is the grid times the block.
    pub const WORK_IS_THREADS: u8 = 1 << 4;
}

/// The values that records are stored relative to. All are zero at the start of a chunk.
#[derive(Clone, Copy, Debug, Default)]
struct Previous {
    queue: u32,
    /// One more than the number, or zero for none; so are the next two.
    submission: u64,
    frame: u64,
    host_submission: u64,
    ticks: u64,
    host_ns: u64,
    /// None for 1.
    chance: Option<f32>,
}

#[inline]
fn threads(grid: Option<[u32; 3]>, block: Option<[u32; 3]>) -> Option<u64> {
    grid?.into_iter().chain(block?).try_fold(1u64, |product, size| product.checked_mul(size.into()))
}
