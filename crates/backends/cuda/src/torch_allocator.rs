//! Seeing each tensor that PyTorch's caching allocator hands out.
//!
//! The allocator tells `libc10` of every one, whether or not its own profiler runs. Those calls are
//! redirected here, and then passed on.

use crate::memory::Memory;
use crate::tracer::Tracer;
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};
use warpglass_runtime::guard;
use warpglass_runtime::interpose::{Redirect, redirect};
use warpglass_runtime::library::Library;

/// A `c10::Device`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Device {
    kind: i8,
    index: i8,
}

const CUDA: i8 = 1;

static ON_CHANGE: AtomicUsize = AtomicUsize::new(0);
static ON_FAILURE: AtomicUsize = AtomicUsize::new(0);

/// Starts to follow the allocator, if the program has loaded it.
pub fn follow() {
    let redirects = [
        (
            "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
            on_change as *const (),
            &ON_CHANGE,
        ),
        (
            "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
            on_failure as *const (),
            &ON_FAILURE,
        ),
    ];
    let redirects = redirects.map(|(name, ours, original)| Redirect {
        name,
        replacement: ours as usize,
        original,
    });
    // SAFETY: the mangled names fix the arguments, and each of ours passes its call on.
    Library::loaded("libc10.so").map(|library| unsafe { redirect(&library, redirects) });
}

fn with_memory(device: Device, work: impl FnOnce(&Memory)) {
    guard(|| Tracer::get().filter(|_| device.kind == CUDA).map(|tracer| work(&tracer.memory)));
}

/// A negative size is a release.
unsafe extern "C-unwind" fn on_change(
    address: u64,
    bytes: i64,
    used: usize,
    reserved: usize,
    device: Device,
) {
    with_memory(device, |memory| match u64::try_from(bytes) {
        Ok(bytes) => memory.on_tensor(address, bytes, device.index as u64),
        Err(_) => memory.on_tensor_freed(address),
    });
    type Original = unsafe extern "C-unwind" fn(u64, i64, usize, usize, Device);
    // SAFETY: the address was stored before anything led here, and these are the caller's arguments.
    unsafe {
        transmute::<usize, Original>(ON_CHANGE.load(Acquire))(
            address, bytes, used, reserved, device,
        )
    }
}

unsafe extern "C-unwind" fn on_failure(bytes: i64, used: usize, reserved: usize, device: Device) {
    with_memory(device, |memory| memory.on_tensor_refused(bytes.unsigned_abs()));
    type Original = unsafe extern "C-unwind" fn(i64, usize, usize, Device);
    // SAFETY: the address was stored before anything led here, and these are the caller's arguments.
    unsafe { transmute::<usize, Original>(ON_FAILURE.load(Acquire))(bytes, used, reserved, device) }
}
