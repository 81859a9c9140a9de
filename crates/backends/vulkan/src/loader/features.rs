//! What a physical device offers, and switching on the parts that timing needs.

use super::instance::Instance;
use super::request::Request;
use crate::chain::find;
use crate::gpu::Support;
use crate::gpu::{Family, Gpu, SetLoaderData, is_lavapipe, is_old_lavapipe};
use crate::lines::Abilities;
use crate::names::Identities;
use crate::{array, lossy};
use crate::{cast, erase};
use ash::vk;
use std::ffi::CStr;
use warpglass_runtime::Detail;
use warpglass_runtime::settings;
use warpglass_spirv::brief_ticks;

const NVIDIA: u32 = 0x10de;

/// NVIDIA, AMD and Intel, whose drivers read query results from memory without waiting.
const VENDORS_WITH_QUICK_READS: [u32; 3] = [NVIDIA, 0x1002, 0x8086];

/// The same vendors' GPUs run the draws of a pass in their order.
const IMMEDIATE_MODE_VENDORS: [u32; 3] = VENDORS_WITH_QUICK_READS;

/// A timestamp itself takes under 1 µs on an H100, and may leave the GPU half idle for a few more.
const PASS_STAMP_NS: u64 = 5_000;
/// lavapipe hands all the draws so far to its threads.
const LAVAPIPE_PASS_STAMP_NS: u64 = 50_000;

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
    pub(super) properties: vk::PhysicalDeviceProperties,
    extensions: Vec<vk::ExtensionProperties>,
}

/// What we have switched on, by the names of its functions.
#[derive(Default)]
pub struct Additions {
    reset_on_host: Option<&'static CStr>,
    calibration: Option<(&'static CStr, bool)>,
    shader_clocks: Option<Result<&'static CStr, String>>,
    lines: Option<Result<(Abilities, &'static CStr), String>>,
}

impl Additions {
    /// What is left once the driver has refused them.
    pub fn refused(&self) -> Self {
        fn refusal<T>(_: T) -> Result<T, String> {
            Err("the driver refused the features".to_owned())
        }
        Self {
            shader_clocks: self.shader_clocks.clone().map(|asked| asked.and_then(refusal)),
            lines: self.lines.clone().map(|asked| asked.and_then(refusal)),
            ..Self::default()
        }
    }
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

    pub(super) fn offers(&self, name: &CStr) -> bool {
        self.instance.get_properties2.is_some()
            && self
                .extensions
                .iter()
                .any(|extension| extension.extension_name_as_c_str() == Ok(name))
    }

    /// The version that the program can use.
    pub(super) fn version(&self) -> u32 {
        self.instance.api_version.min(self.properties.api_version)
    }

    pub(super) fn basic_features(&self) -> vk::PhysicalDeviceFeatures {
        // SAFETY: the handle belongs to the instance.
        unsafe { self.instance.functions.get_physical_device_features(self.handle) }
    }

    /// The features of an extension that the device offers.
    pub(super) fn features<T: vk::ExtendsPhysicalDeviceFeatures2 + Default>(&self) -> T {
        let mut features = T::default();
        if let Some(get) = self.instance.get_features2 {
            // SAFETY: the chain is valid.
            unsafe {
                get(
                    self.handle,
                    &mut vk::PhysicalDeviceFeatures2::default().push_next(&mut features),
                )
            };
        }
        features
    }

    /// The properties of an extension that the device offers.
    pub(super) fn more_properties<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self) -> T {
        let mut properties = T::default();
        if let Some(get) = self.instance.get_properties2 {
            // SAFETY: the chain is valid.
            unsafe {
                get(
                    self.handle,
                    &mut vk::PhysicalDeviceProperties2::default().push_next(&mut properties),
                )
            };
        }
        properties
    }

    /// Switches on what timing at this detail needs.
    pub fn extend(&self, request: &mut Request<'_>, detail: Detail) -> Additions {
        type HostReset = vk::PhysicalDeviceHostQueryResetFeatures<'static>;
        let mut additions = Additions::default();
        let is_core = self.version() >= vk::API_VERSION_1_2;
        if (is_core || self.offers(ash::ext::host_query_reset::NAME))
            && request.promoted_feature::<HostReset>(
                |all| &mut all.host_query_reset,
                |one| &mut one.host_query_reset,
            )
        {
            additions.reset_on_host =
                Some(if is_core { c"vkResetQueryPool" } else { c"vkResetQueryPoolEXT" });
            if !is_core {
                request.extension(ash::ext::host_query_reset::NAME);
            }
        }
        // RADV's null device offers calibration, and crashes in it.
        let has_clock = std::env::var_os("RADV_FORCE_FAMILY").is_none();
        for [extension, list_domains, read] in
            CALIBRATION_EXTENSIONS.into_iter().filter(|_| has_clock)
        {
            let domains =
                if self.offers(extension) { self.time_domains(list_domains) } else { Vec::new() };
            if domains.contains(&vk::TimeDomainKHR::DEVICE) {
                additions.calibration =
                    Some((read, domains.contains(&vk::TimeDomainKHR::CLOCK_MONOTONIC)));
                request.extension(extension);
                break;
            }
        }
        additions.shader_clocks =
            (detail == Detail::Shader).then(|| self.request_shader_clocks(request));
        additions.lines = (settings::LINES.get() == Some(true)).then(|| match detail {
            Detail::Shader => Err("--detail shader runs a copy of its own".to_owned()),
            _ => self.request_lines(request),
        });
        additions
    }

    /// A tiling GPU runs a pass's draws tile by tile, and a timestamp among them may split the pass.
    fn pass_stamp_ns(&self) -> Option<u64> {
        if is_lavapipe(&self.properties) {
            (!is_old_lavapipe(&self.properties)).then_some(LAVAPIPE_PASS_STAMP_NS)
        } else {
            // MoltenVK gives the vendor of the GPU beneath Metal.
            let is_native = !self.offers(ash::khr::portability_subset::NAME);
            (is_native && IMMEDIATE_MODE_VENDORS.contains(&self.properties.vendor_id))
                .then_some(PASS_STAMP_NS)
        }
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
    pub fn describe(&self, request: &Request<'_>) -> warpglass_trace::Device {
        let ids: vk::PhysicalDeviceIDProperties<'_> = self.more_properties();
        let has_driver = self.offers(ash::khr::driver_properties::NAME);
        let driver: vk::PhysicalDeviceDriverProperties<'_> =
            if has_driver { self.more_properties() } else { Default::default() };
        let attributes = [
            ("shader-clock", self.check_shader_clocks(request).ok().map(|()| "yes".to_owned())),
            ("compute-units", self.compute_units().map(|units| units.to_string())),
        ];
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
            attributes: attributes
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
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
        let forced = settings::VULKAN_READBACK.get().map(|way| way == settings::Readback::Host);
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
            let load =
                |name: &CStr| look_up(name).map_or(std::ptr::null(), |function| function as _);
            let set_loader_data = cast::<SetLoaderData>(erase(loader_callback));
            let support = |name| -> Result<_, String> {
                let get_address = cast(look_up(name)).filter(|_| set_loader_data.is_some());
                let limits = &self.properties.limits;
                Ok(Support {
                    get_address: get_address.ok_or("the loader is too old")?,
                    max_push_bytes: limits.max_push_constants_size,
                    brief_ticks: if is_real { brief_ticks(limits.timestamp_period) } else { 0 },
                })
            };
            Gpu {
                device: ash::Device::load_with(load, device),
                shader_objects: ash::ext::shader_object::DeviceFn::load(load),
                shader_clocks: additions.shader_clocks.clone().map(|asked| asked.and_then(support)),
                lines: additions.lines.clone().map(|asked| {
                    let (abilities, name) = asked?;
                    Ok((abilities, support(name)?.get_address))
                }),
                set_loader_data,
                reset_on_host: additions.reset_on_host.and_then(|name| cast(look_up(name))),
                calibration: additions
                    .calibration
                    .and_then(|(name, monotonic)| Some((cast(look_up(name))?, monotonic))),
                memory: self.instance.functions.get_physical_device_memory_properties(self.handle),
                period_ns,
                stamps_serialise: self.properties.vendor_id == NVIDIA
                    || self.properties.device_type == vk::PhysicalDeviceType::CPU,
                pass_stamp_ns: self.pass_stamp_ns(),
                identities: Identities::of(device, info, &look_up),
                doubles_pass_stamps: is_lavapipe(&self.properties),
                defers_stamps: is_old_lavapipe(&self.properties),
                families: (0..).zip(&families).map(family).collect(),
                prefers_host_reads: forced.unwrap_or(
                    is_real && VENDORS_WITH_QUICK_READS.contains(&self.properties.vendor_id),
                ),
            }
        }
    }
}
