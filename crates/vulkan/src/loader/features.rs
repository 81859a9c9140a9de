//! What a physical device offers, and switching on the parts that timing needs.

use super::chain::{ChainCopy, find};
use super::instance::{Instance, with_extensions};
use super::{cast, erase};
use crate::array;
use crate::gpu::{Family, Gpu, SetLoaderData};
use ash::vk;
use std::ffi::{CStr, c_char};
use warpglass_runtime::settings::variable;

/// NVIDIA, AMD and Intel, whose drivers read query results from memory without waiting.
const VENDORS_WITH_QUICK_READS: [u32; 3] = [0x10de, 0x1002, 0x8086];

/// An extension, its function that lists time domains, and its function that reads them.
const CALIBRATION_EXTENSIONS: [[&CStr; 3]; 2] = [
    [
        c"VK_KHR_calibrated_timestamps",
        c"vkGetPhysicalDeviceCalibrateableTimeDomainsKHR",
        c"vkGetCalibratedTimestampsKHR",
    ],
    [
        c"VK_EXT_calibrated_timestamps",
        c"vkGetPhysicalDeviceCalibrateableTimeDomainsEXT",
        c"vkGetCalibratedTimestampsEXT",
    ],
];

pub struct PhysicalDevice<'a> {
    instance: &'a Instance,
    handle: vk::PhysicalDevice,
    properties: vk::PhysicalDeviceProperties,
    extensions: Vec<vk::ExtensionProperties>,
}

/// What we add to the program's create info, and the memory that the changed one points to.
#[derive(Default)]
pub struct Additions {
    pub reset_on_host: Option<&'static CStr>,
    pub calibration: Option<(&'static CStr, bool)>,
    extensions: Vec<*const c_char>,
    chain: ChainCopy,
    host_reset: Box<vk::PhysicalDeviceHostQueryResetFeatures<'static>>,
}

impl<'a> PhysicalDevice<'a> {
    /// # Safety
    /// `handle` belongs to `instance`.
    pub unsafe fn new(instance: &'a Instance, handle: vk::PhysicalDevice) -> Self {
        // SAFETY: as the caller promises.
        let (properties, extensions) = unsafe {
            let functions = &instance.functions;
            (
                functions.get_physical_device_properties(handle),
                functions.enumerate_device_extension_properties(handle),
            )
        };
        Self { instance, handle, properties, extensions: extensions.unwrap_or_default() }
    }

    fn offers(&self, name: &CStr) -> bool {
        self.instance.get_properties2.is_some()
            && self
                .extensions
                .iter()
                .any(|extension| extension.extension_name_as_c_str() == Ok(name))
    }

    /// Changes our copy of the program's create info, which is valid while the result lives.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn extend(&self, info: &mut vk::DeviceCreateInfo<'_>) -> Additions {
        let mut additions = Additions::default();
        let mut extensions = Vec::new();
        let is_core =
            self.instance.api_version.min(self.properties.api_version) >= vk::API_VERSION_1_2;
        if (is_core || self.offers(ash::ext::host_query_reset::NAME))
            // SAFETY: as the caller promises.
            && unsafe { additions.enable_host_reset(info) }
        {
            additions.reset_on_host =
                Some(if is_core { c"vkResetQueryPool" } else { c"vkResetQueryPoolEXT" });
            extensions.extend((!is_core).then_some(ash::ext::host_query_reset::NAME));
        }
        for [extension, list_domains, read] in CALIBRATION_EXTENSIONS {
            let domains =
                if self.offers(extension) { self.time_domains(list_domains) } else { Vec::new() };
            if domains.contains(&vk::TimeDomainKHR::DEVICE) {
                additions.calibration =
                    Some((read, domains.contains(&vk::TimeDomainKHR::CLOCK_MONOTONIC)));
                extensions.push(extension);
                break;
            }
        }
        // SAFETY: as the caller promises.
        additions.extensions = unsafe {
            with_extensions(
                array(info.pp_enabled_extension_names, info.enabled_extension_count),
                &extensions,
            )
        };
        info.pp_enabled_extension_names = additions.extensions.as_ptr();
        info.enabled_extension_count = additions.extensions.len() as u32;
        additions
    }

    fn time_domains(&self, function: &CStr) -> Vec<vk::TimeDomainKHR> {
        let mut domains = vec![vk::TimeDomainKHR::default(); 16];
        let mut count = domains.len() as u32;
        // SAFETY: both spellings of the function have this type, and `count` is the array's length.
        let result = unsafe {
            let list =
                (self.instance.get_proc_addr)(self.instance.functions.handle(), function.as_ptr());
            cast::<vk::PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsKHR>(list)
                .map(|list| list(self.handle, &mut count, domains.as_mut_ptr()))
        };
        domains.truncate(if result.is_some_and(|result| result.as_raw() >= 0) {
            count as usize
        } else {
            0
        });
        domains
    }

    /// The device for the trace.
    pub fn describe(&self) -> warpglass_trace::Device {
        let (mut ids, mut driver) = (
            vk::PhysicalDeviceIDProperties::default(),
            vk::PhysicalDeviceDriverProperties::default(),
        );
        if let Some(get_properties2) = self.instance.get_properties2 {
            let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
            if self.offers(ash::khr::driver_properties::NAME) {
                properties = properties.push_next(&mut driver);
            }
            // SAFETY: the device supports each structure in the chain.
            unsafe { get_properties2(self.handle, &mut properties) };
        }
        let lossy = |text: Result<&CStr, _>| text.unwrap_or(c"").to_string_lossy().into_owned();
        let named = format!(
            "{} {}",
            lossy(driver.driver_name_as_c_str()),
            lossy(driver.driver_info_as_c_str())
        );
        let uuid = Some(ids.device_uuid).filter(|uuid| *uuid != [0; 16]);
        warpglass_trace::Device {
            name: lossy(self.properties.device_name_as_c_str()),
            driver: match named.trim() {
                "" => format!("driver version {:#x}", self.properties.driver_version),
                named => named.to_owned(),
            },
            uuid: uuid.map(warpglass_trace::Device::format_uuid).unwrap_or_default(),
            ..Default::default()
        }
    }

    /// # Safety
    /// `device` was made from `info` with `additions`, and `look_up` gives its functions.
    pub unsafe fn gpu(
        &self,
        device: vk::Device,
        info: &vk::DeviceCreateInfo<'_>,
        additions: &Additions,
        look_up: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
        loader_callback: *const (),
    ) -> Gpu {
        let is_real = matches!(
            self.properties.device_type,
            vk::PhysicalDeviceType::DISCRETE_GPU | vk::PhysicalDeviceType::INTEGRATED_GPU
        );
        let forced = variable("WARPGLASS_VULKAN_READBACK", |text| match text {
            "host" | "copy" => Ok(text == "host"),
            _ => Err("expected host or copy".to_owned()),
        });
        let period_ns = f64::from(self.properties.limits.timestamp_period);
        // SAFETY: as the caller promises; each function is cast to the type that its name has.
        unsafe {
            // In a group, each GPU would write its own clock to the same query.
            let group = find::<vk::DeviceGroupDeviceCreateInfo<'_>>(info.p_next);
            let has_one_clock =
                group.is_none_or(|group| group.physical_device_count <= 1) && period_ns > 0.0;
            let asked = array(info.p_queue_create_infos, info.queue_create_info_count);
            let families =
                self.instance.functions.get_physical_device_queue_family_properties(self.handle);
            let family = |(index, family): (u32, &vk::QueueFamilyProperties)| Family {
                flags: family.queue_flags,
                valid_bits: if has_one_clock { family.timestamp_valid_bits } else { 0 },
                queues: asked
                    .iter()
                    .filter(|queues| queues.queue_family_index == index)
                    .map(|queues| queues.queue_count)
                    .sum(),
            };
            Gpu {
                device: ash::Device::load_with(
                    |name| look_up(name).map_or(std::ptr::null(), |function| function as _),
                    device,
                ),
                set_loader_data: cast::<SetLoaderData>(erase(loader_callback)),
                reset_on_host: additions.reset_on_host.and_then(|name| cast(look_up(name))),
                calibration: additions
                    .calibration
                    .and_then(|(name, monotonic)| Some((cast(look_up(name))?, monotonic))),
                memory: self.instance.functions.get_physical_device_memory_properties(self.handle),
                period_ns,
                families: (0..).zip(&families).map(family).collect(),
                prefers_host_reads: forced.unwrap_or(
                    is_real && VENDORS_WITH_QUICK_READS.contains(&self.properties.vendor_id),
                ),
            }
        }
    }
}

impl Additions {
    /// The feature may stand in either of two structures, but not in both.
    ///
    /// # Safety
    /// `info` is valid, and is not used after `self` is dropped.
    unsafe fn enable_host_reset(&mut self, info: &mut vk::DeviceCreateInfo<'_>) -> bool {
        type Core = vk::PhysicalDeviceVulkan12Features<'static>;
        type Single = vk::PhysicalDeviceHostQueryResetFeatures<'static>;
        // SAFETY: as the caller promises.
        let flag = unsafe {
            match (find::<Core>(info.p_next), find::<Single>(info.p_next)) {
                (Some(Core { host_query_reset: vk::TRUE, .. }), _)
                | (_, Some(Single { host_query_reset: vk::TRUE, .. })) => return true,
                (Some(_), _) => self
                    .chain
                    .edit::<Core>(&mut info.p_next)
                    .map(|features| &mut features.host_query_reset),
                (_, Some(_)) => self
                    .chain
                    .edit::<Single>(&mut info.p_next)
                    .map(|features| &mut features.host_query_reset),
                (None, None) => {
                    self.host_reset.p_next = info.p_next.cast_mut();
                    info.p_next = (&raw const *self.host_reset).cast();
                    Some(&mut self.host_reset.host_query_reset)
                }
            }
        };
        flag.map(|flag| *flag = vk::TRUE).is_some()
    }
}
