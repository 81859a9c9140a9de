//! What OpenCL loaders look for. Each function is documented where it is defined.

use std::ffi::{c_char, c_void};
use warpglass_opencl::{driver, layer};

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: u32,
    capacity: usize,
    value: *mut c_void,
    size: *mut usize,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { layer::info(name, capacity, value, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    len: u32,
    target: *const usize,
    our_len: *mut u32,
    our_table: *mut *const usize,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { layer::init(len, target, our_len, our_table) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    len: u32,
    target: *const usize,
    our_len: *mut u32,
    our_table: *mut *const usize,
    _properties: *const u64,
) -> i32 {
    // SAFETY: the arguments are the loader's.
    unsafe { layer::init(len, target, our_len, our_table) }
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    layer::deinit()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the argument is the loader's, or the program's.
    unsafe { driver::extension_address(name) }
}
