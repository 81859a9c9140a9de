//! What the physical device claims to be.

use std::ffi::{CStr, c_char};

use ash::{ext, khr, vk};

use crate::{counters, faults::FAULTS, loader::instance_of};

hooks! {
    b"vkEnumerateDeviceExtensionProperties" => extensions,
    b"vkGetPhysicalDeviceProperties" => properties,
    b"vkGetPhysicalDeviceProperties2" | b"vkGetPhysicalDeviceProperties2KHR" => properties2,
    b"vkGetPhysicalDeviceFeatures2" | b"vkGetPhysicalDeviceFeatures2KHR" => features2,
    b"vkGetPhysicalDeviceQueueFamilyProperties" => families,
    b"vkGetPhysicalDeviceQueueFamilyProperties2" | b"vkGetPhysicalDeviceQueueFamilyProperties2KHR" => families2,
}

pub fn is_hidden(extension: &CStr) -> bool {
    let calibration = [ext::calibrated_timestamps::NAME, khr::calibrated_timestamps::NAME];
    FAULTS.no_calibration && calibration.contains(&extension)
        || FAULTS.no_host_reset && extension == ext::host_query_reset::NAME
        || FAULTS.no_shader_clock && extension == khr::shader_clock::NAME
}

pub fn is_added(extension: &CStr) -> bool {
    FAULTS.counters && counters::EXTENSIONS.contains(&extension)
}

/// Answers either half of Vulkan's count-then-fill idiom.
pub unsafe fn enumerate<T, Out>(
    items: &[T],
    count: &mut u32,
    out: *mut Out,
    fill: impl Fn(*mut Out, &T),
) -> vk::Result {
    if out.is_null() || *count as usize > items.len() {
        *count = items.len() as u32;
    }
    if !out.is_null() {
        (0..*count as usize).for_each(|index| fill(out.add(index), &items[index]));
    }
    match (*count as usize) < items.len() {
        true => vk::Result::INCOMPLETE,
        false => vk::Result::SUCCESS,
    }
}

unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    let next = &instance_of(physical).next;
    if !layer.is_null() {
        return (next.fp_v1_0().enumerate_device_extension_properties)(physical, layer, count, out);
    }
    let mut all =
        next.enumerate_device_extension_properties(physical).expect("lavapipe lists them");
    all.retain(|extension| !extension.extension_name_as_c_str().is_ok_and(is_hidden));
    for name in counters::EXTENSIONS.into_iter().filter(|name| is_added(name)) {
        let extension = vk::ExtensionProperties::default().spec_version(1).extension_name(name);
        all.push(extension.expect("a short name"));
    }
    enumerate(&all, count, out, |out, extension| out.write(*extension))
}

unsafe extern "system" fn properties(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceProperties,
) {
    out.write(instance_of(physical).next.get_physical_device_properties(physical));
    claim_properties(&mut *out);
}

fn claim_properties(properties: &mut vk::PhysicalDeviceProperties) {
    properties.limits.timestamp_period = FAULTS.period.unwrap_or(1.0);
    if FAULTS.pipelined {
        properties.vendor_id = 0x1002;
    }
    if FAULTS.discrete || FAULTS.pipelined {
        properties.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
    }
    if FAULTS.mali {
        properties.vendor_id = 0x13b5;
    }
    if FAULTS.deny_counters {
        properties.vendor_id = 0x8086;
    }
}

unsafe extern "system" fn properties2(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceProperties2,
) {
    let next = instance_of(physical).properties2.expect("hooked only if it exists");
    next(physical, out);
    claim_properties(&mut (*out).properties);
}

unsafe extern "system" fn features2(
    physical: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceFeatures2,
) {
    let next = instance_of(physical).features2.expect("hooked only if it exists");
    next(physical, out);
    let mut node = out.cast::<vk::BaseOutStructure>();
    while !node.is_null() {
        if FAULTS.counters {
            counters::claim_features(node);
        }
        match (*node).s_type {
            vk::StructureType::PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR
                if FAULTS.no_shader_clock =>
            {
                let clocks = &mut *node.cast::<vk::PhysicalDeviceShaderClockFeaturesKHR>();
                (clocks.shader_subgroup_clock, clocks.shader_device_clock) = (vk::FALSE, vk::FALSE);
            }
            _ if !FAULTS.no_host_reset => {}
            vk::StructureType::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES => {
                (*node.cast::<vk::PhysicalDeviceVulkan12Features>()).host_query_reset = vk::FALSE;
            }
            vk::StructureType::PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES => {
                (*node.cast::<vk::PhysicalDeviceHostQueryResetFeatures>()).host_query_reset =
                    vk::FALSE;
            }
            _ => {}
        }
        node = (*node).p_next;
    }
}

unsafe fn claimed_families(physical: vk::PhysicalDevice) -> Vec<vk::QueueFamilyProperties> {
    let real =
        (instance_of(physical).next).get_physical_device_queue_family_properties(physical)[0];
    let main = real.timestamp_valid_bits(FAULTS.bits.unwrap_or(64));
    if !FAULTS.queues {
        return vec![main];
    }
    let compute = vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER;
    vec![
        main.queue_count(2),
        main.queue_flags(vk::QueueFlags::TRANSFER),
        main.queue_flags(compute).timestamp_valid_bits(0),
    ]
}

unsafe extern "system" fn families(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    out: *mut vk::QueueFamilyProperties,
) {
    let _ = enumerate(&claimed_families(physical), count, out, |out, family| out.write(*family));
}

unsafe extern "system" fn families2(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    out: *mut vk::QueueFamilyProperties2,
) {
    let _ = enumerate(&claimed_families(physical), count, out, |out, family| {
        (*out).queue_family_properties = *family;
    });
}
