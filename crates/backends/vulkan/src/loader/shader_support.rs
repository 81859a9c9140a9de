//! What `--detail shader` and `--lines` need of a device.

use super::features::PhysicalDevice;
use super::request::Request;
use crate::lines::Abilities;
use ash::vk;
use std::ffi::CStr;
use warpglass_spirv::lines::Clock;

const AMD: u32 = 0x1002;

/// With these, shaders run that we have not bound, or pipelines are made from binaries of other layouts.
const CONFLICTS: [&CStr; 4] = [
    c"VK_EXT_device_generated_commands",
    c"VK_NV_device_generated_commands_compute",
    c"VK_KHR_pipeline_binary",
    c"VK_EXT_buffer_device_address",
];

type ClockFeatures = vk::PhysicalDeviceShaderClockFeaturesKHR<'static>;

impl PhysicalDevice<'_> {
    /// Says why shaders cannot time themselves here, if they cannot.
    pub fn check_shader_clocks(&self, request: &Request<'_>) -> Result<(), String> {
        let lacks = |what: &str| Err(format!("the device lacks {what}"));
        if self.properties.api_version < vk::API_VERSION_1_1 {
            return lacks("Vulkan 1.1");
        }
        let is_1_2 = self.properties.api_version >= vk::API_VERSION_1_2;
        for (extension, is_core) in [
            (ash::khr::shader_clock::NAME, false),
            (ash::khr::buffer_device_address::NAME, is_1_2),
            (ash::khr::shader_atomic_int64::NAME, is_1_2),
        ] {
            if !is_core && !self.offers(extension) {
                return lacks(&extension.to_string_lossy());
            }
        }
        let clock: vk::PhysicalDeviceShaderClockFeaturesKHR<'_> = self.features();
        let address: vk::PhysicalDeviceBufferDeviceAddressFeatures<'_> = self.features();
        let atomics: vk::PhysicalDeviceShaderAtomicInt64Features<'_> = self.features();
        let features = [
            ("shaderDeviceClock", clock.shader_device_clock),
            ("bufferDeviceAddress", address.buffer_device_address),
            ("shaderBufferInt64Atomics", atomics.shader_buffer_int64_atomics),
            ("shaderInt64", self.basic_features().shader_int64),
        ];
        if let Some((feature, _)) = features.iter().find(|(_, flag)| *flag != vk::TRUE) {
            return lacks(feature);
        }
        match CONFLICTS.iter().find(|name| request.has_extension(name)) {
            Some(name) => Err(format!("the program uses {}", name.to_string_lossy())),
            None => Ok(()),
        }
    }

    /// Switches the features on, and gives the name of `vkGetBufferDeviceAddress`.
    pub fn request_shader_clocks(
        &self,
        request: &mut Request<'_>,
    ) -> Result<&'static CStr, String> {
        type Address = vk::PhysicalDeviceBufferDeviceAddressFeatures<'static>;
        type Atomics = vk::PhysicalDeviceShaderAtomicInt64Features<'static>;
        self.check_shader_clocks(request)?;
        if self.version() < vk::API_VERSION_1_1 {
            return Err("the loader lacks Vulkan 1.1".to_owned());
        }
        let is_core = self.version() >= vk::API_VERSION_1_2;
        request.extension(ash::khr::shader_clock::NAME);
        if !is_core {
            request.extension(ash::khr::buffer_device_address::NAME);
            request.extension(ash::khr::shader_atomic_int64::NAME);
        }
        let is_on = request.feature::<ClockFeatures>(|one| &mut one.shader_device_clock)
            && request.basic_feature(|all| &mut all.shader_int64)
            && request.promoted_feature::<Address>(
                |all| &mut all.buffer_device_address,
                |one| &mut one.buffer_device_address,
            )
            && request.promoted_feature::<Atomics>(
                |all| &mut all.shader_buffer_int64_atomics,
                |one| &mut one.shader_buffer_int64_atomics,
            );
        match (is_on, is_core) {
            (false, _) => {
                Err("the device is made with a structure that this release does not know"
                    .to_owned())
            }
            (true, true) => Ok(c"vkGetBufferDeviceAddress"),
            (true, false) => Ok(c"vkGetBufferDeviceAddressKHR"),
        }
    }

    /// As [`Self::request_shader_clocks`], for `--lines`.
    pub fn request_lines(
        &self,
        request: &mut Request<'_>,
    ) -> Result<(Abilities, &'static CStr), String> {
        self.check_shader_clocks(request)?;
        let subgroups: vk::PhysicalDeviceSubgroupProperties<'_> = self.more_properties();
        if !subgroups.supported_operations.contains(vk::SubgroupFeatureFlags::BALLOT) {
            return Err("the device lacks subgroup ballots".to_owned());
        }
        let name = self.request_shader_clocks(request)?;
        let has_fragments = subgroups.supported_stages.contains(vk::ShaderStageFlags::FRAGMENT)
            && self.basic_features().fragment_stores_and_atomics == vk::TRUE
            && request.basic_feature(|all| &mut all.fragment_stores_and_atomics);
        // The subgroup's clock is the finer one, but on some of AMD's GPUs it has only 20 bits.
        let has_fine_clock = self.properties.vendor_id != AMD
            && self.features::<ClockFeatures>().shader_subgroup_clock == vk::TRUE
            && request.feature::<ClockFeatures>(|one| &mut one.shader_subgroup_clock);
        let clock = if has_fine_clock { Clock::Subgroup } else { Clock::Device };
        Ok((Abilities { clock, has_fragments }, name))
    }

    /// How many workgroups' worth of hardware the device has, where its vendor says.
    pub fn compute_units(&self) -> Option<u32> {
        if self.offers(ash::nv::shader_sm_builtins::NAME) {
            let units: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'_> = self.more_properties();
            Some(units.shader_sm_count)
        } else if self.offers(ash::amd::shader_core_properties2::NAME) {
            let units: vk::PhysicalDeviceShaderCoreProperties2AMD<'_> = self.more_properties();
            Some(units.active_compute_unit_count)
        } else {
            None
        }
    }
}
