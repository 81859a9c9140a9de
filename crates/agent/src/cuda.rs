//! What the CUDA driver and NVTX look for.

use std::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    warpglass_cuda::initialize();
    // Whatever became of the recording, the driver is to carry on.
    1
}

/// # Safety
/// Only NVTX calls this.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const c_void,
) -> c_int {
    // SAFETY: the function is NVTX's.
    unsafe { warpglass_cuda::initialize_nvtx(export_table) }.into()
}

/// # Safety
/// Only NVTX calls this.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: *const c_void) -> c_int {
    // SAFETY: the description is NVTX's.
    unsafe { warpglass_cuda::initialize_nvtx_extension(extension) }.into()
}
