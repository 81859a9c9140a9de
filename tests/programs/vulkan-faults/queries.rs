//! Query pools that are refused, and results that are wrong.

use std::collections::HashMap;
use std::ffi::c_void;

use ash::vk;

use crate::clock::{Clock, now_ns};
use crate::faults::{FAULTS, Results, log};
use crate::loader::device_of;

hooks! {
    b"vkCreateQueryPool" => create_pool,
    b"vkGetQueryPoolResults" => get_results,
    b"vkCmdResetQueryPool" => reset,
    b"vkCmdDispatch" => dispatch,
    b"vkCmdPipelineBarrier" => barrier,
    b"vkCmdWriteTimestamp" => write_timestamp,
    b"vkCmdBeginRenderPass" => begin_pass,
    b"vkCmdEndRenderPass" => end_pass,
    b"vkCmdBeginRendering" => begin_rendering,
    b"vkCmdEndRendering" => end_rendering,
}

const TRIGGER_WIDTH: u32 = 13;
const STALE_NS: u64 = 2_000_000_000;

type Slot = (vk::QueryPool, u32);

#[derive(Default)]
pub struct Queries {
    pools: u32,
    kinds: HashMap<vk::QueryPool, vk::QueryType>,
    /// When the spell began and ended, in true time.
    spell: (Option<u64>, Option<u64>),
    /// How often each late result, known by its true time, has been asked for.
    asks: HashMap<u64, u32>,
    /// Buffers inside a render pass, and the first slot written there.
    passes: HashMap<vk::CommandBuffer, Option<Slot>>,
    /// Slots that repeat the value of the first in their pass.
    followers: HashMap<Slot, Slot>,
    last_read: HashMap<Slot, u64>,
    pipes: HashMap<vk::CommandBuffer, Pipe>,
}

/// What a command buffer has had since its last barrier.
#[derive(Default)]
struct Pipe {
    dispatches: u32,
    last_stamp: Option<Slot>,
}

/// A run of timestamp results as a caller wants them laid out.
#[derive(Clone, Copy)]
pub struct Layout {
    pub pool: vk::QueryPool,
    pub first: u32,
    pub count: u32,
    pub stride: u64,
    pub flags: vk::QueryResultFlags,
}

impl Queries {
    /// A secondary may lie inside a pass from its start.
    pub fn begin(&mut self, buffer: vk::CommandBuffer, usage: vk::CommandBufferUsageFlags) {
        match usage.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE) {
            true => self.passes.insert(buffer, None),
            false => self.passes.remove(&buffer),
        };
    }

    pub fn holds_timestamps(&self, pool: vk::QueryPool) -> bool {
        self.kinds.get(&pool) == Some(&vk::QueryType::TIMESTAMP)
    }

    pub fn in_spell(&self, true_ns: u64) -> bool {
        let (began, ended) = self.spell;
        began.is_some_and(|began| began <= true_ns) && ended.is_none_or(|ended| true_ns < ended)
    }

    /// Writes what the faulty device makes of the true results in `from` to `to`, which may be
    /// the same. `can_retry` is false for a copy, which is made once and so cannot be late.
    /// Returns whether all were available.
    pub unsafe fn falsify(
        &mut self,
        clock: &Clock,
        layout: Layout,
        from: *const u64,
        to: *mut u64,
        can_retry: bool,
    ) -> bool {
        assert!(layout.flags.contains(vk::QueryResultFlags::TYPE_64));
        let flagged = layout.flags.contains(vk::QueryResultFlags::WITH_AVAILABILITY);
        let mut all = true;
        for index in 0..layout.count {
            let offset = (u64::from(index) * layout.stride) as usize;
            let (from, to) = (from.byte_add(offset), to.byte_add(offset));
            let ticks = (!flagged || *from.add(1) != 0)
                .then(|| self.ticks(clock, (layout.pool, layout.first + index), *from, can_retry))
                .flatten();
            // An unavailable value is garbage: make it garbage that looks plausible.
            to.write_volatile(ticks.unwrap_or_else(|| clock.ticks(now_ns())));
            if flagged {
                to.add(1).write_volatile(ticks.is_some().into());
            }
            all &= ticks.is_some();
        }
        all
    }

    fn ticks(
        &mut self,
        clock: &Clock,
        slot: Slot,
        mut true_ns: u64,
        can_retry: bool,
    ) -> Option<u64> {
        log("stamp", true_ns);
        if FAULTS.tiler || FAULTS.pipelined {
            if let Some(&first) =
                self.followers.get(&slot).and_then(|first| self.last_read.get(first))
            {
                log("equalled", true_ns);
                true_ns = first;
            }
            self.last_read.insert(slot, true_ns);
        }
        let Some(fault) = FAULTS.results.filter(|_| self.in_spell(true_ns)) else {
            return Some(clock.ticks(true_ns));
        };
        log("spoiled", true_ns);
        match fault {
            Results::Late => {
                let asks = self.asks.entry(true_ns).or_default();
                *asks += 1;
                (*asks > 2 || !can_retry).then(|| clock.ticks(true_ns))
            }
            Results::Unavailable => None,
            Results::Zero => Some(0),
            Results::Stale => Some(clock.ticks(true_ns - STALE_NS)),
            // Mirrored round the first one read, so that it at least lies in the submission.
            Results::Backwards => {
                let pivot = *self.last_read.entry(Slot::default()).or_insert(true_ns);
                Some(clock.ticks(2 * pivot - true_ns))
            }
        }
    }
}

unsafe extern "system" fn create_pool(
    handle: vk::Device,
    info: &vk::QueryPoolCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::QueryPool,
) -> vk::Result {
    let device = device_of(handle);
    let queries = &mut device.state().queries;
    if FAULTS.pools.is_some_and(|limit| queries.pools >= limit) {
        log("refused", info.query_count.into());
        return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
    }
    let result = (device.next.fp_v1_0().create_query_pool)(handle, info, allocator, out);
    if result == vk::Result::SUCCESS {
        log("pool", info.query_count.into());
        queries.pools += 1;
        queries.kinds.insert(*out, info.query_type);
    }
    result
}

unsafe extern "system" fn get_results(
    handle: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    size: usize,
    data: *mut c_void,
    stride: u64,
    flags: vk::QueryResultFlags,
) -> vk::Result {
    let device = device_of(handle);
    let next = device.next.fp_v1_0().get_query_pool_results;
    let result = next(handle, pool, first, count, size, data, stride, flags);
    let mut state = device.state();
    if state.lost {
        return vk::Result::ERROR_DEVICE_LOST;
    }
    let readable = result == vk::Result::SUCCESS
        || result == vk::Result::NOT_READY
            && flags.contains(vk::QueryResultFlags::WITH_AVAILABILITY);
    if !readable || !state.queries.holds_timestamps(pool) {
        return result;
    }
    log("read", count.into());
    let layout = Layout { pool, first, count, stride, flags };
    match state.queries.falsify(&device.clock, layout, data.cast(), data.cast(), true) {
        true => result,
        false => vk::Result::NOT_READY,
    }
}

unsafe extern "system" fn reset(
    buffer: vk::CommandBuffer,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
) {
    if !FAULTS.skip_resets {
        device_of(buffer).next.cmd_reset_query_pool(buffer, pool, first, count);
    }
}

unsafe extern "system" fn dispatch(buffer: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let device = device_of(buffer);
    match (&mut device.state().queries.spell, x == TRIGGER_WIDTH) {
        ((edge @ None, _), true) | ((Some(_), edge @ None), false) => *edge = Some(now_ns()),
        _ => {}
    }
    device.state().queries.pipes.entry(buffer).or_default().dispatches += 1;
    device.next.cmd_dispatch(buffer, x, y, z);
}

#[allow(clippy::too_many_arguments, reason = "this is Vulkan's signature")]
unsafe extern "system" fn barrier(
    buffer: vk::CommandBuffer,
    from: vk::PipelineStageFlags,
    to: vk::PipelineStageFlags,
    flags: vk::DependencyFlags,
    memory_count: u32,
    memory: *const vk::MemoryBarrier,
    buffer_count: u32,
    buffers: *const vk::BufferMemoryBarrier,
    image_count: u32,
    images: *const vk::ImageMemoryBarrier,
) {
    let device = device_of(buffer);
    if from != vk::PipelineStageFlags::TOP_OF_PIPE {
        device.state().queries.pipes.remove(&buffer);
    }
    let next = device.next.fp_v1_0().cmd_pipeline_barrier;
    next(buffer, from, to, flags, memory_count, memory, buffer_count, buffers, image_count, images);
}

unsafe extern "system" fn write_timestamp(
    buffer: vk::CommandBuffer,
    stage: vk::PipelineStageFlags,
    pool: vk::QueryPool,
    index: u32,
) {
    let device = device_of(buffer);
    log("written", index.into());
    let queries = &mut device.state().queries;
    let slot = (pool, index);
    let pipe = queries.pipes.entry(buffer).or_default();
    let overtaken = pipe.last_stamp.filter(|_| pipe.dispatches > 1);
    pipe.last_stamp = (pipe.dispatches > 0).then_some(slot);
    let first_in_pass = queries.passes.get_mut(&buffer).map(|first| *first.get_or_insert(slot));
    match if FAULTS.pipelined { overtaken } else { first_in_pass.filter(|&first| first != slot) } {
        Some(first) => queries.followers.insert(slot, first),
        None => queries.followers.remove(&slot),
    };
    device.next.cmd_write_timestamp(buffer, stage, pool, index);
}

unsafe extern "system" fn begin_pass(
    buffer: vk::CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    contents: vk::SubpassContents,
) {
    let device = device_of(buffer);
    device.state().queries.passes.insert(buffer, None);
    device.next.cmd_begin_render_pass(buffer, info, contents);
}

unsafe extern "system" fn end_pass(buffer: vk::CommandBuffer) {
    let device = device_of(buffer);
    device.state().queries.passes.remove(&buffer);
    device.next.cmd_end_render_pass(buffer);
}

unsafe extern "system" fn begin_rendering(buffer: vk::CommandBuffer, info: &vk::RenderingInfo) {
    let device = device_of(buffer);
    device.state().queries.passes.insert(buffer, None);
    device.next.cmd_begin_rendering(buffer, info);
}

unsafe extern "system" fn end_rendering(buffer: vk::CommandBuffer) {
    let device = device_of(buffer);
    device.state().queries.passes.remove(&buffer);
    device.next.cmd_end_rendering(buffer);
}
