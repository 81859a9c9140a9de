//! Making and releasing memory.

use super::{Outcome, hooks};
use crate::ffi::{self, Info, Object, Table};
use crate::recorder::Recorder;
use crate::route::beneath;
use std::ffi::c_void;
use warpglass_recorder::Allocations;
use warpglass_runtime::guard;
use warpglass_trace::{Heap, MemoryKind};

type Pointer = *mut c_void;

hooks! { table, next;
    14 create_buffer(context: Object, flags: u64, size: usize, host: Pointer, error: Pointer)
        -> Object, on context, {
        buffer(table, next(context, flags, size, host, error), size, error)
    }
    146 create_buffer_with_properties(context: Object, properties: Pointer, flags: u64, size: usize,
        host: Pointer, error: Pointer) -> Object, on context, {
        buffer(table, next(context, properties, flags, size, host, error), size, error)
    }
    15 create_image_2d(context: Object, flags: u64, format: Pointer, width: usize, height: usize,
        row: usize, host: Pointer, error: Pointer) -> Object, on context, {
        made(table, MemoryKind::Image, next(context, flags, format, width, height, row, host, error))
    }
    16 create_image_3d(context: Object, flags: u64, format: Pointer, width: usize, height: usize,
        depth: usize, row: usize, slice: usize, host: Pointer, error: Pointer) -> Object,
    on context, {
        made(table, MemoryKind::Image, next(context, flags, format, width, height, depth, row, slice, host, error))
    }
    96 create_image(context: Object, flags: u64, format: Pointer, shape: Pointer, host: Pointer,
        error: Pointer) -> Object, on context, {
        made(table, MemoryKind::Image, next(context, flags, format, shape, host, error))
    }
    147 create_image_with_properties(context: Object, properties: Pointer, flags: u64,
        format: Pointer, shape: Pointer, host: Pointer, error: Pointer) -> Object, on context, {
        made(table, MemoryKind::Image, next(context, properties, flags, format, shape, host, error))
    }
    17 retain(object: Object) -> i32, on object, {
        with_memory(|memory| memory.retain(object.0 as u64));
        next(object)
    }
    // Ours comes first, since another thread may be given the same handle right afterwards.
    18 release(object: Object) -> i32, on object, {
        freed(object.0);
        next(object)
    }
    126 allocate_shared(context: Object, flags: u64, size: usize, alignment: u32) -> Pointer,
    on context, {
        allocated(next(context, flags, size, alignment), size)
    }
    127 free_shared(context: Object, address: Pointer) -> (), on context, {
        freed(address.addr());
        next(context, address)
    }
    128 enqueue_free_shared(queue: Object, count: u32, addresses: *const usize, free: Pointer,
        data: Pointer, waits: u32, wait_list: Pointer, event: Pointer) -> i32, on queue, {
        // A function of the program's own frees them through the hook above, or keeps them.
        if free.is_null() && !addresses.is_null() {
            std::slice::from_raw_parts(addresses, count as usize).iter().copied().for_each(freed);
        }
        next(queue, count, addresses, free, data, waits, wait_list, event)
    }
}

fn with_memory(change: impl FnOnce(&Allocations)) {
    guard(|| Recorder::get().map(|recorder| change(&recorder.memory)));
}

/// Counts shared memory that the driver has just allocated, if it has.
pub(super) fn allocated(address: Pointer, size: usize) -> Pointer {
    if address.succeeded() {
        with_memory(|memory| memory.add(address.addr() as u64, size as u64));
    }
    address
}

/// Takes a reference from an object or address, before the driver does.
pub(super) fn freed(object: usize) {
    with_memory(|memory| memory.release(object as u64));
}

/// Counts an object that the driver has just made, unless it is a view of another.
unsafe fn made(table: &Table, kind: MemoryKind, object: Object) -> Object {
    // SAFETY: an object that is not null is alive.
    unsafe {
        if object.succeeded()
            && table.get(Info::Memory, object, ffi::MEMORY_PARENT) == Some(Object::NULL)
            && let Some(bytes) = table.get::<usize>(Info::Memory, object, ffi::MEMORY_SIZE)
        {
            with_memory(|memory| memory.add_as(object.0 as u64, bytes as u64, kind, Heap::Device));
        }
    }
    object
}

/// As [`made`], for a buffer of `size` bytes, which may have found no room.
unsafe fn buffer(table: &Table, object: Object, size: usize, error: Pointer) -> Object {
    // SAFETY: the driver has just filled the program's place for the error, if it gave one.
    unsafe {
        if !object.succeeded() && error.cast::<i32>().as_ref() == Some(&ffi::ALLOCATION_FAILURE) {
            with_memory(|memory| memory.fail(size as u64));
        }
        made(table, MemoryKind::Buffer, object)
    }
}
