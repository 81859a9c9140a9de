//! Zones in Vulkan command buffers, through [`ash`].
//!
//! No extension or feature is needed. If the device has `VK_KHR_calibrated_timestamps` or its `EXT`
//! twin enabled, that is used. Each `end_frame` submits one small command buffer, which copies the
//! frame's timestamps to mapped memory and resets their queries.
//!
//! For [counters](Options::counters), see [`Setup::pipeline_statistics`], [`Setup::performance_query`]
//! and [`Profiler::replay`].
//!
//! ```no_run
//! use ash::vk;
//! use warpglass_zones::{Options, Profiler, vulkan::Setup};
//!
//! # unsafe fn run(instance: &ash::Instance, physical: vk::PhysicalDevice, device: &ash::Device,
//! #     queue: vk::Queue, family: u32, commands: vk::CommandBuffer,
//! # ) -> Result<(), Box<dyn std::error::Error>> { unsafe {
//! let setup = Setup::new(instance, physical, device, queue, family);
//! let profiler = Profiler::vulkan(setup, Options::new())?;
//!
//! {
//!     let _post = profiler.zone(commands, "post");
//!     let _blur = profiler.zone(commands, "blur");
//!     device.cmd_dispatch(commands, 120, 68, 1);
//! }
//! let before = profiler.timestamp(commands, Some(vk::PipelineStageFlags::TOP_OF_PIPE));
//! device.cmd_dispatch(commands, 1, 1, 1);
//! profiler.add_between("exposure", before, profiler.timestamp(commands, None));
//!
//! // End `commands` and submit it to `queue`, and then:
//! profiler.end_frame();
//! while let Some(frame) = profiler.take_frame() {
//!     println!("{frame}");
//! }
//! # Ok(()) } }
//! ```

mod batch;
mod counters;
mod functions;
mod performance;
mod replay;

pub use counters::Counted;

use crate::backend::{
    self, Backend, CaptureTool, Commands, Counter, Description, ReadbackRequest, Request, Used,
};
use crate::counters::Readings;
use crate::{Error, Label, Missing, OpenZone, Options, Profiler, Timestamps};
use ash::vk;
use batch::Batches;
use counters::Counters;
use functions::Optional;
use performance::Performance;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use warpglass_runtime::lock;
use warpglass_trace::{Api, Clock, Device, HostNs, Interval};

/// The queue to profile, and what its device has enabled.
#[derive(Clone, Copy)]
#[must_use]
pub struct Setup<'a> {
    instance: &'a ash::Instance,
    physical_device: vk::PhysicalDevice,
    device: &'a ash::Device,
    queue: vk::Queue,
    queue_family: u32,
    host_query_reset: bool,
    debug_utils: bool,
    reserve: usize,
    pipeline_statistics: bool,
    performance_query: Option<&'a ash::Entry>,
    counted: Counted,
}

impl<'a> Setup<'a> {
    /// Describes `queue`, which is of `queue_family`.
    pub fn new(
        instance: &'a ash::Instance,
        physical_device: vk::PhysicalDevice,
        device: &'a ash::Device,
        queue: vk::Queue,
        queue_family: u32,
    ) -> Self {
        Self {
            instance,
            physical_device,
            device,
            queue,
            queue_family,
            host_query_reset: false,
            debug_utils: false,
            reserve: 4096,
            pipeline_statistics: false,
            performance_query: None,
            counted: Counted::Outermost,
        }
    }

    /// Says that the `hostQueryReset` feature is enabled, so that query pools can be added in the
    /// middle of a frame.
    pub fn host_query_reset(self, is_enabled: bool) -> Self {
        Self { host_query_reset: is_enabled, ..self }
    }

    /// Says that the instance has `VK_EXT_debug_utils` enabled, which [`Options::labels`] needs
    /// for other tools. `warpglass record` sees the zones without it.
    pub fn debug_utils(self, is_enabled: bool) -> Self {
        Self { debug_utils: is_enabled, ..self }
    }

    /// Says that the `pipelineStatisticsQuery` feature is enabled, and that a query may stand round
    /// each zone that is not [`uncounted`](Label::uncounted). Such a zone is closed in the command
    /// buffer and subpass that it opened in. It holds no secondary command buffer, and overlaps no
    /// query of the application's own of that type.
    pub fn pipeline_statistics(self, is_enabled: bool) -> Self {
        Self { pipeline_statistics: is_enabled, ..self }
    }

    /// Says that `VK_KHR_performance_query` is enabled with `performanceCounterQueryPools`. Counted
    /// zones keep the rules of [`Self::pipeline_statistics`], and lie outside render passes, because
    /// full barriers isolate them.
    ///
    /// If such counters are asked for, the profiler holds the profiling lock until it is shut down.
    /// Command buffers with zones must be begun after it is made, and be reset or freed before then.
    pub fn performance_query(self, entry: &'a ash::Entry) -> Self {
        Self { performance_query: Some(entry), ..self }
    }

    /// Says which zones can have counters; by default the outermost.
    pub fn counted(self, counted: Counted) -> Self {
        Self { counted, ..self }
    }

    fn has_counters(&self) -> bool {
        self.pipeline_statistics || self.performance_query.is_some()
    }

    /// Without `hostQueryReset`, pools are added only between frames: enough for twice the last
    /// frame, and at least this many zones. The default is 4,096; each recording thread takes 256 at
    /// a time. A zone that finds no pool is [`Missing::NoResources`].
    pub fn reserve(self, zones: usize) -> Self {
        Self { reserve: zones.min(1 << 24), ..self }
    }
}

/// The back end of [`Profiler::vulkan`].
pub struct Vulkan {
    device: ash::Device,
    optional: Optional,
    pools: Mutex<Vec<Pools>>,
    batches: Mutex<Batches>,
    counters: Option<Counters>,
}

/// A pool of timestamps, and one of as many pipeline statistics or null.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Pools {
    timestamps: vk::QueryPool,
    statistics: vk::QueryPool,
}

impl Profiler<Vulkan> {
    /// A profiler for one Vulkan queue. Counters that cannot be read are an error if `setup` offers
    /// some and [`Options::counters`] names them, and otherwise only a warning.
    ///
    /// # Safety
    /// - `setup` is true, and its handles stay valid until the profiler is shut down or dropped.
    /// - No other thread uses the queue during this call, `end_frame`, `shutdown` or the drop.
    /// - A command buffer with zones is unprotected, and is submitted before the `end_frame` of the
    ///   frame in which they were recorded, or never.
    pub unsafe fn vulkan(setup: Setup<'_>, options: Options) -> Result<Self, Error> {
        let Setup { instance, physical_device, device, queue, queue_family, .. } = setup;
        // SAFETY: the caller promises valid handles.
        let (properties, families, memory, optional) = unsafe {
            (
                instance.get_physical_device_properties(physical_device),
                instance.get_physical_device_queue_family_properties(physical_device),
                instance.get_physical_device_memory_properties(physical_device),
                Optional::load(&setup),
            )
        };
        let family =
            families.get(queue_family as usize).ok_or(Error::NoSuchQueueFamily(queue_family))?;
        let draws = family.queue_flags.contains(vk::QueueFlags::GRAPHICS);
        // Other queues can write timestamps, but not copy them.
        let can_copy = draws || family.queue_flags.contains(vk::QueueFlags::COMPUTE);
        let name = properties.device_name_as_c_str().unwrap_or_default();
        let description = Description {
            api: Api::Vulkan,
            device: Device { name: name.to_string_lossy().into_owned(), ..Device::default() },
            queue: if draws { "graphics zones" } else { "compute zones" }.into(),
            clock: Clock {
                period_ns: properties.limits.timestamp_period.into(),
                valid_bits: family.timestamp_valid_bits,
            },
            timestamps: if can_copy && family.timestamp_valid_bits > 0 {
                Timestamps::Anywhere
            } else {
                Timestamps::None
            },
            calibrated: optional.calibrate.is_some(),
            reserve: optional.reset.is_none().then_some(setup.reserve),
        };
        let open = |wanted: &[_]| {
            if description.timestamps == Timestamps::None {
                return Err("this queue cannot time zones".to_owned());
            }
            // SAFETY: the caller promises that `setup` is true.
            unsafe { Counters::open(&setup, (properties.vendor_id, family.queue_flags), wanted) }
        };
        let counters = if setup.has_counters() {
            crate::counters::open(&options, open)?
        } else {
            crate::counters::open_or_warn(&options, open)
        };
        let statistics = counters.as_ref().map_or(0, Counters::statistic_count);
        let batches = Batches::new(queue, queue_family, memory, statistics, optional.layer_labels);
        let backend = Vulkan {
            device: device.clone(),
            optional,
            pools: Mutex::default(),
            batches: Mutex::new(batches),
            counters,
        };
        Ok(backend::profiler(backend, description, options))
    }
}

/// # Safety
/// `device` is valid.
unsafe fn create_pool(device: &ash::Device, slots: u32) -> Result<vk::QueryPool, vk::Result> {
    let info =
        vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(slots);
    // SAFETY: the caller's promise, and a complete description.
    unsafe { device.create_query_pool(&info, None) }
}

fn reason(error: vk::Result) -> Missing {
    if error == vk::Result::ERROR_DEVICE_LOST { Missing::DeviceLost } else { Missing::NoResources }
}

impl Vulkan {
    fn performance(&self) -> Option<MutexGuard<'_, Performance>> {
        self.counters.as_ref()?.performance.as_ref().map(lock)
    }

    /// # Safety
    /// The caller may record to `commands`, and the slot is reset before that is submitted.
    #[inline]
    unsafe fn stamp(
        &self,
        commands: vk::CommandBuffer,
        block: &Pools,
        slot: u32,
        stage: Option<vk::PipelineStageFlags>,
    ) {
        // With both edges at the bottom of the pipe, neighbouring zones add up instead of overlapping.
        let stage = stage.unwrap_or(vk::PipelineStageFlags::BOTTOM_OF_PIPE);
        // SAFETY: the caller's promise.
        unsafe { self.device.cmd_write_timestamp(commands, stage, block.timestamps, slot) };
    }
}

impl Pools {
    fn each(self) -> impl Iterator<Item = vk::QueryPool> {
        [self.timestamps, self.statistics].into_iter().filter(|&pool| pool != vk::QueryPool::null())
    }
}

impl Backend for Vulkan {
    type Block = Pools;
    /// An index into the list of batches, once it has been used.
    type Batch = Option<usize>;
    const SLOTS: u32 = 512;
    const RESETS_BLOCKS: bool = true;
    const KEEPS_STALE_VALUES: bool = false;
    const READINGS: Readings = Readings::Segments;

    fn create_block(&self) -> Option<Pools> {
        let statistics = self.counters.as_ref().map(|it| it.statistics).unwrap_or_default();
        // SAFETY: the device outlives the profiler, and has the features that are used. Nothing else
        // knows the new pools.
        let block = unsafe {
            let timestamps = create_pool(&self.device, Self::SLOTS).ok()?;
            let block =
                Pools { timestamps, statistics: counters::create_pool(&self.device, statistics) };
            if let Some(reset) = self.optional.reset {
                block.each().for_each(|pool| reset(self.device.handle(), pool, 0, Self::SLOTS));
            }
            block
        };
        lock(&self.pools).push(block);
        Some(block)
    }

    fn submit(
        &self,
        batch: &mut Option<usize>,
        request: ReadbackRequest<'_, Pools>,
    ) -> Result<(), Missing> {
        let prepared = request.prepare;
        // SAFETY: the device is valid, the application leaves the queue to us during this call, and a
        // batch is reused only after it was read.
        let submit = |resets: Option<(_, &[u32])>| unsafe {
            lock(&self.batches).submit(&self.device, batch, request, resets)
        };
        let Some(mut performance) = self.performance() else { return submit(None).map_err(reason) };
        performance
            .forget(|(pool, _)| prepared.iter().any(|fresh| fresh.block.timestamps == *pool));
        performance.recycle(|pool, stale| submit(Some((pool, stale)))).map_err(reason)
    }

    fn read(
        &self,
        batch: &mut Option<usize>,
        used: &[Used<Pools>],
        values: &mut Vec<u64>,
    ) -> Poll<Result<Option<u64>, Missing>> {
        let Some(index) = *batch else { return Poll::Ready(Err(Missing::NoResources)) };
        let mut statistics = Vec::new();
        // SAFETY: the device is valid, and `used` is what the batch was submitted with.
        let read =
            unsafe { lock(&self.batches).read(&self.device, index, used, values, &mut statistics) };
        if let (Poll::Ready(Ok(_)), Some(counters)) = (read, &self.counters) {
            counters.gather(used, values, &statistics);
        }
        read.map_err(reason)
    }

    fn counters(&self) -> Option<&Arc<[Counter]>> {
        self.counters.as_ref().map(|counters| &counters.all)
    }

    fn read_counters(&self, _: &[Used<Pools>], values: &mut Vec<f64>) {
        self.counters.iter().for_each(|counters| values.append(&mut lock(&counters.rows)));
    }

    fn capture_tool(&self, _: &Request) -> Option<Result<CaptureTool, String>> {
        Some(CaptureTool::renderdoc())
    }

    fn calibrate(&self) -> Option<(u64, Interval<HostNs>)> {
        // SAFETY: the function is the device's own, and only the device's time domain is asked for.
        let reading = unsafe {
            warpglass_vulkan::calibrate(self.device.handle(), self.optional.calibrate?, false)
        }?;
        Some((reading.raw, reading.when))
    }

    fn close(&self) {
        // SAFETY: the GPU is done with all of these, and nothing uses them afterwards.
        unsafe {
            lock(&self.batches).destroy(&self.device);
            for pool in lock(&self.pools).drain(..).flat_map(Pools::each) {
                self.device.destroy_query_pool(pool, None);
            }
            self.performance().iter_mut().for_each(|performance| performance.destroy());
        }
    }
}

impl Commands for Vulkan {
    type Target = vk::CommandBuffer;
    type Stage = vk::PipelineStageFlags;

    #[inline]
    unsafe fn write(
        &self,
        commands: vk::CommandBuffer,
        block: &Pools,
        slot: u32,
        stage: Option<vk::PipelineStageFlags>,
    ) -> Result<(), Missing> {
        // SAFETY: the caller may record to `commands`, and the slot is reset before that is submitted.
        unsafe { self.stamp(commands, block, slot, stage) };
        Ok(())
    }

    unsafe fn begin_counted(
        profiler: &Profiler<Self>,
        commands: vk::CommandBuffer,
        label: &Label<'_>,
    ) -> Option<OpenZone> {
        // SAFETY: the caller's promise is the same.
        unsafe { counters::begin(profiler, commands, label) }
    }

    unsafe fn end_counted(profiler: &Profiler<Self>, commands: vk::CommandBuffer, zone: OpenZone) {
        // SAFETY: the caller's promise is the same.
        unsafe { counters::end(profiler, commands, zone) }
    }

    fn is_replaying(&self, commands: vk::CommandBuffer) -> bool {
        self.performance().is_some_and(|performance| performance.scripts.is_replaying(commands))
    }

    unsafe fn push_label(&self, commands: vk::CommandBuffer, name: &str, color: u32) -> bool {
        let Some((begin, _)) = self.optional.labels else { return false };
        let [_, red, green, blue] = color.to_be_bytes().map(|part| f32::from(part) / 255.0);
        let info =
            vk::DebugUtilsLabelEXT::default().color([red, green, blue, f32::from(color != 0)]);
        // SAFETY: the extension or our layer is there, and the name is terminated and outlives the call.
        functions::with_c_name(name, |name| unsafe {
            begin(commands, &vk::DebugUtilsLabelEXT { p_label_name: name, ..info });
        });
        true
    }

    unsafe fn pop_label(&self, commands: vk::CommandBuffer) {
        if let Some((_, end)) = self.optional.labels {
            // SAFETY: the extension or our layer is there, and a label is open.
            unsafe { end(commands) };
        }
    }
}
