//! The layer's contract with the Vulkan loader.

mod counting;
mod device;
mod features;
mod instance;
mod opengl_drivers;
mod plan;
mod request;
mod shader_support;

use crate::chain::{self, LoaderInfo};
use crate::erase;
use crate::hooks::DEVICES;
use ash::vk;
use std::ffi::{CStr, c_char, c_void};

const INTERFACE_VERSION: u32 = 2;

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    kind: i32,
    next: *mut c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: vk::PFN_vkVoidFunction,
}

const LINK_INFO: i32 = 0;
const LOADER_DATA_CALLBACK: i32 = 1;

/// The loader's node with this purpose in a create info's chain.
///
/// # Safety
/// `chain` is a valid `pNext` chain.
unsafe fn loader_info(
    chain: *const c_void,
    s_type: vk::StructureType,
    purpose: i32,
) -> Option<*mut LoaderInfo> {
    // SAFETY: as the caller promises; a node of this type is a `LoaderInfo`.
    unsafe {
        let nodes = chain::nodes(chain).filter(|&node| (*node).s_type == s_type);
        nodes
            .map(|node| node.cast::<LoaderInfo>().cast_mut())
            .find(|&info| (*info).purpose == purpose)
    }
}

/// Answers the loader's `vkNegotiateLoaderLayerInterfaceVersion`.
///
/// # Safety
/// `interface` points to the loader's `VkNegotiateLayerInterface`.
pub unsafe fn negotiate(interface: *mut c_void) -> i32 {
    // SAFETY: as the caller promises.
    match unsafe { interface.cast::<Negotiation>().as_mut() } {
        Some(interface) if interface.version >= INTERFACE_VERSION => {
            interface.version = INTERFACE_VERSION;
            interface.get_instance_proc_addr = Some(get_instance_proc_addr);
            interface.get_device_proc_addr = Some(get_device_proc_addr);
            interface.get_physical_device_proc_addr = None;
            vk::Result::SUCCESS.as_raw()
        }
        _ => vk::Result::ERROR_INITIALIZATION_FAILED.as_raw(),
    }
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader passes a C string, and a null or live instance.
    unsafe {
        let name = CStr::from_ptr(name);
        erase(match name.to_bytes() {
            b"vkGetInstanceProcAddr" => get_instance_proc_addr as *const (),
            b"vkCreateInstance" => instance::create as *const (),
            b"vkDestroyInstance" => instance::destroy as *const (),
            b"vkCreateDevice" => device::create as *const (),
            b"vkGetDeviceProcAddr" => get_device_proc_addr as *const (),
            b"vkDestroyDevice" => device::destroy as *const (),
            _ => {
                let beneath =
                    (instance::INSTANCES.get(instance)?.get_proc_addr)(instance, name.as_ptr())?;
                return crate::hooks::find(name).or(Some(beneath));
            }
        })
    }
}

unsafe extern "system" fn get_device_proc_addr(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader passes a C string and a live device.
    unsafe {
        let name = CStr::from_ptr(name);
        erase(match name.to_bytes() {
            b"vkGetDeviceProcAddr" => get_device_proc_addr as *const (),
            b"vkDestroyDevice" => device::destroy as *const (),
            _ if name == crate::BEGIN_LABEL => crate::hooks::library::begin_label as *const (),
            _ if name == crate::END_LABEL => crate::hooks::library::end_label as *const (),
            _ => {
                let device = DEVICES.get(handle)?;
                // Only what exists beneath is offered.
                let beneath = (device.get_proc_addr)(handle, name.as_ptr())?;
                let hook = device.with(|profiler| {
                    let hook = crate::hooks::find(name);
                    if hook.is_none() {
                        crate::hooks::note_if_untimed(profiler, name);
                    }
                    hook.filter(|_| crate::hooks::is_needed(profiler, name))
                });
                return hook.flatten().or(Some(beneath));
            }
        })
    }
}
