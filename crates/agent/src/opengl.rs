//! What the preloaded library calls, once a program uses OpenGL.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// # Safety
/// `paths` points to `count` C strings, each of which names a loaded OpenGL library.
#[unsafe(no_mangle)]
#[allow(unused_variables, reason = "other processors have no such back end")]
unsafe extern "C" fn warpglass_opengl_attach(
    paths: *const *const c_char,
    count: c_uint,
    keep_dlerror: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void),
) -> c_int {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: as the caller promises.
    return unsafe {
        warpglass_opengl::attach(std::slice::from_raw_parts(paths, count as usize), keep_dlerror)
    }
    .into();
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    0
}
