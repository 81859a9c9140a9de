//! What a device can do, and the functions through which we call it.

use crate::calibrate;
use crate::lines::Abilities;
use crate::names::Identities;
use ash::vk;
use warpglass_recorder::clock::Reading;
use warpglass_trace::Missing;

/// Gives a command buffer of ours the loader's dispatch pointer.
pub type SetLoaderData = unsafe extern "system" fn(vk::Device, *mut std::ffi::c_void) -> vk::Result;

/// A device as the layers beneath ours present it.
pub struct Gpu {
    pub device: ash::Device,
    /// These panic unless the program has switched them on.
    pub shader_objects: ash::ext::shader_object::DeviceFn,
    pub set_loader_data: Option<SetLoaderData>,
    pub reset_on_host: Option<vk::PFN_vkResetQueryPool>,
    /// The function, and whether it offers `CLOCK_MONOTONIC`.
    pub calibration: Option<(vk::PFN_vkGetCalibratedTimestampsKHR, bool)>,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub period_ns: f64,
    pub families: Vec<Family>,
    /// Whether `vkGetQueryPoolResults` is known to return at once. Lavapipe's waits for the device.
    pub prefers_host_reads: bool,
    /// Whether a timestamp is taken only at the next barrier or timestamp, as by [`is_old_lavapipe`].
    pub defers_stamps: bool,
    /// lavapipe takes a timestamp in a pass as it works through the tiles of the draws that follow, so
    /// that it comes after most of them. A second timestamp ends that work before they join it.
    pub doubles_pass_stamps: bool,
    /// Whether later work is known to wait for a timestamp. RADV and ANV let it start at once.
    pub stamps_serialise: bool,
    /// The most that a timestamp inside a pass is taken to cost, where one is known to time the draws.
    pub pass_stamp_ns: Option<u64>,
    pub identities: Identities,
    /// At `--detail shader`: what that needs, or why it cannot be had.
    pub shader_clocks: Option<Result<Support, String>>,
    /// Likewise under `--lines`.
    pub lines: Option<Result<(Abilities, vk::PFN_vkGetBufferDeviceAddress), String>>,
}

/// What `--detail shader` needs to know of a device that supports it.
#[derive(Clone, Copy)]
pub struct Support {
    pub get_address: vk::PFN_vkGetBufferDeviceAddress,
    pub max_push_bytes: u32,
    /// Zero where workgroups start in no order, so that each must report.
    pub brief_ticks: u32,
}

/// Whether it is lavapipe from before Mesa 23.1.
pub fn is_old_lavapipe(properties: &vk::PhysicalDeviceProperties) -> bool {
    is_lavapipe(properties) && properties.api_version < vk::make_api_version(0, 1, 3, 246)
}

pub fn is_lavapipe(properties: &vk::PhysicalDeviceProperties) -> bool {
    properties.vendor_id == vk::VendorId::MESA.as_raw() as u32
}

/// A queue family.
#[derive(Clone, Copy, Debug, Default)]
pub struct Family {
    pub flags: vk::QueueFlags,
    /// Zero where timestamps cannot be used.
    pub valid_bits: u32,
    /// How many queues the program asked for.
    pub queues: u32,
}

impl Family {
    /// Whether its command buffers can reset queries and copy their results.
    pub fn can_copy_queries(self) -> bool {
        self.flags.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE)
    }

    pub fn role(self) -> &'static str {
        [
            (vk::QueueFlags::GRAPHICS, "graphics"),
            (vk::QueueFlags::COMPUTE, "compute"),
            (vk::QueueFlags::VIDEO_DECODE_KHR, "video decode"),
            (vk::QueueFlags::VIDEO_ENCODE_KHR, "video encode"),
            (vk::QueueFlags::OPTICAL_FLOW_NV, "optical flow"),
            (vk::QueueFlags::TRANSFER, "transfer"),
        ]
        .into_iter()
        .find(|&(flag, _)| self.flags.contains(flag))
        .map_or("queue", |(_, role)| role)
    }
}

impl Gpu {
    pub fn family(&self, index: u32) -> Family {
        self.families.get(index as usize).copied().unwrap_or_default()
    }

    /// Whether a command buffer of this family may hold timestamps. One for simultaneous use can be
    /// pending several times, so only the GPU itself can fetch each execution's results.
    pub fn allows_stamps(&self, family: Family, simultaneous: bool) -> Result<(), Missing> {
        if family.valid_bits == 0 {
            Err(Missing::Unsupported)
        } else if self.can_copy(family) {
            Ok(())
        } else if self.reset_on_host.is_none() {
            Err(Missing::Unsupported)
        } else if simultaneous {
            Err(Missing::Forbidden)
        } else {
            Ok(())
        }
    }

    /// Whether results come to the host directly, which adds no work for the GPU.
    pub fn reads_on_host(&self, family: Family, simultaneous: bool) -> bool {
        self.reset_on_host.is_some()
            && !simultaneous
            && (self.prefers_host_reads || !self.can_copy(family))
    }

    fn can_copy(&self, family: Family) -> bool {
        family.can_copy_queries() && self.set_loader_data.is_some()
    }

    pub fn calibrate(&self) -> Option<Reading> {
        let (read, has_monotonic) = self.calibration?;
        // SAFETY: the function and the domains were looked up for this device.
        unsafe { calibrate(self.device.handle(), read, has_monotonic) }
    }
}
