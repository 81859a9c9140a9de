//! Zones in Vulkan command buffers, through [`ash`].
//!
//! No extension or feature is needed. If the device has `VK_KHR_calibrated_timestamps` or its `EXT`
//! twin enabled, that is used. Each `end_frame` submits one small command buffer, which copies the
//! frame's timestamps to mapped memory and resets their queries.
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
mod functions;

use crate::backend::{self, Backend, Cargo, Commands, Description, Used};
use crate::{Error, Missing, Options, Profiler, Timestamps};
use ash::vk;
use batch::Batches;
use functions::Optional;
use std::sync::Mutex;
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
        }
    }

    /// Says that the `hostQueryReset` feature is enabled, so that query pools can be added in the
    /// middle of a frame.
    pub fn host_query_reset(self, is_enabled: bool) -> Self {
        Self { host_query_reset: is_enabled, ..self }
    }

    /// Says that the instance has `VK_EXT_debug_utils` enabled, which [`Options::labels`] needs.
    pub fn debug_utils(self, is_enabled: bool) -> Self {
        Self { debug_utils: is_enabled, ..self }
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
    pools: Mutex<Vec<vk::QueryPool>>,
    batches: Mutex<Batches>,
}

impl Profiler<Vulkan> {
    /// A profiler for one Vulkan queue.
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
        let backend = Vulkan {
            device: device.clone(),
            optional,
            pools: Mutex::default(),
            batches: Mutex::new(Batches::new(queue, queue_family, memory)),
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

impl Backend for Vulkan {
    type Block = vk::QueryPool;
    /// An index into the list of batches, once it has been used.
    type Batch = Option<usize>;
    const SLOTS: u32 = 512;
    const RESETS_BLOCKS: bool = true;

    fn create_block(&self) -> Option<vk::QueryPool> {
        // SAFETY: the device outlives the profiler.
        let pool = unsafe { create_pool(&self.device, Self::SLOTS) }.ok()?;
        if let Some(reset) = self.optional.reset {
            // SAFETY: the feature is enabled, and nothing uses the new pool.
            unsafe { reset(self.device.handle(), pool, 0, Self::SLOTS) };
        }
        lock(&self.pools).push(pool);
        Some(pool)
    }

    fn submit(
        &self,
        batch: &mut Option<usize>,
        cargo: Cargo<'_, vk::QueryPool>,
    ) -> Result<(), Missing> {
        // SAFETY: the device is valid, the application leaves the queue to us during this call, and a
        // batch is reused only after it was read.
        unsafe { lock(&self.batches).submit(&self.device, batch, cargo) }.map_err(reason)
    }

    fn read(
        &self,
        batch: &mut Option<usize>,
        used: &[Used<vk::QueryPool>],
        values: &mut Vec<u64>,
    ) -> Poll<Result<Option<u64>, Missing>> {
        let Some(index) = *batch else { return Poll::Ready(Err(Missing::NoResources)) };
        // SAFETY: the device is valid, and `used` is what the batch was submitted with.
        unsafe { lock(&self.batches).read(&self.device, index, used, values) }.map_err(reason)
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
            lock(&self.pools).drain(..).for_each(|pool| self.device.destroy_query_pool(pool, None));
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
        &pool: &vk::QueryPool,
        slot: u32,
        stage: Option<vk::PipelineStageFlags>,
    ) -> Result<(), Missing> {
        // With both edges at the bottom of the pipe, neighbouring zones add up instead of overlapping.
        let stage = stage.unwrap_or(vk::PipelineStageFlags::BOTTOM_OF_PIPE);
        // SAFETY: the caller may record to `commands`, and the slot is reset before that is submitted.
        unsafe { self.device.cmd_write_timestamp(commands, stage, pool, slot) };
        Ok(())
    }

    unsafe fn push_label(&self, commands: vk::CommandBuffer, name: &str, color: u32) -> bool {
        let Some((begin, _)) = self.optional.labels else { return false };
        let [_, red, green, blue] = color.to_be_bytes().map(|part| f32::from(part) / 255.0);
        let info =
            vk::DebugUtilsLabelEXT::default().color([red, green, blue, f32::from(color != 0)]);
        // SAFETY: the extension is enabled, and the name is terminated and outlives the call.
        functions::with_c_name(name, |name| unsafe {
            begin(commands, &vk::DebugUtilsLabelEXT { p_label_name: name, ..info });
        });
        true
    }

    unsafe fn pop_label(&self, commands: vk::CommandBuffer) {
        if let Some((_, end)) = self.optional.labels {
            // SAFETY: the extension is enabled, and a label is open.
            unsafe { end(commands) };
        }
    }
}
