//! The program's allocations, which end with their context.

use crate::ffi::{Handle, Status};
use rustc_hash::FxHashMap;
use warpglass_recorder::{Allocations, stacks};
use warpglass_runtime::Session;
use warpglass_trace::{Heap, MemoryKind};

const OUT_OF_DEVICE_MEMORY: u32 = 0x7000_0003;

/// A call that allocates.
pub struct Request {
    pub context: Handle,
    pub bytes: usize,
    pub heap: Heap,
    /// The program's place for the address.
    pub address: usize,
}

pub struct Memory {
    session: &'static Session,
    contexts: FxHashMap<Handle, Allocations>,
}

impl Memory {
    pub fn new(session: &'static Session) -> Self {
        stacks::prepare(session);
        Self { session, contexts: FxHashMap::default() }
    }

    /// # Safety
    /// The call that made `request` has just returned `status`.
    pub unsafe fn allocated(
        &mut self,
        Request { context, bytes, heap, address }: Request,
        status: Status,
    ) {
        let all = self.contexts.entry(context).or_insert_with(|| Allocations::new(self.session));
        if status.is_ok() {
            // SAFETY: a call that succeeds has filled the place.
            all.add_as(unsafe { *(address as *const u64) }, bytes as u64, MemoryKind::Memory, heap);
        } else if status.0 == OUT_OF_DEVICE_MEMORY {
            all.fail(bytes as u64);
        }
    }

    pub fn free(&self, context: Handle, address: usize) {
        self.contexts.get(&context).inspect(|all| all.release(address as u64));
    }

    pub fn remove_context(&mut self, context: Handle) {
        self.contexts.remove(&context);
    }
}
