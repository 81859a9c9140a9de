//! Finding a Vulkan device and opening it.

use std::ffi::CStr;

use anyhow::{Context, Result};
use ash::prelude::VkResult;
use ash::{ext, khr, vk};

/// An instance and its best physical device.
pub struct Adapter {
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    /// The first queue family that can compute.
    pub family: u32,
    pub has_debug_utils: bool,
    _loader: ash::Entry,
}

impl Adapter {
    /// Picks a real GPU if there is one, and a software driver otherwise.
    pub fn open(api_version: u32) -> Result<Self> {
        const ADVICE: &str = "no Vulkan device; `warpglass doctor` says what to install";
        let loader = loader().context(ADVICE)?;
        let (instance, has_debug_utils) = instance(&loader, api_version).context(ADVICE)?;
        // SAFETY: the loader is kept for as long as the instance, and every handle comes from it.
        unsafe {
            let all = instance.enumerate_physical_devices().context(ADVICE)?;
            let usable = all.into_iter().filter_map(|physical| {
                let families = instance.get_physical_device_queue_family_properties(physical);
                let family = (families.iter())
                    .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
                let properties = instance.get_physical_device_properties(physical);
                Some((physical, properties, family as u32))
            });
            let best = usable.min_by_key(|(_, properties, _)| rank(properties.device_type));
            let (physical, properties, family) = best.context(ADVICE)?;
            Ok(Self { instance, physical, properties, family, has_debug_utils, _loader: loader })
        }
    }

    /// The device's name.
    pub fn name(&self) -> String {
        let name = self.properties.device_name_as_c_str().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Creates a device from `info`, with one computing queue unless `info` lists its own.
    pub fn create_device(
        &self,
        extensions: &[&CStr],
        info: vk::DeviceCreateInfo,
    ) -> Result<ash::Device> {
        // SAFETY: the physical device is this instance's.
        let offered =
            unsafe { (self.instance).enumerate_device_extension_properties(self.physical) }?;
        // The first is needed by naga's SPIR-V 1.0; the second must be enabled where it is offered.
        let if_offered = [khr::storage_buffer_storage_class::NAME, khr::portability_subset::NAME];
        let names: Vec<_> = (if_offered.iter().filter(|name| lists(&offered, name)))
            .chain(extensions)
            .map(|name| name.as_ptr())
            .collect();
        let one_queue = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(self.family)
            .queue_priorities(&[1.0])];
        let mut info = info.enabled_extension_names(&names);
        if info.queue_create_info_count == 0 {
            info = info.queue_create_infos(&one_queue);
        }
        // SAFETY: as above, and all that `info` points to is borrowed across the call.
        unsafe { self.instance.create_device(self.physical, &info, None) }
            .with_context(|| format!("cannot open {}", self.name()))
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: a `Gpu` owns its adapter, and destroys its device first.
        unsafe { self.instance.destroy_instance(None) };
    }
}

/// The system's Vulkan loader.
pub fn loader() -> Result<ash::Entry, ash::LoadingError> {
    // macOS has no loader of its own, and searches none of the places where one is installed.
    let sdk = std::env::var_os("VULKAN_SDK");
    let roots = sdk.into_iter().chain(["/usr/local".into(), "/opt/homebrew".into()]);
    let roots = roots.filter(|_| cfg!(target_vendor = "apple"));
    let mut paths = roots.map(|root| std::path::Path::new(&root).join("lib/libvulkan.1.dylib"));
    // SAFETY: loading the Vulkan loader is what every Vulkan program does.
    unsafe {
        ash::Entry::load()
            .or_else(|error| paths.find_map(|path| ash::Entry::load_from(path).ok()).ok_or(error))
    }
}

/// An instance that sees MoltenVK's devices too, and whether it has `VK_EXT_debug_utils`.
pub fn instance(loader: &ash::Entry, api_version: u32) -> VkResult<(ash::Instance, bool)> {
    // SAFETY: no layer is named.
    let offered = unsafe { loader.enumerate_instance_extension_properties(None) }?;
    let has_debug_utils = lists(&offered, ext::debug_utils::NAME);
    let mut flags = vk::InstanceCreateFlags::empty();
    let mut extensions = Vec::new();
    if has_debug_utils {
        extensions.push(ext::debug_utils::NAME.as_ptr());
    }
    if cfg!(target_vendor = "apple") && lists(&offered, khr::portability_enumeration::NAME) {
        flags |= vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        extensions.push(khr::portability_enumeration::NAME.as_ptr());
        extensions.push(khr::get_physical_device_properties2::NAME.as_ptr());
    }
    let application = vk::ApplicationInfo::default().api_version(api_version);
    let info = vk::InstanceCreateInfo::default()
        .flags(flags)
        .application_info(&application)
        .enabled_extension_names(&extensions);
    // SAFETY: all that `info` points to is borrowed across the call.
    Ok((unsafe { loader.create_instance(&info, None) }?, has_debug_utils))
}

fn lists(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    (extensions.iter()).any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn rank(kind: vk::PhysicalDeviceType) -> u8 {
    match kind {
        vk::PhysicalDeviceType::DISCRETE_GPU => 0,
        vk::PhysicalDeviceType::INTEGRATED_GPU => 1,
        vk::PhysicalDeviceType::CPU => 3,
        _ => 2,
    }
}
