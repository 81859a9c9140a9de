//! Listing Vulkan's counters.

use super::Source;
use ash::vk;
use warpglass_runtime::counters::Offer;
use warpglass_runtime::warn;
use warpglass_trace::Api;

pub const COUNTERS: Source =
    Source { api: Api::Vulkan, is_installed: has_loader, variables: &[], list: || Ok(list()) };

fn has_loader() -> bool {
    // SAFETY: loading the system's Vulkan loader is what every Vulkan program does.
    unsafe { ash::Entry::load() }.is_ok()
}

/// A loader without a driver is common, and simply has none.
fn list() -> Vec<Offer> {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    let mut all = Vec::new();
    // SAFETY: as above. The create info is valid, and the instance is destroyed after its last use.
    unsafe {
        let Ok(entry) = ash::Entry::load() else { return all };
        let Ok(instance) = entry.create_instance(&info, None) else { return all };
        for device in instance.enumerate_physical_devices().unwrap_or_default() {
            let (offers, obstacle) = warpglass_vulkan::counters::offers(&entry, &instance, device);
            all.extend(offers);
            obstacle.inspect(|obstacle| warn(obstacle));
        }
        instance.destroy_instance(None);
    }
    all
}
