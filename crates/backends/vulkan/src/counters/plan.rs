//! Deciding, as a device is made, what each of its queue families will count.

use super::catalog::{Catalog, Hardware};
use super::placeholder::Placeholder;
use super::pools::{Layout, Stock};
use super::support::{COMPILER_STATISTICS, Support, address, lock_refusal};
use super::{Counters, Family};
use ash::khr::{performance_query, pipeline_executable_properties};
use ash::vk;
use std::ffi::CStr;
use warpglass_recorder::counters::{Request, split};
use warpglass_runtime::{settings, warn};
use warpglass_trace::{Counter, DeviceId, Stream};

/// How long another profiler is given to let go of the hardware.
const LOCK_TIMEOUT_NS: u64 = 200_000_000;

/// Performance queries in a pool, where a command buffer may use several and where it may use one.
const QUERIES_AMONG_MANY: u32 = 64;
const QUERIES_ALONE: u32 = 1024;

/// The features that counters need. Whoever makes the device clears those that stay off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// `pipelineStatisticsQuery`.
    pub statistics: bool,
    /// `VK_KHR_performance_query`, with `performanceCounterQueryPools`.
    pub performance: bool,
    /// `performanceCounterMultipleQueryPools`.
    pub many_pools: bool,
    /// `VK_KHR_pipeline_executable_properties`, with `pipelineExecutableInfo`.
    pub compiler: bool,
}

impl Features {
    /// Whether command buffers will hold queries of ours.
    pub fn has_queries(self) -> bool {
        self.statistics || self.performance
    }
}

/// Counters for a device that is about to be made.
pub struct Plan {
    pub features: Features,
    needed: Features,
    request: Request,
    support: Support,
}

impl Plan {
    /// `None` unless the user has asked for counters, or for lines where there are compiler statistics.
    ///
    /// # Safety
    /// `physical` belongs to `instance`, whose functions `look_up` gives. `features2` is given if
    /// extensions that depend on it may be used.
    pub unsafe fn new(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        features2: Option<vk::PFN_vkGetPhysicalDeviceFeatures2>,
        look_up: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
    ) -> Option<Self> {
        let asked = Request::from_env();
        if asked.is_none() && settings::LINES.get() != Some(true) {
            return None;
        }
        // SAFETY: as the caller promises.
        let support = unsafe { Support::of(instance, physical, features2, look_up) };
        let request = asked.or_else(|| support.compiler.then(|| Request::new(Vec::new())))?;
        let mut features = Features { compiler: support.compiler, ..Features::default() };
        for found in support.catalogs().map(|catalog| catalog.find(&request.wanted)) {
            features.statistics |= !found.statistics.is_empty();
            features.performance |= !found.hardware.is_empty();
        }
        features.many_pools = features.performance && support.many_pools;
        Some(Self { features, needed: features, request, support })
    }

    /// Takes the profiling lock if it is needed, and tells the user what will and will not be read.
    ///
    /// # Safety
    /// `device` has just been made with [`Self::features`], and `look_up` gives its functions.
    pub unsafe fn start(
        self,
        device: &ash::Device,
        look_up: impl Fn(&CStr) -> vk::PFN_vkVoidFunction,
        stream: &'static Stream,
        id: DeviceId,
    ) -> Counters {
        let Self { features, needed, request, mut support } = self;
        let load = |name: &CStr| address(look_up(name));
        let mut locked = features.performance.then(|| performance_query::DeviceFn::load(load));
        if let Some(functions) = &locked {
            let info = vk::AcquireProfilingLockInfoKHR::default().timeout(LOCK_TIMEOUT_NS);
            // SAFETY: as the caller promises, the extension is on.
            let result = unsafe { (functions.acquire_profiling_lock_khr)(device.handle(), &info) };
            if result != vk::Result::SUCCESS {
                let refusal = lock_refusal(support.vendor, result);
                let message = format!("Vulkan has timings but no performance counters: {refusal}");
                complain(stream, "counters-denied", &message);
                locked = None;
            }
        }
        let refusal = "The features that it needs could not be switched on";
        let hidden = support.hidden_by().or((features != needed).then(|| refusal.to_owned()));
        support.statistics &= features.statistics;
        support.performance = support.performance.filter(|_| features.performance);

        let setup = Setup { request: &request, stream, id, features, has_lock: locked.is_some() };
        let mut absent: Vec<_> = request.wanted.iter().map(|one| one.name.clone()).collect();
        absent
            .retain(|name| !(features.compiler && name.eq_ignore_ascii_case(COMPILER_STATISTICS)));
        let families = (0..).zip(support.catalogs()).zip(&support.families);
        let families: Vec<_> = families
            .map(|((index, catalog), &flags)| setup.family((index, flags), &catalog, &mut absent))
            .collect();
        if !absent.is_empty() {
            let hint = hidden.unwrap_or("`warpglass counters` lists what it has".to_owned());
            let (name, absent) = (&support.name, absent.join(", "));
            let message = format!("Through Vulkan, {name} cannot read these: {absent}. {hint}.");
            stream.note("counters-unavailable", &message);
        }
        let mut placeholder = Placeholder::default();
        if features.statistics && support.is_old_lavapipe {
            placeholder.create(device);
        }
        Counters {
            placeholder,
            device: device.clone(),
            stream,
            request,
            families,
            features,
            locked,
            compiler: features
                .compiler
                .then(|| pipeline_executable_properties::DeviceFn::load(load)),
            seen: Default::default(),
            statistics: Default::default(),
            turns: Default::default(),
            gaps: Default::default(),
        }
    }
}

struct Setup<'a> {
    request: &'a Request,
    stream: &'a Stream,
    id: DeviceId,
    features: Features,
    has_lock: bool,
}

impl Setup<'_> {
    /// Takes the names that this family has out of `absent`.
    fn family(
        &self,
        (index, flags): (u32, vk::QueueFlags),
        catalog: &Catalog<'_>,
        absent: &mut Vec<String>,
    ) -> Family {
        let can_draw = flags.contains(vk::QueueFlags::GRAPHICS);
        let mut family = Family { can_draw, ..Family::default() };
        // Others run neither dispatches nor passes, and cannot reset queries.
        if !flags.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE) {
            return family;
        }
        let define = |counter: &Counter| {
            self.stream.counter(Counter { device: Some(self.id), ..counter.clone() })
        };
        let found = catalog.find(&self.request.wanted);
        absent.retain(|name| found.absent.contains(name));
        family.statistics = found.statistics.iter().map(|(bit, it)| (*bit, define(it))).collect();

        let indices = |subset: &[&(Hardware, Counter)]| -> Vec<u32> {
            subset.iter().map(|(hardware, _)| hardware.index).collect()
        };
        let (of_buffers, of_commands): (Vec<_>, Vec<_>) =
            found.hardware.iter().filter(|_| self.has_lock).partition(|(hardware, _)| {
                hardware.scope == vk::PerformanceCounterScopeKHR::COMMAND_BUFFER
            });
        let capacity = if self.features.many_pools { QUERIES_AMONG_MANY } else { QUERIES_ALONE };
        let (mut subsets, mut need_replay) = (Vec::new(), Vec::new());
        for (counters, stocks, capacity) in [
            (of_commands, &mut family.of_commands, capacity),
            (of_buffers, &mut family.of_buffers, 1),
        ] {
            let split = split(counters, |subset| catalog.passes(&indices(subset)) == 1);
            need_replay.extend(split.need_replay);
            for subset in split.subsets {
                let storages = subset.iter().map(|(hardware, _)| hardware.storage).collect();
                let layout =
                    Layout::Performance { family: index, indices: indices(&subset), storages };
                let ids = subset.iter().map(|(_, counter)| define(counter)).collect();
                stocks.push(Stock::new(layout, ids, capacity));
                subsets.push(names(&subset));
            }
        }
        if subsets.len() > 1 {
            let message = format!(
                "The Vulkan counters do not fit in one pass, and nothing is replayed: {} subsets \
                 rotate over each pipeline's executions ({}). A command buffer keeps its subsets \
                 when it is submitted again.",
                subsets.len(),
                subsets.join("; ")
            );
            self.stream.note("counters-rotated", &message);
        }
        if !need_replay.is_empty() {
            let message = format!(
                "Not read, because each alone needs several passes: {}. `record` never replays work; \
                 the zones library does.",
                names(&need_replay)
            );
            complain(self.stream, "counters-need-replay", &message);
        }
        family
    }
}

fn names(counters: &[&(Hardware, Counter)]) -> String {
    counters.iter().map(|(_, counter)| &*counter.name).collect::<Vec<_>>().join(", ")
}

fn complain(stream: &Stream, code: &str, message: &str) {
    warn(message);
    stream.note(code, message);
}
