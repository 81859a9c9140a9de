//! The queries of `VK_KHR_performance_query`, and running work again for their later passes.

use super::{Pools, Setup, Vulkan};
use crate::backend::{Backend, Cargo, Used};
use crate::{Error, Profiler};
use ash::prelude::VkResult;
use ash::{khr, vk};
use rustc_hash::FxHashMap;
use std::task::Poll;
use warpglass_runtime::{lock, warn};
use warpglass_vulkan::counters::{Set, decode, lock_refusal};

/// All stretches that are on their way share one pool, since most drivers let a command buffer use
/// no more than one.
const QUERIES: u32 = 1024;

const LOCK_TIMEOUT_NS: u64 = 1_000_000_000;

/// A block's pool of timestamps, and a slot of it.
type Slot = (vk::QueryPool, u32);

struct Taken {
    index: u32,
    commands: vk::CommandBuffer,
    has_all_passes: bool,
}

/// A pool of performance queries, and the device's profiling lock.
pub(super) struct Performance {
    device: ash::Device,
    extension: khr::performance_query::Device,
    set: Set,
    pub pool: vk::QueryPool,
    free: Vec<u32>,
    taken: FxHashMap<Slot, Taken>,
    to_reset: Vec<u32>,
    /// The batch that replays use.
    batch: Option<usize>,
    has_lacked_queries: bool,
    has_lacked_passes: bool,
}

impl Performance {
    /// # Safety
    /// `setup` is true and has the extension, and `set` is of its queue family.
    pub unsafe fn open(setup: &Setup<'_>, vendor_id: u32, set: Set) -> Result<Self, String> {
        let extension = khr::performance_query::Device::new(setup.instance, setup.device);
        let mut counters = vk::QueryPoolPerformanceCreateInfoKHR::default()
            .queue_family_index(setup.queue_family)
            .counter_indices(&set.indices);
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::PERFORMANCE_QUERY_KHR)
            .query_count(QUERIES)
            .push_next(&mut counters);
        // SAFETY: the caller's promise; the lock is released only if it was acquired.
        let pool = unsafe {
            let lock = vk::AcquireProfilingLockInfoKHR::default().timeout(LOCK_TIMEOUT_NS);
            extension.acquire_profiling_lock(&lock).map_err(|it| lock_refusal(vendor_id, it))?;
            setup.device.create_query_pool(&info, None).map_err(|error| {
                extension.release_profiling_lock();
                format!("the driver refused a pool of performance queries ({error:?})")
            })?
        };
        Ok(Self {
            device: setup.device.clone(),
            extension,
            set,
            pool,
            free: Vec::new(),
            taken: FxHashMap::default(),
            to_reset: (0..QUERIES).rev().collect(),
            batch: None,
            has_lacked_queries: false,
            has_lacked_passes: false,
        })
    }

    /// A query for the stretch of `commands` that starts at `slot`.
    pub fn take(&mut self, slot: Slot, commands: vk::CommandBuffer) -> Option<u32> {
        let Some(index) = self.free.pop() else {
            if !std::mem::replace(&mut self.has_lacked_queries, true) {
                warn(&format!(
                    "some zones lack performance counters, since all {QUERIES} queries await the GPU"
                ));
            }
            return None;
        };
        let taken = Taken { index, commands, has_all_passes: self.set.passes <= 1 };
        self.to_reset.extend(self.taken.insert(slot, taken).map(|earlier| earlier.index));
        Some(index)
    }

    /// Appends the counters of the stretch that starts at `slot`, or NaN. Its frame is done.
    pub fn read(&mut self, slot: Slot, has_run: bool, rows: &mut Vec<f64>) {
        let first = rows.len();
        rows.resize(first + self.set.indices.len(), f64::NAN);
        let Some(Taken { index, has_all_passes, .. }) = self.taken.remove(&slot) else { return };
        self.to_reset.push(index);
        if has_run && !has_all_passes && !std::mem::replace(&mut self.has_lacked_passes, true) {
            warn(&format!(
                "these counters need {} passes, so only zones whose command buffer the program \
                 replays have them",
                self.set.passes
            ));
        }
        if !(has_run && has_all_passes) {
            return;
        }
        let mut results = vec![vk::PerformanceCounterResultKHR { uint64: 0 }; rows.len() - first];
        let bytes = size_of_val(results.as_slice());
        // SAFETY: every pass of the query has been submitted, and there is room for its counters.
        let outcome = unsafe {
            (self.device.fp_v1_0().get_query_pool_results)(
                self.device.handle(),
                self.pool,
                index,
                1,
                bytes,
                results.as_mut_ptr().cast(),
                bytes as u64,
                vk::QueryResultFlags::empty(),
            )
        };
        if outcome == vk::Result::SUCCESS {
            let values = self.set.storages.iter().zip(results);
            rows.truncate(first);
            rows.extend(values.map(|(&storage, result)| decode(storage, result)));
        }
    }

    /// Takes back the queries of a block whose frame was not read.
    pub fn forget(&mut self, block: vk::QueryPool) {
        let abandoned = self.taken.extract_if(|(pool, _), _| *pool == block);
        self.to_reset.extend(abandoned.map(|(_, taken)| taken.index));
    }

    /// Has `reset` reset each query that was read, in a submission that precedes the application's
    /// next. They are free once `reset` has succeeded.
    pub fn recycle(
        &mut self,
        reset: impl FnOnce(vk::QueryPool, &[u32]) -> VkResult<()>,
    ) -> VkResult<()> {
        reset(self.pool, &self.to_reset)?;
        self.free.append(&mut self.to_reset);
        Ok(())
    }

    /// # Safety
    /// No command buffer with one of the queries is pending, and this is not used again.
    pub unsafe fn destroy(&mut self) {
        // SAFETY: the caller's promise, and the lock is ours.
        unsafe {
            self.device.destroy_query_pool(self.pool, None);
            self.extension.release_profiling_lock();
        }
    }
}

impl Profiler<Vulkan> {
    /// Declares that command buffers which were just submitted may run again, so that their zones
    /// can have performance counters that need several passes.
    ///
    /// If there are such counters, this submits the buffers once for each further pass, and waits for
    /// the queue before and after each. Otherwise it does nothing. Times and pipeline statistics stay
    /// those of the application's own submission.
    ///
    /// # Safety
    /// - The buffers are primaries that were submitted once in this frame, with no pass index, and
    ///   are not `ONE_TIME_SUBMIT`. They are fit to run again at once, with no semaphore.
    /// - No other thread uses the queue during this call.
    pub unsafe fn replay(&self, buffers: &[vk::CommandBuffer]) -> Result<(), Error> {
        let performance = self.backend.counters.as_ref().and_then(|it| it.performance.as_ref());
        let Some(performance) = performance else { return Ok(()) };
        let is_waiting = |taken: &Taken| !taken.has_all_passes && buffers.contains(&taken.commands);
        let (passes, mut batch) = match &mut *lock(performance) {
            own if own.taken.values().any(is_waiting) => (own.set.passes, own.batch.take()),
            _ => return Ok(()),
        };
        self.note_mode("replay", "Command buffers were replayed, for counters of several passes.");
        // SAFETY: the caller's promise is the same.
        let outcome = unsafe { self.backend.replay(buffers, passes, &mut batch) };
        let mut performance = lock(performance);
        performance.batch = batch;
        outcome.map_err(|error| Error::Call { call: "replaying", code: error.as_raw() })?;
        let replayed = performance.taken.values_mut().filter(|taken| is_waiting(taken));
        replayed.for_each(|taken| taken.has_all_passes = true);
        Ok(())
    }
}

impl Vulkan {
    /// Each pass writes the buffers' timestamps and statistics again. So those of the first are
    /// rescued, and all are reset after each pass.
    ///
    /// # Safety
    /// As for [`Profiler::replay`].
    unsafe fn replay(
        &self,
        buffers: &[vk::CommandBuffer],
        passes: u32,
        batch: &mut Option<usize>,
    ) -> VkResult<()> {
        let Some(counters) = &self.counters else { return Ok(()) };
        let whole = |&block: &Pools| Used { block, slots: Self::SLOTS, previous: Vec::new() };
        let blocks: Vec<_> = lock(&self.pools).iter().map(whole).collect();
        let (device, mut batches) = (&self.device, lock(&self.batches));
        let (queue, mut timestamps, mut statistics) = (batches.queue, Vec::new(), Vec::new());
        // SAFETY: the queue is ours, and is idle whenever the batch or the buffers are submitted.
        unsafe {
            batches.submit(device, batch, Cargo { used: &blocks, prepare: &[] }, None)?;
            device.queue_wait_idle(queue)?;
            let index = batch.ok_or(vk::Result::ERROR_UNKNOWN)?;
            if let Poll::Ready(read) =
                batches.read(device, index, &blocks, &mut timestamps, &mut statistics)
            {
                read?;
            }
            // Earlier frames have been copied out and reset, so whatever is there is of this one.
            let count = counters.statistic_count();
            let slots =
                blocks.iter().flat_map(|it| (0..it.slots).map(|slot| (it.block.timestamps, slot)));
            let written = slots.zip(timestamps).enumerate().filter(|(_, (_, time))| *time != 0);
            lock(&counters.rescued).extend(written.map(|(index, (slot, time))| {
                (slot, (time, statistics[index * count..][..count].to_vec()))
            }));

            for pass in 1..passes {
                let mut pass =
                    vk::PerformanceQuerySubmitInfoKHR::default().counter_pass_index(pass);
                let info = vk::SubmitInfo::default().command_buffers(buffers).push_next(&mut pass);
                device.queue_submit(queue, &[info], vk::Fence::null())?;
                batches.submit(device, batch, Cargo { used: &[], prepare: &blocks }, None)?;
                device.queue_wait_idle(queue)?;
            }
        }
        Ok(())
    }
}
