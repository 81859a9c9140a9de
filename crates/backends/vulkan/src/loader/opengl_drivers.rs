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
    // SAFETY: the name is null or a C string, and the function is that of our preloaded library.
    unsafe {
        let attach =
            || Library::global().function::<extern "C" fn() -> c_int>("warpglass_attach_opengl");
        let engine = bytes(application.p_engine_name);
        (engine == b"mesa zink" || (engine == b"ANGLE" && is_angle_a_library()))
            && attach().is_some_and(|attach| attach() != 0)
    }
}

/// Calls to an ANGLE that is linked into the program cannot be seen, whatever other OpenGL is loaded.
#[cfg(target_os = "linux")]
fn is_angle_a_library() -> bool {
    use warpglass_runtime::{interpose::mappings, library::Library};
    let is_gles = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"libGLESv2");
    let named = mappings().into_iter().filter(|it| it.path.file_name().is_some_and(is_gles));
    named.filter_map(|it| Library::loaded(&it.path)).any(|library| {
        // SAFETY: the function, which only ANGLE has, is not called.
        unsafe { library.function::<extern "C" fn()>("EGL_GetProcAddress") }.is_some()
    })
}

#[cfg(not(target_os = "linux"))]
pub unsafe fn is_recorded_as_opengl(_: &vk::ApplicationInfo<'_>) -> bool {
    false
}
