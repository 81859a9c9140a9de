//! Wine's Direct3D library draws a few dozen tests to learn what the driver can do, even for a program
//! that goes on to use Vulkan. They are not the program's work.

use warpglass_runtime::interpose::mappings;

/// The library asks for a window of this many pixels each way, which is then widened for its buttons.
const WINDOW_SIDE: u32 = 10;

/// Whether a context that this thread has made current on a window of `size` is for those tests. The
/// library does a program's own work on a thread of its own.
pub fn is_driver_test([_, height]: [u32; 2]) -> bool {
    let is_library = |name: &std::ffi::OsStr| name == "wined3d.dll" || name == "wined3d.dll.so";
    height <= WINDOW_SIDE
        && mappings().iter().any(|it| it.path.file_name().is_some_and(is_library))
        && std::fs::read("/proc/thread-self/comm").is_ok_and(|name| name != b"wined3d_cs\n")
}
