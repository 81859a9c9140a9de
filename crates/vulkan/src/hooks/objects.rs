//! Objects that give commands their names and sizes. Each is forgotten before it is destroyed, since
//! another thread may be given its handle at once.

use super::{TexelBlock, timed};
use crate::loader::find as find_in_chain;
use crate::names::Type;
use crate::profiler::Profiler;
use crate::{array, text};
use ash::vk::{self, Handle};
use std::sync::atomic::Ordering::Relaxed;
use warpglass_runtime::lock;
use warpglass_trace::{HostKind, Kernel, Kind, NameSource};

type Data = *const std::ffi::c_void;

/// Each create info whose object was made; some may have been where the call as a whole failed.
///
/// # Safety
/// Both arrays hold `count` items.
unsafe fn made<'a, Info: 'a, Made: Handle + Copy + 'a>(
    count: u32,
    infos: *const Info,
    handles: *const Made,
) -> impl Iterator<Item = (&'a Info, Made)> {
    // SAFETY: as the caller promises.
    unsafe {
        array(infos, count)
            .iter()
            .zip(array(handles, count).iter().copied())
            .filter(|(_, handle)| !handle.is_null())
    }
}

/// An empty name removes the name.
fn name_object(profiler: &Profiler, object_type: vk::ObjectType, handle: u64, name: &str) {
    let (names, name) = (&profiler.names, Some(name).filter(|name| !name.is_empty()));
    let kernel = |kind| name.map(|name| names.define(Kernel::new(kind, name, NameSource::Object)));
    match object_type {
        vk::ObjectType::PIPELINE => names.rename(Type::Pipeline, handle, name),
        vk::ObjectType::SHADER_EXT => names.rename(Type::Shader, handle, name),
        vk::ObjectType::SHADER_MODULE => names.name_module(handle, name),
        vk::ObjectType::RENDER_PASS => {
            _ = profiler.render_passes.change(handle, |pass| pass.name = kernel(Kind::Pass))
        }
        vk::ObjectType::QUEUE => {
            if let Some((queue, name)) = profiler.queue(vk::Queue::from_raw(handle)).zip(name) {
                *lock(&queue.name) = name.to_owned();
            }
        }
        _ => {}
    }
}

fn count_allocation(
    profiler: &Profiler,
    info: &vk::MemoryAllocateInfo<'_>,
    memory: vk::DeviceMemory,
) {
    let properties = &profiler.gpu.memory;
    let heap = properties
        .memory_types
        .get(info.memory_type_index as usize)
        .map(|memory| properties.memory_heaps[memory.heap_index as usize]);
    if heap.is_some_and(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL)) {
        let (counts, size) = (&profiler.memory, info.allocation_size);
        counts.sizes.insert(memory.as_raw(), size);
        counts.peak.fetch_max(counts.allocated.fetch_add(size, Relaxed) + size, Relaxed);
    }
}

hooks! { objects;
    [vkCreateShaderModule] (handle: vk::Device, info: &vk::ShaderModuleCreateInfo<'static>, allocator: Data, module: *mut vk::ShaderModule) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, module);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| profiler.names.add_module(*module, array(info.p_code, (info.code_size / 4) as u32)));
        }
        result
    };
    [vkDestroyShaderModule] (handle: vk::Device, module: vk::ShaderModule, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove_module(module));
        next(handle, module, allocator);
    };

    [vkCreateComputePipelines] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::ComputePipelineCreateInfo<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, cache, count, infos, allocator, pipelines));
        device.with(|profiler| for (info, pipeline) in made(count, infos, pipelines) {
            profiler.names.add_pipeline(pipeline, Kind::Dispatch, &[info.stage], None);
        });
        result
    };
    [vkCreateGraphicsPipelines] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::GraphicsPipelineCreateInfo<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, cache, count, infos, allocator, pipelines));
        device.with(|profiler| for (info, pipeline) in made(count, infos, pipelines) {
            use vk::GraphicsPipelineLibraryFlagsEXT as Part;
            let libraries = find_in_chain::<vk::PipelineLibraryCreateInfoKHR<'_>>(info.p_next);
            // Where no part with shaders is being made, the pointer to them may be anything.
            let has_stages = match find_in_chain::<vk::GraphicsPipelineLibraryCreateInfoEXT<'_>>(info.p_next) {
                Some(library) => library.flags.intersects(Part::PRE_RASTERIZATION_SHADERS | Part::FRAGMENT_SHADER),
                None => libraries.is_none_or(|libraries| libraries.library_count == 0),
            };
            let stages = if has_stages { array(info.p_stages, info.stage_count) } else { &[] };
            profiler.names.add_pipeline(pipeline, Kind::Draw, stages, libraries);
        });
        result
    };
    [vkCreateRayTracingPipelinesKHR] (handle: vk::Device, deferred: u64, cache: u64, count: u32, infos: *const vk::RayTracingPipelineCreateInfoKHR<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, deferred, cache, count, infos, allocator, pipelines));
        // A deferred pipeline's handle is written later; its rays go by the command's name.
        if result != vk::Result::OPERATION_DEFERRED_KHR {
            device.with(|profiler| for (info, pipeline) in made(count, infos, pipelines) {
                profiler.names.add_pipeline(pipeline, Kind::Dispatch, array(info.p_stages, info.stage_count), info.p_library_info.as_ref());
            });
        }
        result
    };
    [vkCreateRayTracingPipelinesNV] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::RayTracingPipelineCreateInfoNV<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, cache, count, infos, allocator, pipelines));
        device.with(|profiler| for (info, pipeline) in made(count, infos, pipelines) {
            profiler.names.add_pipeline(pipeline, Kind::Dispatch, array(info.p_stages, info.stage_count), None);
        });
        result
    };
    [vkDestroyPipeline] (handle: vk::Device, pipeline: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove(Type::Pipeline, pipeline));
        next(handle, pipeline, allocator);
    };
    [vkCreateShadersEXT] (handle: vk::Device, count: u32, infos: *const vk::ShaderCreateInfoEXT<'static>, allocator: Data, shaders: *mut vk::ShaderEXT) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, count, infos, allocator, shaders));
        device.with(|profiler| made(count, infos, shaders).for_each(|(info, shader)| profiler.names.add_shader(shader, info)));
        result
    };
    [vkDestroyShaderEXT] (handle: vk::Device, shader: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove(Type::Shader, shader));
        next(handle, shader, allocator);
    };

    [vkSetDebugUtilsObjectNameEXT] (handle: vk::Device, info: &vk::DebugUtilsObjectNameInfoEXT<'static>) -> vk::Result = |device, next, _| {
        device.with(|profiler| name_object(profiler, info.object_type, info.object_handle, &text(info.p_object_name)));
        next(handle, info)
    };
    [vkDebugMarkerSetObjectNameEXT] (handle: vk::Device, info: &vk::DebugMarkerObjectNameInfoEXT<'static>) -> vk::Result = |device, next, _| {
        // The two lists of types agree on the core ones.
        let object_type = vk::ObjectType::from_raw(info.object_type.as_raw());
        device.with(|profiler| name_object(profiler, object_type, info.object, &text(info.p_object_name)));
        next(handle, info)
    };

    [vkCreateImage] (handle: vk::Device, info: &vk::ImageCreateInfo<'static>, allocator: Data, image: *mut u64) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, image);
        if let (vk::Result::SUCCESS, Some(block)) = (result, TexelBlock::of(info.format)) {
            device.with(|profiler| profiler.images.insert(*image, block));
        }
        result
    };
    [vkDestroyImage] (handle: vk::Device, image: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.images.remove(image));
        next(handle, image, allocator);
    };
    [vkAllocateMemory] (handle: vk::Device, info: &vk::MemoryAllocateInfo<'static>, allocator: Data, memory: *mut vk::DeviceMemory) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, memory);
        if result == vk::Result::SUCCESS {
            device.with(|profiler| count_allocation(profiler, info, *memory));
        }
        result
    };
    [vkFreeMemory] (handle: vk::Device, memory: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.memory.sizes.remove(memory).map(|size| profiler.memory.allocated.fetch_sub(size, Relaxed)));
        next(handle, memory, allocator);
    };
}
