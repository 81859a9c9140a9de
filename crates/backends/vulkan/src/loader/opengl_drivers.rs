//! OpenGL drivers that are built on Vulkan. Their work is recorded once, as the OpenGL that it was.

use ash::vk;

/// Whether the instance belongs to such a driver, in a process whose OpenGL is being recorded.
///
/// # Safety
/// `application` is valid.
#[cfg(target_os = "linux")]
pub unsafe fn is_recorded_as_opengl(application: &vk::ApplicationInfo<'_>) -> bool {
    use std::ffi::c_int;
    use warpglass_runtime::library::{Library, bytes};
    const ENGINES: [&[u8]; 2] = [b"mesa zink", b"ANGLE"];
    // SAFETY: the name is null or a C string, and the function is that of our preloaded library.
    unsafe {
        let attach =
            || Library::global().function::<extern "C" fn() -> c_int>("warpglass_attach_opengl");
        ENGINES.contains(&bytes(application.p_engine_name))
            && attach().is_some_and(|attach| attach() != 0)
    }
}

#[cfg(not(target_os = "linux"))]
pub unsafe fn is_recorded_as_opengl(_: &vk::ApplicationInfo<'_>) -> bool {
    false
}
