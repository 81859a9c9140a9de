//! Where timestamps are written, and the two ways by which they reach the host.
//!
//! *Host reads* add no work for the GPU: the host resets the slots at submission and reads them as
//! they become available. *Copies* work everywhere else: command buffers of ours, put into the
//! program's batch, reset the slots before an execution and copy them to mapped memory after it.

mod cells;
mod copies;
mod memory;
mod pool;
mod records;
mod slots;

pub use cells::{Cell, Cells};
pub use copies::{Copier, Transfer, barrier, hold_reset, record_copy, record_reset};
pub use memory::Allocation;
pub use records::{
    BLOCK_RECORDS, RECORD_BLOCK_BYTES, RecordBlock, Records, record_saving, record_zeroing,
};
pub use slots::{Block, Slots};

use std::sync::Arc;

/// Slots are handed out in blocks of this many, which is also the most views that a pass can have.
pub const BLOCK_SLOTS: u32 = 32;

/// A timestamp and whether it is available, as Vulkan reports them.
pub type QueryResult = [u64; 2];
pub type BlockResults = [QueryResult; BLOCK_SLOTS as usize];

pub const BLOCK_BYTES: u64 = size_of::<BlockResults>() as u64;

/// The size of each buffer of ours, and how many there may be of each kind.
const BUFFER_BYTES: u64 = 512 << 10;
const MAX_BUFFERS: usize = 512;

const RESULT_BYTES: u64 = size_of::<QueryResult>() as u64;
const RESULT_FLAGS: ash::vk::QueryResultFlags = ash::vk::QueryResultFlags::from_raw(
    ash::vk::QueryResultFlags::TYPE_64.as_raw()
        | ash::vk::QueryResultFlags::WITH_AVAILABILITY.as_raw(),
);

/// Where a block's worth of a recording's timestamps is once it has run.
#[derive(Clone)]
pub struct SlotRange {
    pub place: Place,
    /// How many slots are used, from the first.
    pub used: u32,
    /// Whether some of them belong to the further views of a multiview pass.
    pub has_views: bool,
}

#[derive(Clone)]
pub enum Place {
    Queries(Arc<Block>),
    /// Already copied there, because a secondary command buffer may use its queries again.
    Stashed(Cell),
}

impl SlotRange {
    pub fn block(&self) -> Option<&Block> {
        match &self.place {
            Place::Queries(block) => Some(block),
            Place::Stashed(_) => None,
        }
    }
}
