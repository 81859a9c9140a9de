//! The functions that a device may lack. Ash would stand in for those with one that panics.

use super::Setup;
use ash::vk;
use std::ffi::{CStr, c_char};

/// The functions that open and close a label.
pub(super) type Labels = (vk::PFN_vkCmdBeginDebugUtilsLabelEXT, vk::PFN_vkCmdEndDebugUtilsLabelEXT);

pub(super) struct Optional {
    pub reset: Option<vk::PFN_vkResetQueryPool>,
    pub calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    pub labels: Option<Labels>,
    /// Labels that only the layer of `warpglass record` sees, if it is there.
    pub layer_labels: Option<Labels>,
}

impl Optional {
    /// # Safety
    /// The handles of `setup` are valid.
    pub unsafe fn load(setup: &Setup<'_>) -> Self {
        // SAFETY: each type is that of the functions named beside it.
        unsafe {
            let reset = find(setup, &[c"vkResetQueryPool", c"vkResetQueryPoolEXT"]);
            let labels = find(setup, &[c"vkCmdBeginDebugUtilsLabelEXT"])
                .zip(find(setup, &[c"vkCmdEndDebugUtilsLabelEXT"]));
            let layer_labels = find(setup, &[warpglass_vulkan::BEGIN_LABEL])
                .zip(find(setup, &[warpglass_vulkan::END_LABEL]));
            let calibrations = [c"vkGetCalibratedTimestampsKHR", c"vkGetCalibratedTimestampsEXT"];
            Self {
                reset: reset.filter(|_| setup.host_query_reset),
                // A device gives no function of an extension that it has not enabled.
                calibrate: find(setup, &calibrations),
                labels: labels.filter(|_| setup.debug_utils).or(layer_labels),
                layer_labels,
            }
        }
    }
}

/// # Safety
/// The handles of `setup` are valid, and `F` is the type of the functions in `names`.
unsafe fn find<F>(setup: &Setup<'_>, names: &[&CStr]) -> Option<F> {
    // SAFETY: the caller's promise.
    names.iter().find_map(|name| unsafe {
        let function = setup.instance.get_device_proc_addr(setup.device.handle(), name.as_ptr())?;
        Some(std::mem::transmute_copy(&function))
    })
}

/// Gives `use_name` a terminated copy of `name`, made on the stack unless it is long.
pub(super) fn with_c_name(name: &str, use_name: impl FnOnce(*const c_char)) {
    let mut short = [0u8; 128];
    if name.len() < short.len() {
        short[..name.len()].copy_from_slice(name.as_bytes());
        use_name(short.as_ptr().cast());
    } else {
        use_name([name, "\0"].concat().as_ptr().cast());
    }
}
