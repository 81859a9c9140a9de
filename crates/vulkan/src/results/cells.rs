//! Mapped memory that the GPU copies results to.

use super::BlockResults;
use super::pool::Pool;
use crate::gpu::Gpu;
use ash::vk;
use std::sync::atomic::{AtomicU64, Ordering};

pub const CELL_BYTES: u64 = size_of::<BlockResults>() as u64;
const CELLS_A_BUFFER: u64 = 1024;
const MAX_BUFFERS: usize = 512;

/// A device's buffers for results.
pub struct Cells(Pool<Cell, (vk::Buffer, vk::DeviceMemory)>);

/// Room for one block's results. It is valid until the device is destroyed.
#[derive(Clone, Copy)]
pub struct Cell {
    pub buffer: vk::Buffer,
    pub offset: u64,
    /// Atomic, because the GPU may be writing while we look.
    words: &'static [AtomicU64],
}

impl Cell {
    /// Marks every result as unavailable.
    pub fn clear(self, used: u32) {
        self.words[..2 * used as usize].iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }

    pub fn read(self, used: u32, results: &mut BlockResults) {
        for (result, words) in results.iter_mut().zip(self.words.chunks(2)).take(used as usize) {
            let available = words[1].load(Ordering::Acquire);
            *result = [words[0].load(Ordering::Relaxed), available];
        }
    }
}

impl Cells {
    pub fn new() -> Self {
        Self(Pool::new(MAX_BUFFERS))
    }

    /// Appends `count` cells to `cells`, or none.
    pub fn take(&self, gpu: &Gpu, count: usize, cells: &mut Vec<Cell>) -> bool {
        let before = cells.len();
        cells.extend((0..count).map_while(|_| self.0.take(|| grow(gpu))));
        let has_all = cells.len() == before + count;
        if !has_all {
            self.0.give_back(&mut cells.split_off(before));
        }
        has_all
    }

    pub fn give_back(&self, cells: &mut Vec<Cell>) {
        self.0.give_back(cells);
    }

    /// # Safety
    /// The device is idle, and no cell is used again.
    pub unsafe fn destroy(&self, gpu: &Gpu) {
        for (buffer, memory) in self.0.take_parents() {
            // SAFETY: as the caller promises.
            unsafe { destroy(gpu, buffer, memory) };
        }
    }
}

fn grow(
    gpu: &Gpu,
) -> Option<((vk::Buffer, vk::DeviceMemory), impl DoubleEndedIterator<Item = Cell> + use<>)> {
    let size = CELLS_A_BUFFER * CELL_BYTES;
    let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
    // SAFETY: each call gets valid arguments and objects that were made just before. The mapping is
    // aligned, covers the buffer and lasts until `destroy`.
    unsafe {
        let buffer = gpu
            .device
            .create_buffer(&vk::BufferCreateInfo::default().size(size).usage(usage), None)
            .ok()?;
        let needs = gpu.device.get_buffer_memory_requirements(buffer);
        let mut memory = vk::DeviceMemory::null();
        let mapped = memory_type(gpu, needs.memory_type_bits).and_then(|index| {
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(index);
            memory = gpu.device.allocate_memory(&info, None).ok()?;
            gpu.device.bind_buffer_memory(buffer, memory, 0).ok()?;
            gpu.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()).ok()
        });
        let Some(mapped) = mapped else {
            destroy(gpu, buffer, memory);
            return None;
        };
        let words = std::slice::from_raw_parts(mapped.cast::<AtomicU64>(), size as usize / 8);
        let cells = words.chunks(CELL_BYTES as usize / 8).enumerate();
        Some((
            (buffer, memory),
            cells.map(move |(index, words)| Cell {
                buffer,
                offset: index as u64 * CELL_BYTES,
                words,
            }),
        ))
    }
}

/// Coherent memory, cached if possible, since the host reads it.
fn memory_type(gpu: &Gpu, allowed: u32) -> Option<u32> {
    let coherent = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
    [coherent | vk::MemoryPropertyFlags::HOST_CACHED, coherent].into_iter().find_map(|wanted| {
        let mut types = (0..).zip(gpu.memory.memory_types_as_slice());
        types
            .find(|(index, memory)| {
                allowed >> index & 1 == 1 && memory.property_flags.contains(wanted)
            })
            .map(|(index, _)| index)
    })
}

/// # Safety
/// Neither object is in use.
unsafe fn destroy(gpu: &Gpu, buffer: vk::Buffer, memory: vk::DeviceMemory) {
    // SAFETY: as the caller promises; null memory is allowed.
    unsafe {
        gpu.device.destroy_buffer(buffer, None);
        gpu.device.free_memory(memory, None);
    }
}
