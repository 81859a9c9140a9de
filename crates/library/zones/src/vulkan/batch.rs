//! The command buffer that follows each frame and copies its timestamps to mapped memory.
//!
//! `vkGetQueryPoolResults` would be simpler, but some drivers wait for the whole device in it.

use super::functions::{Labels, with_c_name};
use super::{Pools, Vulkan, create_pool};
use crate::backend::{Backend, ReadbackRequest, Used};
use ash::prelude::VkResult;
use ash::vk;
use std::task::Poll;
use warpglass_trace::Kernel;

const WORD_BYTES: u64 = size_of::<u64>() as u64;

/// Some queries of a pool that is no block's, to be reset too.
pub(super) type Resets<'a> = Option<(vk::QueryPool, &'a [u32])>;

/// A batch's buffer holds the marker, each block's timestamps, and then each block's statistics. A
/// query's values are followed by a word that says whether they were written.
pub(super) struct Batches {
    queue: vk::Queue,
    /// How many values a statistics query has.
    statistics: usize,
    family: u32,
    memory: vk::PhysicalDeviceMemoryProperties,
    /// With these, `record` tells our commands from the program's.
    labels: Option<Labels>,
    all: Vec<Batch>,
}

/// Each handle is null until it has been made.
#[derive(Default)]
struct Batch {
    command_pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    /// One query, for reading the clock.
    marker: vk::QueryPool,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    /// The exposed address of the mapped words, and how many fit.
    address: usize,
    capacity: u64,
}

impl Batches {
    pub fn new(
        queue: vk::Queue,
        family: u32,
        memory: vk::PhysicalDeviceMemoryProperties,
        statistics: usize,
        labels: Option<Labels>,
    ) -> Self {
        Self { queue, statistics, family, memory, labels, all: Vec::new() }
    }

    /// The queue, and its family.
    pub fn queue(&self) -> (vk::Queue, u32) {
        (self.queue, self.family)
    }

    /// How many words the timestamps take, and how many the statistics.
    fn words(&self, used: &[Used<Pools>]) -> (usize, usize) {
        let slots: usize = used.iter().map(|used| used.slots as usize).sum();
        (2 * (1 + slots), if self.statistics == 0 { 0 } else { slots * (self.statistics + 1) })
    }

    /// # Safety
    /// `device` is the queue's, no other thread uses the queue, and the batch is not in flight.
    pub unsafe fn submit(
        &mut self,
        device: &ash::Device,
        index: &mut Option<usize>,
        request: ReadbackRequest<'_, Pools>,
        resets: Resets<'_>,
    ) -> VkResult<()> {
        let words = self.words(request.used);
        let index = *index.get_or_insert_with(|| {
            self.all.push(Batch::default());
            self.all.len() - 1
        });
        let batch = &mut self.all[index];
        // SAFETY: the caller's promise; each step completes what the next one uses.
        unsafe {
            batch.create_objects(device, self.family)?;
            batch.make_room(device, &self.memory, (words.0 + words.1) as u64)?;
            batch.record(device, request, self.statistics, resets, self.labels)?;
            device.reset_fences(&[batch.fence])?;
            let commands = [batch.commands];
            let submission = vk::SubmitInfo::default().command_buffers(&commands);
            device.queue_submit(self.queue, &[submission], batch.fence)
        }
    }

    /// Once the batch is done, appends each slot's timestamp or zero, and its statistics or NaN. Gives
    /// the marker's value.
    ///
    /// # Safety
    /// The batch was submitted to `device` with `used`.
    pub unsafe fn read(
        &self,
        device: &ash::Device,
        index: usize,
        used: &[Used<Pools>],
        values: &mut Vec<u64>,
        statistics: &mut Vec<f64>,
    ) -> Poll<VkResult<Option<u64>>> {
        let batch = &self.all[index];
        // SAFETY: the fence was submitted with the batch.
        if !unsafe { device.get_fence_status(batch.fence) }? {
            return Poll::Pending;
        }
        let (address, (first, rest)) =
            (std::ptr::with_exposed_provenance(batch.address), self.words(used));
        // SAFETY: the mapping is coherent and holds this many words, and the GPU is done with it.
        let words: &[u64] = unsafe { std::slice::from_raw_parts(address, first + rest) };
        let (timestamps, _) = words[..first].as_chunks();
        let value = |&[value, is_written]: &[u64; 2]| if is_written == 0 { 0 } else { value };
        values.extend(timestamps[1..].iter().map(value));
        let pools = used.iter().flat_map(|it| (0..it.slots).map(|_| it.block.statistics));
        for (query, pool) in words[first..].chunks_exact(self.statistics + 1).zip(pools) {
            let is_written = pool != vk::QueryPool::null() && query[self.statistics] != 0;
            let counts = query[..self.statistics].iter();
            statistics
                .extend(counts.map(|&count| if is_written { count as f64 } else { f64::NAN }));
        }
        Poll::Ready(Ok(Some(value(&timestamps[0])).filter(|&marker| marker != 0)))
    }

    /// # Safety
    /// No batch is in flight.
    pub unsafe fn destroy(&mut self, device: &ash::Device) {
        for mut batch in self.all.drain(..) {
            // SAFETY: the caller's promise; destroying a null handle does nothing.
            unsafe {
                device.destroy_command_pool(batch.command_pool, None);
                device.destroy_fence(batch.fence, None);
                device.destroy_query_pool(batch.marker, None);
                batch.free_buffer(device);
            }
        }
    }
}

// Each method needs the valid device of the batch, and the batch not to be in flight.
impl Batch {
    unsafe fn create_objects(&mut self, device: &ash::Device, family: u32) -> VkResult<()> {
        // SAFETY: the device is valid, and each description is complete.
        unsafe {
            if self.command_pool == vk::CommandPool::null() {
                let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
                self.command_pool = device.create_command_pool(&info, None)?;
            }
            if self.commands == vk::CommandBuffer::null() {
                let info = vk::CommandBufferAllocateInfo::default()
                    .command_pool(self.command_pool)
                    .command_buffer_count(1);
                self.commands = device.allocate_command_buffers(&info)?[0];
            }
            if self.fence == vk::Fence::null() {
                self.fence = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            }
            if self.marker == vk::QueryPool::null() {
                self.marker = create_pool(device, 1)?;
            }
        }
        Ok(())
    }

    unsafe fn make_room(
        &mut self,
        device: &ash::Device,
        memory: &vk::PhysicalDeviceMemoryProperties,
        words: u64,
    ) -> VkResult<()> {
        use vk::MemoryPropertyFlags as Memory;
        if words <= self.capacity {
            return Ok(());
        }
        let capacity = words.next_power_of_two().max((2 * Vulkan::SLOTS).into());
        let info = vk::BufferCreateInfo::default()
            .size(capacity * WORD_BYTES)
            .usage(vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the old buffer is idle, and the new one gets memory that meets its requirements.
        unsafe {
            self.free_buffer(device);
            self.buffer = device.create_buffer(&info, None)?;
            let needs = device.get_buffer_memory_requirements(self.buffer);
            let type_with = |flags| {
                (0..memory.memory_type_count).find(|&index| {
                    needs.memory_type_bits >> index & 1 == 1
                        && memory.memory_types[index as usize].property_flags.contains(flags)
                })
            };
            let readable = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
            let index = type_with(readable | Memory::HOST_CACHED).or_else(|| type_with(readable));
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(index.ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?);
            self.memory = device.allocate_memory(&info, None)?;
            device.bind_buffer_memory(self.buffer, self.memory, 0)?;
            let mapped = device.map_memory(self.memory, 0, vk::WHOLE_SIZE, Default::default())?;
            (self.address, self.capacity) = (mapped.expose_provenance(), capacity);
        }
        Ok(())
    }

    unsafe fn free_buffer(&mut self, device: &ash::Device) {
        self.capacity = 0;
        // SAFETY: the batch is idle; the handles are valid or null.
        unsafe {
            device.destroy_buffer(std::mem::take(&mut self.buffer), None);
            device.free_memory(std::mem::take(&mut self.memory), None);
        }
    }

    unsafe fn record(
        &self,
        device: &ash::Device,
        request: ReadbackRequest<'_, Pools>,
        statistics: usize,
        resets: Resets<'_>,
        labels: Option<Labels>,
    ) -> VkResult<()> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage, QueryResultFlags as Results};
        let commands = self.commands;
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the command buffer is ours and idle, every query has been reset at least once, and
        // the buffer has room for each copy.
        unsafe {
            let barrier = |from, to, memory: &[vk::MemoryBarrier<'_>]| {
                device.cmd_pipeline_barrier(
                    commands,
                    from,
                    to,
                    Default::default(),
                    memory,
                    &[],
                    &[],
                );
            };
            let mut offset = 0;
            let mut copy = |pool, count: u32, values: usize| {
                let (flags, buffer) = (Results::TYPE_64 | Results::WITH_AVAILABILITY, self.buffer);
                let stride = (values as u64 + 1) * WORD_BYTES;
                if pool != vk::QueryPool::null() {
                    device.cmd_copy_query_pool_results(
                        commands, pool, 0, count, buffer, offset, stride, flags,
                    );
                }
                offset += u64::from(count) * stride;
            };
            let reset = |block: Pools, count| {
                block.each().for_each(|pool| device.cmd_reset_query_pool(commands, pool, 0, count));
            };
            device.reset_command_pool(self.command_pool, Default::default())?;
            device.begin_command_buffer(commands, &begin)?;
            device.cmd_reset_query_pool(commands, self.marker, 0, 1);
            device.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, self.marker, 0);
            // A copy that waited for each query would hang on one that was never submitted.
            let all = vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE);
            barrier(
                Stage::ALL_COMMANDS,
                Stage::TRANSFER,
                &[all.dst_access_mask(Access::MEMORY_READ)],
            );
            if let Some((begin, _)) = labels {
                with_c_name(Kernel::LIBRARY_READBACK, |p_label_name| {
                    begin(commands, &vk::DebugUtilsLabelEXT { p_label_name, ..Default::default() });
                });
            }
            copy(self.marker, 1, 1);
            let used = || request.used.iter().filter(|used| used.slots > 0);
            used().for_each(|used| copy(used.block.timestamps, used.slots, 1));
            used().for_each(|used| copy(used.block.statistics, used.slots, statistics));
            used().for_each(|used| reset(used.block, used.slots));
            request.prepare.iter().for_each(|fresh| reset(fresh.block, Vulkan::SLOTS));
            if let Some((pool, queries)) = resets {
                queries
                    .iter()
                    .for_each(|&index| device.cmd_reset_query_pool(commands, pool, index, 1));
            }
            barrier(Stage::TRANSFER, Stage::HOST, &[all.dst_access_mask(Access::HOST_READ)]);
            labels.inspect(|(_, end)| end(commands));
            device.end_command_buffer(commands)
        }
    }
}
