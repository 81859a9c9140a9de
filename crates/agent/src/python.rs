//! What our Python package looks for.

use std::ffi::{c_char, c_void};
use warpglass_arrow::capsule;
use warpglass_recorder::ranges::python;

/// # Safety
/// `name` points to `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpglass_nvtx_start(name: *const u8, len: usize) -> u64 {
    // SAFETY: as the caller promises.
    python::open(unsafe { std::slice::from_raw_parts(name, len) })
}

#[unsafe(no_mangle)]
extern "C" fn warpglass_nvtx_end(id: u64) {
    python::close(id);
}

/// # Safety
/// As [`capsule::of_json_lines`].
#[unsafe(no_mangle)]
unsafe extern "C" fn warpglass_arrow_stream(
    path: *const c_char,
    columns: *const c_char,
    functions: &capsule::Python,
) -> *mut c_void {
    // SAFETY: as the caller promises.
    unsafe { capsule::of_json_lines(path, columns, *functions) }
}
