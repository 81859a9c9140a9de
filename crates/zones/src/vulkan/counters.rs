//! Pipeline statistics and performance queries round zones.

use super::performance::Performance;
use super::{Pools, Setup, Vulkan};
use crate::backend::{self, Backend, Counter, Used};
use crate::counters::stretches::{self, Query, Target};
use crate::{Label, Missing, OpenZone, Profiler, Timestamps};
use ash::vk::{self, Handle};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use warpglass_runtime::counters::Wanted;
use warpglass_runtime::lock;

/// Which zones get counters. See [`Setup::counted`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counted {
    /// Those that lie in no other counted zone of their command buffer.
    #[default]
    Outermost,
    /// All. Where one lies inside a render pass, so must the counted zones round it. A counter that
    /// is averaged, such as a percentage, is known only for the innermost.
    Nested,
    /// The outermost, each of which is the first and last thing in its command buffer, as
    /// performance counters of command-buffer scope need.
    WholeBuffers,
}

/// A timestamp, and the statistics of the stretch that starts at it.
type Reading = (u64, Vec<f64>);

pub(super) struct Counters {
    /// The statistics, and then the performance counters.
    pub all: Arc<[Counter]>,
    pub statistics: vk::QueryPipelineStatisticFlags,
    pub performance: Option<Mutex<Performance>>,
    counted: Counted,
    /// What slots held before a replay overwrote them.
    pub rescued: Mutex<FxHashMap<(vk::QueryPool, u32), Reading>>,
    /// The rows of the batch that was read last.
    pub rows: Mutex<Vec<f64>>,
}

impl Counters {
    /// # Safety
    /// `setup` is true, and its queue family has `flags`.
    pub unsafe fn open(
        setup: &Setup<'_>,
        (vendor_id, flags): (u32, vk::QueueFlags),
        wanted: &[Wanted],
    ) -> Result<Self, String> {
        if !setup.has_counters() {
            return Err("the program has not said that its device has pipelineStatisticsQuery or \
                        VK_KHR_performance_query enabled"
                .to_owned());
        }
        let functions = setup
            .performance_query
            .map(|entry| ash::khr::performance_query::Instance::new(entry, setup.instance));
        // SAFETY: the caller's promise.
        let choice = unsafe {
            warpglass_vulkan::counters::choose(
                setup.physical_device,
                setup.queue_family,
                flags,
                setup.pipeline_statistics,
                functions.as_ref().map(|functions| functions.fp()),
                wanted,
            )
        }?;
        crate::counters::warn_of_absent(&choice.absent);
        let mut all = choice.statistic_counters;
        let mut performance = None;
        if let Some(set) = choice.performance {
            let needs_whole = set.scope == vk::PerformanceCounterScopeKHR::COMMAND_BUFFER;
            if needs_whole && setup.counted != Counted::WholeBuffers {
                return Err("one of these counters covers only whole command buffers, and the \
                            program has not said that its zones do"
                    .to_owned());
            }
            all.extend_from_slice(&set.counters);
            // SAFETY: the caller's promise, and the set is of this queue family.
            performance = Some(Mutex::new(unsafe { Performance::open(setup, vendor_id, set) }?));
        }
        Ok(Self {
            all: all.into(),
            statistics: choice.statistics,
            performance,
            counted: setup.counted,
            rescued: Mutex::default(),
            rows: Mutex::default(),
        })
    }

    pub fn statistic_count(&self) -> usize {
        self.statistics.as_raw().count_ones() as usize
    }

    /// Makes the rows of a batch that is done, from its `statistics`, and mends its `timestamps`.
    pub fn gather(&self, used: &[Used<Pools>], timestamps: &mut [u64], statistics: &[f64]) {
        let (mut rows, mut rescued) = (lock(&self.rows), lock(&self.rescued));
        let (mut performance, count) =
            (self.performance.as_ref().map(lock), self.statistic_count());
        let slots =
            used.iter().flat_map(|it| (0..it.slots).map(|slot| (it.block.timestamps, slot)));
        for (index, (slot, timestamp)) in slots.zip(timestamps).enumerate() {
            match rescued.remove(&slot) {
                Some((first_time, first_statistics)) => {
                    *timestamp = first_time;
                    rows.extend(first_statistics);
                }
                None => rows.extend(&statistics[index * count..][..count]),
            }
            if let Some(performance) = &mut performance {
                performance.read(slot, *timestamp != 0, &mut rows);
            }
        }
    }

    /// Forgets what is kept for a block that was given up, and is about to be used again.
    pub fn forget(&self, block: Pools) {
        lock(&self.rescued).retain(|(pool, _), _| *pool != block.timestamps);
        if let Some(performance) = &self.performance {
            lock(performance).forget(block.timestamps);
        }
    }
}

/// A command buffer that the caller may record to, at a point where [`Setup`] allows a query's edge.
struct Recording<'a> {
    device: &'a ash::Device,
    counters: &'a Counters,
    commands: vk::CommandBuffer,
}

impl Recording<'_> {
    /// Hardware counters see everything that runs, so no work may straddle an edge.
    fn barrier(&self) {
        use vk::AccessFlags as Access;
        let (all, access) =
            (vk::PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
        let memory = [vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: with performance queries, counted zones lie outside render passes.
        unsafe {
            self.device.cmd_pipeline_barrier(self.commands, all, all, flags, &memory, &[], &[])
        };
    }

    fn barrier_outside_query(&self) {
        if self.counters.counted != Counted::WholeBuffers {
            self.barrier();
        }
    }
}

impl Target<Pools> for Recording<'_> {
    fn key(&self) -> u64 {
        self.commands.as_raw()
    }

    fn nests(&self) -> bool {
        self.counters.counted == Counted::Nested
    }

    fn begin_query(&mut self, block: &Pools, slot: u32) -> Query {
        let flags = vk::QueryControlFlags::empty();
        // SAFETY: no query of either type is active, and each is reset before it is submitted.
        let begin =
            |pool, index| unsafe { self.device.cmd_begin_query(self.commands, pool, index, flags) };
        let shared = self.counters.performance.as_ref().and_then(|performance| {
            let mut performance = lock(performance);
            let index = performance.take((block.timestamps, slot), self.commands)?;
            self.barrier_outside_query();
            begin(performance.pool, index);
            Some(index)
        });
        if !block.statistics.is_null() {
            begin(block.statistics, slot);
        }
        Query { pool: block.statistics.as_raw(), slot, shared }
    }

    fn end_query(&mut self, Query { pool, slot, shared }: Query) {
        // SAFETY: the query is active in this command buffer.
        let end = |pool, index| unsafe { self.device.cmd_end_query(self.commands, pool, index) };
        if pool != 0 {
            end(vk::QueryPool::from_raw(pool), slot);
        }
        if let Some((index, performance)) = shared.zip(self.counters.performance.as_ref()) {
            self.barrier();
            end(lock(performance).pool, index);
            self.barrier_outside_query();
        }
    }
}

impl Vulkan {
    fn recording(&self, commands: vk::CommandBuffer) -> Option<Recording<'_>> {
        Some(Recording { device: &self.device, counters: self.counters.as_ref()?, commands })
    }
}

/// Opens a zone, unless no counters are read. The query comes first, as some scopes demand.
///
/// # Safety
/// As for [`Profiler::begin`].
pub(super) unsafe fn begin(
    profiler: &Profiler<Vulkan>,
    commands: vk::CommandBuffer,
    label: &Label<'_>,
) -> Option<OpenZone> {
    let (mut recording, mut edge) = (profiler.backend.recording(commands)?, None);
    let mut zone = backend::begin(profiler, label, Timestamps::Anywhere, |&block, slot, _| {
        edge = Some((block, slot));
        Ok(())
    });
    if let Some((block, slot)) = edge {
        stretches::open(profiler, (&mut zone, label), &mut recording, (&block, slot));
        // SAFETY: the caller's promise.
        unsafe { profiler.backend.stamp(commands, &block, slot, None) };
    }
    Some(zone)
}

/// Closes a zone that [`begin`] started counting.
///
/// # Safety
/// As for [`Profiler::end`].
pub(super) unsafe fn end(profiler: &Profiler<Vulkan>, commands: vk::CommandBuffer, zone: OpenZone) {
    let Some(mut recording) = profiler.backend.recording(commands) else { return };
    stretches::close(profiler, zone, &mut recording, |_, block, slot| {
        // SAFETY: the caller's promise.
        unsafe { profiler.backend.stamp(commands, block, slot, None) };
        Ok::<(), Missing>(())
    });
}

/// A pool with a statistics query for each slot of a block, or null.
///
/// # Safety
/// `device` is valid, and has the feature if `statistics` names any.
pub(super) unsafe fn create_pool(
    device: &ash::Device,
    statistics: vk::QueryPipelineStatisticFlags,
) -> vk::QueryPool {
    let info = vk::QueryPoolCreateInfo::default()
        .query_type(vk::QueryType::PIPELINE_STATISTICS)
        .pipeline_statistics(statistics)
        .query_count(Vulkan::SLOTS);
    // SAFETY: the caller's promise, and a complete description.
    let create = || unsafe { device.create_query_pool(&info, None) }.ok();
    (!statistics.is_empty()).then(create).flatten().unwrap_or_default()
}
