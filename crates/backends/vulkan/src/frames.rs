//! Swapchains, in the terms of the process's [`Frames`](warpglass_recorder::frames::Frames).

use ash::vk::{self, Handle};
use warpglass_recorder::frames::SwapchainKey;

pub use warpglass_recorder::frames::{Frames, Presented};

/// A swapchain's handle is unique only within its device.
pub fn key(device: vk::Device, swapchain: vk::SwapchainKHR) -> SwapchainKey {
    (device.as_raw(), swapchain.as_raw())
}

pub fn mode_name(mode: vk::PresentModeKHR) -> &'static str {
    /// `VK_PRESENT_MODE_FIFO_LATEST_READY_KHR`, which is newer than our bindings.
    const FIFO_LATEST_READY: vk::PresentModeKHR = vk::PresentModeKHR::from_raw(1_000_361_000);
    match mode {
        vk::PresentModeKHR::IMMEDIATE => "immediate",
        vk::PresentModeKHR::MAILBOX => "mailbox",
        vk::PresentModeKHR::FIFO => "fifo",
        vk::PresentModeKHR::FIFO_RELAXED => "fifo-relaxed",
        FIFO_LATEST_READY => "fifo-latest-ready",
        vk::PresentModeKHR::SHARED_DEMAND_REFRESH => "shared-demand-refresh",
        vk::PresentModeKHR::SHARED_CONTINUOUS_REFRESH => "shared-continuous-refresh",
        _ => "other",
    }
}
