//! Allocations, and the buffers and images that are bound to them. Each is forgotten before it is
//! destroyed, since another thread may be given its handle at once.

use crate::array;
use crate::formats::TexelBlock;
use crate::profiler::Profiler;
use ash::vk::{self, Handle};
use warpglass_recorder::Object;
use warpglass_trace::{Heap, MemoryKind};

type Data = *const std::ffi::c_void;

/// The object that a name is given to, if it can hold memory.
pub fn object(object_type: vk::ObjectType, handle: u64) -> Option<Object> {
    match object_type {
        vk::ObjectType::DEVICE_MEMORY => Some(Object::Allocation(handle)),
        vk::ObjectType::BUFFER => Some(Object::Resource(MemoryKind::Buffer, handle)),
        vk::ObjectType::IMAGE => Some(Object::Resource(MemoryKind::Image, handle)),
        _ => None,
    }
}

fn heap_of(profiler: &Profiler, info: &vk::MemoryAllocateInfo<'_>) -> Heap {
    let properties = &profiler.gpu.memory;
    let memory_type = properties.memory_types.get(info.memory_type_index as usize);
    let heap = memory_type.map(|memory| properties.memory_heaps[memory.heap_index as usize]);
    let is_local = heap.is_some_and(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    if is_local { Heap::Device } else { Heap::Host }
}

/// # Safety
/// The program has just bound the buffer.
unsafe fn bound_buffer(
    profiler: &Profiler,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) {
    // SAFETY: as the caller promises.
    let bytes = unsafe { profiler.gpu.device.get_buffer_memory_requirements(buffer) }.size;
    profiler.memory.bind(
        Object::Resource(MemoryKind::Buffer, buffer.as_raw()),
        memory.as_raw().into(),
        offset,
        bytes,
    );
}

/// # Safety
/// The program has just bound the image, with `next` as the chain of its request.
unsafe fn bound_image(
    profiler: &Profiler,
    image: vk::Image,
    memory: vk::DeviceMemory,
    offset: u64,
    next: Data,
) {
    // SAFETY: as the caller promises. The size of an image whose planes are bound apart may not be asked
    // in this way, so its memory stays with the allocations.
    unsafe {
        if !memory.is_null()
            && crate::chain::find::<vk::BindImagePlaneMemoryInfo<'_>>(next).is_none()
        {
            let bytes = profiler.gpu.device.get_image_memory_requirements(image).size;
            profiler.memory.bind(
                Object::Resource(MemoryKind::Image, image.as_raw()),
                memory.as_raw().into(),
                offset,
                bytes,
            );
        }
    }
}

hooks! { memory;
    [vkAllocateMemory] (handle: vk::Device, info: &vk::MemoryAllocateInfo<'static>, allocator: Data, memory: *mut u64) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, memory);
        device.with(|profiler| match result {
            vk::Result::SUCCESS => profiler.memory.add_as(*memory, info.allocation_size, MemoryKind::Memory, heap_of(profiler, info)),
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => profiler.memory.fail(info.allocation_size),
            _ => {}
        });
        result
    };
    [vkFreeMemory] (handle: vk::Device, memory: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.memory.release(memory));
        next(handle, memory, allocator);
    };

    [vkCreateBuffer] (handle: vk::Device, info: Data, allocator: Data, buffer: *mut u64) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, buffer);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| profiler.memory.create(MemoryKind::Buffer, *buffer));
        }
        result
    };
    [vkDestroyBuffer] (handle: vk::Device, buffer: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.memory.release(Object::Resource(MemoryKind::Buffer, buffer)));
        next(handle, buffer, allocator);
    };
    [vkBindBufferMemory] (handle: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) -> vk::Result = |device, next, _| {
        let result = next(handle, buffer, memory, offset);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| bound_buffer(profiler, buffer, memory, offset));
        }
        result
    };
    [vkBindBufferMemory2 vkBindBufferMemory2KHR] (handle: vk::Device, count: u32, infos: *const vk::BindBufferMemoryInfo<'static>) -> vk::Result = |device, next, _| {
        let result = next(handle, count, infos);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| array(infos, count).iter().for_each(|info| bound_buffer(profiler, info.buffer, info.memory, info.memory_offset)));
        }
        result
    };

    [vkCreateImage] (handle: vk::Device, info: &vk::ImageCreateInfo<'static>, allocator: Data, image: *mut u64) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, image);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| {
                profiler.memory.create(MemoryKind::Image, *image);
                TexelBlock::of(info.format).map(|block| profiler.images.insert(*image, block))
            });
        }
        result
    };
    [vkDestroyImage] (handle: vk::Device, image: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| {
            profiler.memory.release(Object::Resource(MemoryKind::Image, image));
            profiler.images.remove(image)
        });
        next(handle, image, allocator);
    };
    [vkBindImageMemory] (handle: vk::Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64) -> vk::Result = |device, next, _| {
        let result = next(handle, image, memory, offset);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| bound_image(profiler, image, memory, offset, std::ptr::null()));
        }
        result
    };
    [vkBindImageMemory2 vkBindImageMemory2KHR] (handle: vk::Device, count: u32, infos: *const vk::BindImageMemoryInfo<'static>) -> vk::Result = |device, next, _| {
        let result = next(handle, count, infos);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| array(infos, count).iter().for_each(|info| bound_image(profiler, info.image, info.memory, info.memory_offset, info.p_next)));
        }
        result
    };
}
