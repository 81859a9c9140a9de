//! What the Vulkan loader looks for.

use std::ffi::c_void;

/// # Safety
/// `interface` points to the loader's `VkNegotiateLayerInterface`.
#[unsafe(no_mangle)]
unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(interface: *mut c_void) -> i32 {
    // SAFETY: as the caller promises.
    unsafe { warpglass_vulkan::negotiate(interface) }
}
