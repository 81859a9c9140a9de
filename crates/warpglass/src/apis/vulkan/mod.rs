//! Vulkan: an implicit layer that the loader finds through a search path.

mod counters;

use super::renderdoc;
use crate::agent::Agent;
use crate::back_end::{
    BackEnd, CaptureStart, CaptureTool, CounterAccess, Diagnosis, Problem, TestProgram,
};
use crate::demo::{self, adapter};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::{Context, Result, bail};
use ash::vk;
use std::env;
use warpglass_capture::RenderDoc;
use warpglass_runtime::settings::{self, Detail};
use warpglass_runtime::warn;
use warpglass_trace::Api;

pub const BACK_END: BackEnd = BackEnd {
    api: Api::Vulkan,
    inject,
    prepare_options,
    examine,
    libraries: &["libvulkan.so"],
    // Older loaders ignore `ADDED_LAYER_PATH`. A process that a newer one records has a stream.
    needed_variables: &[&[ENABLE], &[CONFIG_DIRS, DATA_DIRS, LAYER_PATH]],
    explain_silence,
    after_run: |_, _, _| None,
    keeps_budget: true,
    counters: Some(CounterAccess {
        is_installed: || adapter::loader().is_ok(),
        variables: &[],
        list: |_| Ok(counters::list().unwrap_or_default()),
        trusts_portable_names: false,
        reads_one_group: false,
        domain_is_queue_family: true,
    }),
    capture: Some(CaptureTool {
        name: "RenderDoc",
        extension: RenderDoc::EXTENSION,
        application: None,
        is_installed: || renderdoc::obstacle().is_none(),
        start: CaptureStart::Variables(enable_captures),
    }),
    test_program: TestProgram {
        run: || demo::run().map(|()| 1),
        kernels: &["mandelbrot", "blur", "gradient", "histogram"],
        launches: demo::LAUNCHES.0,
        threads: demo::LAUNCHES.1,
        transfers: 2 * demo::LAUNCHES.0,
    },
    demo: Some(demo::run),
};

const CONFIG_DIRS: &str = "XDG_CONFIG_DIRS";
const DATA_DIRS: &str = "XDG_DATA_DIRS";
/// Loaders read this and the next from release 1.3.296. This one replaces every other search path.
const LAYER_PATH: &str = "VK_IMPLICIT_LAYER_PATH";
const ADDED_LAYER_PATH: &str = "VK_ADD_IMPLICIT_LAYER_PATH";
const MANIFESTS: &str = "vulkan/implicit_layer.d";
const ENABLE: &str = settings::VULKAN_LAYER.entry.variable;
const DISABLE: &str = settings::VULKAN_DISABLE.entry.variable;
const LOADER_FILTER: &str = "VK_LOADER_LAYERS_DISABLE";

/// Variables that make well-known programs name their pipelines, and change nothing else.
const NAMING_SWITCHES: [&str; 1] = ["GGML_VK_DEBUG_MARKERS"];

fn prepare_options(options: &Options, _: &mut Variables) -> Result<()> {
    if !options.records(Api::Vulkan) && options.flags.get(settings::DETAIL) == Some(Detail::Shader)
    {
        bail!("--detail shader is for Vulkan, which --api leaves out");
    }
    if !options.records(Api::Vulkan) || options.counters()?.is_empty() {
        return Ok(());
    }
    // A query round each command needs that command's own timestamps, in every submission.
    let place = "on a Vulkan device that counts each command";
    if let Some(detail @ (Detail::Submit | Detail::Shader)) = options.flags.get(settings::DETAIL) {
        warn(&format!("--counters overrides --detail {} with auto, {place}", detail.as_str()));
    }
    if options.flags.get(settings::BUDGET).is_some() {
        warn(&format!("--counters overrides --budget {place}: all its work is timed"));
    }
    Ok(())
}

fn inject(agent: &Agent, _: &Options, variables: &mut Variables) -> Result<()> {
    let library = agent
        .library()
        .to_str()
        .context("the Vulkan loader needs warpglass installed at a UTF-8 path")?;
    let manifest = serde_json::json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": "VK_LAYER_WARPGLASS_profiler",
            "type": "GLOBAL",
            "library_path": library,
            "api_version": "1.4.341",
            "implementation_version": "1",
            "description": "warpglass GPU profiler",
            "enable_environment": { ENABLE: "1" },
            "disable_environment": { DISABLE: "1" },
        },
    });
    let root = agent.install_file(
        &format!("{MANIFESTS}/warpglass.json"),
        format!("{manifest:#}\n").as_bytes(),
    )?;
    // Only an implicit layer is sure to sit above the user's own. Its folder goes in several search
    // paths, since a launcher may overwrite one. The loader searches a repeated folder once.
    variables.prepend(CONFIG_DIRS, &root, Some("/etc/xdg"));
    variables.prepend(ADDED_LAYER_PATH, root.join(MANIFESTS), None);
    // Setting either of these would replace the loader's built-in paths, and could hide drivers or
    // layers.
    for (name, folder) in [(LAYER_PATH, root.join(MANIFESTS)), (DATA_DIRS, root)] {
        if variables.get(name).is_some() {
            variables.prepend(name, folder, None);
        }
    }
    variables.set(ENABLE, "1");
    for switch in NAMING_SWITCHES {
        variables.suggest(switch, "1");
    }
    Ok(())
}

fn enable_captures(variables: &mut Variables) -> Result<()> {
    if let Some(problem) = renderdoc::obstacle() {
        bail!("Vulkan cannot be captured: {problem}");
    }
    renderdoc::enable_layer(variables);
    Ok(())
}

fn switched_off() -> Option<Problem> {
    let filter = env::var(LOADER_FILTER).unwrap_or_default().to_lowercase();
    let filters_ours = filter
        .split(',')
        .any(|part| ["*", "~all~", "~implicit~"].contains(&part) || part.contains("warpglass"));
    let name = if filters_ours { LOADER_FILTER } else { env::var_os(DISABLE).map(|_| DISABLE)? };
    Some(Problem::new(format!("{name} switches the Vulkan layer off"), format!("unset {name}")))
}

fn explain_silence() -> Option<String> {
    if let Some(Problem { cause, fix }) = switched_off() {
        return Some(format!("{cause}: {fix}."));
    }
    let name = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"]
        .into_iter()
        .find(|name| env::var_os(name).is_some())?;
    Some(format!(
        "{name} is set, and some programs, such as ncnn, then bypass the Vulkan loader and every layer."
    ))
}

fn examine() -> Diagnosis {
    let no_driver = |cause: String| {
        Problem::new(
            cause,
            "install your GPU's Vulkan driver, or mesa-vulkan-drivers for one that runs on the CPU",
        )
    };
    let Ok(entry) = adapter::loader() else {
        return Problem::new(
            "the Vulkan loader is not installed",
            "install libvulkan1, or vulkan-loader",
        )
        .into();
    };
    let instance = match adapter::instance(&entry, vk::API_VERSION_1_0) {
        Ok((instance, _)) => instance,
        Err(error) => return no_driver(format!("no Vulkan driver works ({error:?})")).into(),
    };
    let mut diagnosis = Diagnosis { obstacle: switched_off(), ..Diagnosis::default() };
    // SAFETY: the instance is alive, and is destroyed after its last use.
    unsafe {
        for device in instance.enumerate_physical_devices().unwrap_or_default() {
            examine_device(&instance, device, &mut diagnosis);
        }
        instance.destroy_instance(None);
    }
    if diagnosis.found.is_empty() {
        diagnosis.obstacle = Some(no_driver("no Vulkan driver has a device".to_owned()));
    }
    diagnosis
}

/// # Safety
/// `device` belongs to `instance`.
unsafe fn examine_device(
    instance: &ash::Instance,
    device: vk::PhysicalDevice,
    diagnosis: &mut Diagnosis,
) {
    // SAFETY: as the caller promises.
    let (properties, families, extensions) = unsafe {
        (
            instance.get_physical_device_properties(device),
            instance.get_physical_device_queue_family_properties(device),
            instance.enumerate_device_extension_properties(device).unwrap_or_default(),
        )
    };
    let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
    let timed = families.iter().filter(|family| family.timestamp_valid_bits > 0).count();
    diagnosis.found.push(format!(
        "{name}: Vulkan {}.{}, {} ns a tick, timestamps on {timed} of {} queue families",
        vk::api_version_major(properties.api_version),
        vk::api_version_minor(properties.api_version),
        properties.limits.timestamp_period,
        families.len(),
    ));
    let calibration =
        [ash::khr::calibrated_timestamps::NAME, ash::ext::calibrated_timestamps::NAME];
    let mut offered =
        extensions.iter().filter_map(|extension| extension.extension_name_as_c_str().ok());
    let lack = if timed == 0 {
        Some("has no timestamps, so commands are counted but not timed")
    } else if !offered.any(|extension| calibration.contains(&extension)) {
        Some("cannot calibrate its clock: durations are exact, their place on the timeline less so")
    } else {
        None
    };
    diagnosis
        .warnings
        .extend(lack.map(|lack| Problem::new(format!("{name} {lack}"), "a newer driver may help")));
}
