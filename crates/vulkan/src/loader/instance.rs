//! Instances.

use super::table::Table;
use super::{LINK_INFO, loader_info};
use crate::array;
use ash::vk;
use std::ffi::{CStr, c_char, c_void};

pub static INSTANCES: Table<Instance> = Table::new();

/// An instance as the layers beneath ours present it.
pub struct Instance {
    pub functions: ash::Instance,
    pub get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// The version that the program asked for.
    pub api_version: u32,
    /// Absent where device extensions that depend on it must stay off.
    pub get_properties2: Option<vk::PFN_vkGetPhysicalDeviceProperties2>,
}

/// `VkLayerInstanceLink`.
#[repr(C)]
struct Link {
    next: *mut c_void,
    get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
}

/// What Vulkan 1.0 needs for calibration, host resets and the device's UUID.
const EXTENSIONS_FOR_1_0: [&CStr; 2] =
    [ash::khr::get_physical_device_properties2::NAME, ash::khr::external_memory_capabilities::NAME];

/// The program's list of extensions, and those of `extra` that it lacks.
///
/// # Safety
/// `names` are C strings.
pub unsafe fn with_extensions(
    names: &[*const c_char],
    extra: &[&'static CStr],
) -> Vec<*const c_char> {
    // SAFETY: as the caller promises.
    let is_new =
        |extra: &&&CStr| names.iter().all(|&name| unsafe { CStr::from_ptr(name) } != **extra);
    names.iter().copied().chain(extra.iter().filter(is_new).map(|name| name.as_ptr())).collect()
}

pub unsafe extern "system" fn create(
    info: *const vk::InstanceCreateInfo<'_>,
    allocator: *const vk::AllocationCallbacks<'_>,
    handle: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the loader passes valid arguments, with its link for us in the chain, which we must
    // advance. Functions are cast to the types that their names have.
    unsafe {
        let Some(loader) =
            loader_info((*info).p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO, LINK_INFO)
        else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let Link { next, get_proc_addr } = (*loader).payload.cast::<Link>().read();
        let Some(create) = super::cast::<vk::PFN_vkCreateInstance>(get_proc_addr(
            vk::Instance::null(),
            c"vkCreateInstance".as_ptr(),
        )) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create_beneath = |info: &vk::InstanceCreateInfo<'_>| {
            (*loader).payload = next;
            create(info, allocator, handle)
        };

        let api_version =
            (*info).p_application_info.as_ref().map_or(0, |application| application.api_version);
        let is_1_0 = api_version < vk::API_VERSION_1_1;
        let asked = array((*info).pp_enabled_extension_names, (*info).enabled_extension_count);
        let extensions = with_extensions(asked, if is_1_0 { &EXTENSIONS_FOR_1_0 } else { &[] });
        let mut properties2 = Some(if is_1_0 {
            c"vkGetPhysicalDeviceProperties2KHR"
        } else {
            c"vkGetPhysicalDeviceProperties2"
        });
        let mut result = create_beneath(&(*info).enabled_extension_names(&extensions));
        if result == vk::Result::ERROR_EXTENSION_NOT_PRESENT && extensions.len() > asked.len() {
            (result, properties2) = (create_beneath(&*info), None);
        }
        if result == vk::Result::SUCCESS {
            let look_up = |name: &CStr| get_proc_addr(*handle, name.as_ptr());
            let instance = Instance {
                functions: ash::Instance::load_with(
                    |name| look_up(name).map_or(std::ptr::null(), |function| function as _),
                    *handle,
                ),
                get_proc_addr,
                api_version,
                get_properties2: properties2.and_then(|name| super::cast(look_up(name))),
            };
            INSTANCES.insert(*handle, instance);
        }
        result
    }
}

pub unsafe extern "system" fn destroy(
    handle: vk::Instance,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: the program is done with the instance, and its arguments are passed on unchanged.
    unsafe {
        if let Some(instance) = INSTANCES.remove(handle) {
            (instance.functions.fp_v1_0().destroy_instance)(handle, allocator);
        }
    }
}
