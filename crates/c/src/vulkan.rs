//! Vulkan, without its headers.

use crate::any::{Native, warpglass_profiler};
use crate::create::{create, read_sized, warpglass_options};
use ash::vk::{self, Handle};
use std::ffi::c_void;
use warpglass_zones::Profiler;
use warpglass_zones::vulkan::{Setup, Vulkan};

/// A Vulkan queue, and what its device has enabled.
#[repr(C)]
pub struct warpglass_vulkan {
    /// The sizeof this struct.
    pub size: usize,
    /// vkGetInstanceProcAddr, cast to PFN_vkVoidFunction.
    pub get_instance_proc_addr: Option<unsafe extern "C" fn()>,
    /// The VkInstance.
    pub instance: *mut c_void,
    /// The VkPhysicalDevice.
    pub physical_device: *mut c_void,
    /// The VkDevice.
    pub device: *mut c_void,
    /// The VkQueue.
    pub queue: *mut c_void,
    /// The queue's family.
    pub queue_family: u32,
    /// Without hostQueryReset, how many zones the first frame may have. The default is 4,096.
    pub reserve: u32,
    /// The hostQueryReset feature is enabled.
    pub host_query_reset: bool,
    /// VK_EXT_debug_utils is enabled.
    pub debug_utils: bool,
}

fn typed<H: Handle>(handle: *mut c_void) -> H {
    H::from_raw(handle.expose_provenance() as u64)
}

impl Native for Vulkan {
    fn target(handle: *mut c_void) -> vk::CommandBuffer {
        typed(handle)
    }

    fn stage(stage: u64) -> Option<vk::PipelineStageFlags> {
        let is_one_stage = |stage: &u32| stage.is_power_of_two();
        u32::try_from(stage).ok().filter(is_one_stage).map(vk::PipelineStageFlags::from_raw)
    }
}

/// A profiler for one Vulkan queue, or null. Its targets are VkCommandBuffers.
///
/// No other thread may use the queue during this call, warpglass_end_frame, warpglass_shutdown or
/// warpglass_destroy. A command buffer with zones is submitted once before the end of the frame in
/// which they were recorded, or never.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpglass_create_vulkan(
    vulkan: *const warpglass_vulkan,
    options: *const warpglass_options,
) -> *mut warpglass_profiler {
    // SAFETY: the caller gives valid structs and handles, and keeps the rules above.
    unsafe {
        create(options, |options| {
            let given = read_sized(vulkan)?;
            let handles = [given.instance, given.physical_device, given.device, given.queue];
            let entry =
                given.get_instance_proc_addr.filter(|_| !handles.iter().any(|it| it.is_null()));
            let entry = entry.ok_or("warpglass_vulkan lacks a handle or vkGetInstanceProcAddr")?;
            let get_instance_proc_addr =
                std::mem::transmute::<unsafe extern "C" fn(), vk::PFN_vkGetInstanceProcAddr>(entry);
            let instance = ash::Instance::load(
                &ash::StaticFn { get_instance_proc_addr },
                typed(given.instance),
            );
            let device = ash::Device::load(instance.fp_v1_0(), typed(given.device));
            let (physical, queue) = (typed(given.physical_device), typed(given.queue));
            let mut setup = Setup::new(&instance, physical, &device, queue, given.queue_family)
                .host_query_reset(given.host_query_reset)
                .debug_utils(given.debug_utils);
            if given.reserve != 0 {
                setup = setup.reserve(given.reserve as usize);
            }
            Profiler::vulkan(setup, options).map_err(|error| error.to_string())
        })
    }
}
