//! Instances.

use super::opengl_drivers::is_recorded_as_opengl;
use super::{LINK_INFO, loader_info};
use crate::array;
use crate::dispatch_table::Table;
use ash::vk;
use std::ffi::{CStr, c_char, c_void};
use warpglass_runtime::{Detail, Settings, guard, settings};

pub static INSTANCES: Table<Instance> = Table::new();

/// An instance as the layers beneath ours present it.
pub struct Instance {
    pub functions: ash::Instance,
    pub get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// The version that it was made for.
    pub api_version: u32,
    /// Absent where device extensions that depend on it must stay off.
    pub get_properties2: Option<vk::PFN_vkGetPhysicalDeviceProperties2>,
    pub get_features2: Option<vk::PFN_vkGetPhysicalDeviceFeatures2>,
    /// Whether its work is left to the OpenGL back end.
    pub is_opengl: bool,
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
        let Some(create) = crate::cast::<vk::PFN_vkCreateInstance>(get_proc_addr(
            vk::Instance::null(),
            c"vkCreateInstance".as_ptr(),
        )) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create_beneath = |info: &vk::InstanceCreateInfo<'_>| {
            (*loader).payload = next;
            create(info, allocator, handle)
        };

        let mut application = (*info).p_application_info.as_ref().copied().unwrap_or_default();
        let asked_version = application.api_version;
        // Rewritten shaders use subgroups.
        let rewrites =
            || Settings::from_env().detail == Detail::Shader || settings::LINES.get() == Some(true);
        if guard(rewrites) == Some(true) {
            application.api_version = asked_version.max(vk::API_VERSION_1_1);
        }
        let mut api_version = application.api_version;
        let is_1_0 = asked_version < vk::API_VERSION_1_1;
        let asked = array((*info).pp_enabled_extension_names, (*info).enabled_extension_count);
        let extensions = with_extensions(asked, if is_1_0 { &EXTENSIONS_FOR_1_0 } else { &[] });
        let mut ours = (*info).enabled_extension_names(&extensions);
        if api_version != asked_version {
            ours.p_application_info = &application;
        }
        let mut result = create_beneath(&ours);
        let may_be_our_fault = is_1_0
            && matches!(
                result,
                vk::Result::ERROR_EXTENSION_NOT_PRESENT | vk::Result::ERROR_INCOMPATIBLE_DRIVER
            );
        if may_be_our_fault {
            (result, api_version) = (create_beneath(&*info), asked_version);
        }
        if result == vk::Result::SUCCESS {
            let look_up = |name: &CStr| get_proc_addr(*handle, name.as_ptr());
            let second = |core, extension| {
                look_up(if is_1_0 { extension } else { core }).filter(|_| !may_be_our_fault)
            };
            let instance = Instance {
                functions: ash::Instance::load_with(
                    |name| look_up(name).map_or(std::ptr::null(), |function| function as _),
                    *handle,
                ),
                get_proc_addr,
                api_version,
                is_opengl: guard(|| is_recorded_as_opengl(&application)) == Some(true),
                get_properties2: crate::cast(second(
                    c"vkGetPhysicalDeviceProperties2",
                    c"vkGetPhysicalDeviceProperties2KHR",
                )),
                get_features2: crate::cast(second(
                    c"vkGetPhysicalDeviceFeatures2",
                    c"vkGetPhysicalDeviceFeatures2KHR",
                )),
            };
            INSTANCES.insert(*handle, instance);
            guard(warpglass_capture::instance_created);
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
