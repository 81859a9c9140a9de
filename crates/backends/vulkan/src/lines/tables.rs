//! Mapped memory for the tables that shaders add to.

use crate::gpu::Gpu;
use crate::results::Allocation;
use ash::vk::{self, MemoryPropertyFlags as Memory};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// 1 MiB, which holds the table of the largest shader that can be rewritten.
const BUFFER_WORDS: usize = 1 << 17;
const MAX_BUFFERS: usize = 32;

/// A table stays in place until the device is destroyed.
#[derive(Default)]
pub struct Tables {
    buffers: Vec<Allocation>,
    /// The rest of the last buffer, and its address.
    free: &'static [AtomicU64],
    address: vk::DeviceAddress,
}

impl Tables {
    /// A zeroed table, its address on the device, and its buffer and offset.
    pub fn take(
        &mut self,
        gpu: &Gpu,
        get_address: vk::PFN_vkGetBufferDeviceAddress,
        words: usize,
    ) -> Option<(&'static [AtomicU64], vk::DeviceAddress, (vk::Buffer, u64))> {
        if self.free.len() < words && self.buffers.len() < MAX_BUFFERS {
            self.grow(gpu, get_address)?;
        }
        let place = (self.buffers.last()?.buffer, 8 * (BUFFER_WORDS - self.free.len()) as u64);
        let (table, address) = (self.free.split_off(..words)?, self.address);
        self.address += size_of_val(table) as u64;
        table.iter().for_each(|word| word.store(0, Relaxed));
        Some((table, address, place))
    }

    fn grow(&mut self, gpu: &Gpu, get_address: vk::PFN_vkGetBufferDeviceAddress) -> Option<()> {
        let usage =
            vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        // The device's own memory if possible, since shaders write far more often than the host reads.
        let mapped = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
        let make = |kind| Allocation::new(gpu, 8 * BUFFER_WORDS as u64, usage, &[kind]);
        let made = make(mapped | Memory::DEVICE_LOCAL).or_else(|| make(mapped))?;
        let info = vk::BufferDeviceAddressInfo::default().buffer(made.buffer);
        // SAFETY: the memory is new, visible to the host and made for addresses. The mapping is aligned,
        // covers the buffer and lasts until that is destroyed.
        unsafe {
            let flags = vk::MemoryMapFlags::empty();
            let Ok(start) = gpu.device.map_memory(made.memory, 0, vk::WHOLE_SIZE, flags) else {
                made.destroy(gpu);
                return None;
            };
            self.free = std::slice::from_raw_parts(start.cast(), BUFFER_WORDS);
            self.address = get_address(gpu.device.handle(), &info);
        }
        self.buffers.push(made);
        Some(())
    }

    /// # Safety
    /// The device is idle, and no table is used again.
    pub unsafe fn destroy(&mut self, gpu: &Gpu) {
        // SAFETY: as the caller promises.
        std::mem::take(self).buffers.into_iter().for_each(|made| unsafe { made.destroy(gpu) });
    }
}
