//! The memory that a process holds, over all its devices and APIs, and who holds it.

mod holdings;
mod writer;

pub use holdings::Object;

use crate::stacks;
use holdings::{Holdings, clipped, described};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use warpglass_runtime::{Generation, Session};
use warpglass_trace::{Heap, MemoryKind, Owner, StackId};
use writer::ProcessMemory;

/// The allocations of one device or context. They count towards the process's total until they are
/// released, or this is cleared or dropped.
///
/// Call it on the program's thread, inside the hook, since the caller's stack becomes the owner.
pub struct Allocations {
    process: &'static ProcessMemory,
    set: u32,
    generation: Generation,
}

impl Allocations {
    /// An empty set. The first of a process starts the writing of its memory.
    pub fn new(session: &'static Session) -> Self {
        static SETS: AtomicU32 = AtomicU32::new(0);
        stacks::prepare(session);
        let (set, generation) = (SETS.fetch_add(1, Relaxed), Generation::current());
        Self { process: ProcessMemory::get(session), set, generation }
    }

    /// Counts new device memory, which has one reference.
    pub fn add(&self, handle: u64, bytes: u64) {
        self.add_as(handle, bytes, MemoryKind::Memory, Heap::Device);
    }

    /// As [`Self::add`], for a buffer or an image that has memory of its own, or for the host's memory.
    pub fn add_as(&self, handle: u64, bytes: u64, kind: MemoryKind, heap: Heap) {
        self.add_named(handle, bytes, kind, heap, "");
    }

    /// As [`Self::add_as`], for an object that the program has named already.
    pub fn add_named(&self, handle: u64, bytes: u64, kind: MemoryKind, heap: Heap, name: &str) {
        let owner = Owner { name: clipped(name), ..described(kind, heap, stacks::here()) };
        self.process.change(|all| all.add((self.set, handle.into()), bytes, owner));
    }

    /// Notes a new resource that has no memory yet.
    pub fn create(&self, kind: MemoryKind, handle: u64) {
        let owner = described(kind, Heap::Device, stacks::here());
        self.process.change(|all| all.add((self.set, Object::Resource(kind, handle)), 0, owner));
    }

    /// Gives a resource the bytes at `offset` in an allocation.
    pub fn bind(&self, resource: Object, within: Object, offset: u64, bytes: u64) {
        self.process
            .change(|all| all.bind((self.set, resource), (self.set, within), offset, bytes));
    }

    /// Makes a resource inside a pool, in one step. `stack` is its owner.
    pub fn take_from_pool(
        &self,
        (kind, address): (MemoryKind, u64),
        pool: u64,
        bytes: u64,
        stack: Option<StackId>,
    ) {
        let key = (self.set, Object::Resource(kind, address));
        self.process.change(|all| {
            all.add(key, 0, described(kind, Heap::Device, stack));
            all.bind(key, (self.set, Object::Pool(pool)), address, bytes)
        });
    }

    /// Says that an allocation belongs to one of the program's allocators, whose spare bytes go by `name`.
    pub fn join_pool(&self, handle: u64, pool: u64, name: &str) {
        let pool = (self.set, Object::Pool(pool));
        self.process.change(|all| all.join_pool((self.set, handle.into()), pool, name));
    }

    /// Gives an object the program's name for it. An empty one removes the name.
    pub fn name(&self, object: impl Into<Object>, name: &str) {
        self.process.change(|all| all.rename((self.set, object.into()), name));
    }

    /// Records that there was no room for an allocation.
    pub fn fail(&self, bytes: u64) {
        self.process.fail(bytes, described(MemoryKind::Memory, Heap::Device, stacks::here()));
    }

    /// Counts a further reference, in an API that has them.
    pub fn retain(&self, handle: u64) {
        self.process.change(|all| all.retain((self.set, handle.into())));
    }

    /// Takes away a reference. Call this before the driver, which may reuse the handle at once.
    pub fn release(&self, object: impl Into<Object>) {
        self.process.change(|all| all.release((self.set, object.into())));
    }

    /// Releases everything, because the device or context is gone.
    pub fn clear(&self) {
        self.process.change(|all: &mut Holdings| all.clear(self.set));
    }
}

impl Drop for Allocations {
    fn drop(&mut self) {
        // In a forked child, a thread of the parent may hold the lock for good.
        if self.generation.is_current() {
            self.clear();
        }
    }
}
