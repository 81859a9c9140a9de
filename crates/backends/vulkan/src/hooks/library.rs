//! Two functions that only this layer has. With them the zones library labels commands in a program
//! that has not enabled `VK_EXT_debug_utils`. They take the arguments of that extension's labels.

use super::DEVICES;
use crate::text;
use ash::vk::{self, CommandBuffer};
use std::ffi::CStr;

/// The name of the function that opens a label.
pub const BEGIN_LABEL: &CStr = c"vkCmdBeginLabelWARPGLASS";

/// The name of the function that closes it.
pub const END_LABEL: &CStr = c"vkCmdEndLabelWARPGLASS";

pub unsafe extern "system" fn begin_label(
    buffer: CommandBuffer,
    label: &vk::DebugUtilsLabelEXT<'_>,
) {
    // SAFETY: the library passes a command buffer that it may record to, and a terminated name.
    unsafe {
        if let Some(device) = DEVICES.get(buffer) {
            record!(device, buffer, |recorder| recorder.open_label(&text(label.p_label_name)));
        }
    }
}

pub unsafe extern "system" fn end_label(buffer: CommandBuffer) {
    // SAFETY: the library passes a command buffer that it may record to.
    unsafe {
        if let Some(device) = DEVICES.get(buffer) {
            record!(device, buffer, |recorder| recorder.close_label());
        }
    }
}
