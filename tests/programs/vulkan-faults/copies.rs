//! Faults in results that the device copies into a buffer.
//!
//! Each copy goes to a shadow buffer instead. Once its submission has finished, and before the
//! layer above can learn that it has, the falsified results are written to the real buffer.
//! So a later copy on the device, from that buffer to another, does not see them.

use std::collections::HashMap;
use std::ffi::c_void;

use ash::vk;

use crate::array;
use crate::faults::{FAULTS, log};
use crate::loader::{Device, State, device_of};
use crate::queries::Layout;

hooks! {
    b"vkCreateBuffer" => create_buffer,
    b"vkAllocateMemory" => allocate_memory,
    b"vkBindBufferMemory" => bind_memory,
    b"vkMapMemory" => map_memory,
    b"vkBeginCommandBuffer" => begin,
    b"vkCmdExecuteCommands" => execute,
    b"vkCmdCopyQueryPoolResults" => copy_results,
}

#[derive(Clone, Copy)]
pub struct ResultCopy {
    layout: Layout,
    target: vk::Buffer,
    offset: u64,
}

#[derive(Default)]
struct Buffer {
    size: u64,
    bound: (vk::DeviceMemory, u64),
    /// The shadow, and its address.
    shadow: Option<(vk::Buffer, usize)>,
}

#[derive(Default)]
pub struct Copies {
    buffers: HashMap<vk::Buffer, Buffer>,
    last_usage: vk::BufferUsageFlags,
    /// Where offset zero of each mapped allocation is.
    mappings: HashMap<vk::DeviceMemory, usize>,
    recorded: HashMap<vk::CommandBuffer, Vec<ResultCopy>>,
    /// Oldest first, each with a fence of our own.
    pub submitted: Vec<(vk::Fence, Vec<ResultCopy>)>,
    shadows: Vec<(vk::Buffer, vk::DeviceMemory)>,
}

impl Copies {
    pub fn recorded_in(&self, buffers: impl Iterator<Item = vk::CommandBuffer>) -> Vec<ResultCopy> {
        buffers.filter_map(|buffer| self.recorded.get(&buffer)).flatten().copied().collect()
    }

    unsafe fn shadow_of(
        &mut self,
        next: &ash::Device,
        target: vk::Buffer,
    ) -> ash::prelude::VkResult<vk::Buffer> {
        let buffer = self.buffers.get_mut(&target).expect("a known buffer");
        if let Some((shadow, _)) = buffer.shadow {
            return Ok(shadow);
        }
        let info = vk::BufferCreateInfo::default()
            .size(buffer.size)
            .usage(vk::BufferUsageFlags::TRANSFER_DST);
        let shadow = next.create_buffer(&info, None)?;
        // lavapipe's only memory type is host-visible and coherent.
        let size = next.get_buffer_memory_requirements(shadow).size;
        let memory =
            next.allocate_memory(&vk::MemoryAllocateInfo::default().allocation_size(size), None)?;
        next.bind_buffer_memory(shadow, memory, 0)?;
        let address = next.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?;
        buffer.shadow = Some((shadow, address as usize));
        self.shadows.push((shadow, memory));
        Ok(shadow)
    }

    pub unsafe fn destroy(&mut self, next: &ash::Device) {
        for (buffer, memory) in self.shadows.drain(..) {
            next.destroy_buffer(buffer, None);
            next.free_memory(memory, None);
        }
        (self.submitted.drain(..)).for_each(|(fence, _)| next.destroy_fence(fence, None));
    }
}

/// Delivers the copies of every finished submission.
pub unsafe fn deliver(device: &Device, state: &mut State) {
    let State { copies, queries, lost, .. } = state;
    let finished = |(fence, _): &&(_, _)| device.next.get_fence_status(*fence) == Ok(true);
    let count = copies.submitted.iter().take_while(finished).count();
    for (fence, list) in copies.submitted.drain(..count) {
        device.next.destroy_fence(fence, None);
        for ResultCopy { layout, target, offset } in list.into_iter().filter(|_| !*lost) {
            let Buffer { bound: (memory, base), shadow, .. } = copies.buffers[&target];
            let from = shadow.expect("made when the copy was recorded").1 + offset as usize;
            let to = copies.mappings[&memory] + (base + offset) as usize;
            log("copied", layout.count.into());
            queries.falsify(&device.clock, layout, from as _, to as _, false);
        }
    }
}

unsafe extern "system" fn create_buffer(
    handle: vk::Device,
    info: &vk::BufferCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Buffer,
) -> vk::Result {
    let device = device_of(handle);
    let result = (device.next.fp_v1_0().create_buffer)(handle, info, allocator, out);
    if result == vk::Result::SUCCESS {
        let copies = &mut device.state().copies;
        copies.last_usage = info.usage;
        copies.buffers.insert(*out, Buffer { size: info.size, ..Default::default() });
    }
    result
}

unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    let device = device_of(handle);
    if FAULTS.no_memory
        && !(device.state().copies.last_usage).contains(vk::BufferUsageFlags::STORAGE_BUFFER)
    {
        log("refused", info.allocation_size);
        return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
    }
    (device.next.fp_v1_0().allocate_memory)(handle, info, allocator, out)
}

unsafe extern "system" fn bind_memory(
    handle: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    let device = device_of(handle);
    device.state().copies.buffers.entry(buffer).or_default().bound = (memory, offset);
    (device.next.fp_v1_0().bind_buffer_memory)(handle, buffer, memory, offset)
}

unsafe extern "system" fn map_memory(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    offset: u64,
    size: u64,
    flags: vk::MemoryMapFlags,
    out: *mut *mut c_void,
) -> vk::Result {
    let device = device_of(handle);
    let result = (device.next.fp_v1_0().map_memory)(handle, memory, offset, size, flags, out);
    if result == vk::Result::SUCCESS {
        device.state().copies.mappings.insert(memory, *out as usize - offset as usize);
    }
    result
}

unsafe extern "system" fn begin(
    buffer: vk::CommandBuffer,
    info: &vk::CommandBufferBeginInfo,
) -> vk::Result {
    let device = device_of(buffer);
    device.state().copies.recorded.remove(&buffer);
    device.state().queries.begin(buffer, info.flags);
    (device.next.fp_v1_0().begin_command_buffer)(buffer, info)
}

unsafe extern "system" fn execute(
    buffer: vk::CommandBuffer,
    count: u32,
    first: *const vk::CommandBuffer,
) {
    let (device, secondaries) = (device_of(buffer), array(first, count));
    let copies = &mut device.state().copies;
    let inherited = copies.recorded_in(secondaries.iter().copied());
    copies.recorded.entry(buffer).or_default().extend(inherited);
    device.next.cmd_execute_commands(buffer, secondaries);
}

unsafe extern "system" fn copy_results(
    buffer: vk::CommandBuffer,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    mut target: vk::Buffer,
    offset: u64,
    stride: u64,
    flags: vk::QueryResultFlags,
) {
    let device = device_of(buffer);
    let mut state = device.state();
    if state.queries.holds_timestamps(pool) {
        let layout = Layout { pool, first, count, stride, flags };
        let list = state.copies.recorded.entry(buffer).or_default();
        list.push(ResultCopy { layout, target, offset });
        target = state.copies.shadow_of(&device.next, target).expect("memory for a shadow");
    }
    (device.next)
        .cmd_copy_query_pool_results(buffer, pool, first, count, target, offset, stride, flags);
}
