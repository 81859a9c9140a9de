//! Shaders and pipelines. Each is forgotten before it is destroyed, since another thread may be given its
//! handle at once.

use super::clocked::{private_cache, with_clocks};
use super::timed;
use crate::array;
use crate::chain::find as find_in_chain;
use crate::counters::Compilation;
use crate::lines::Creation;
use crate::names::Type;
use crate::profiler::Profiler;
use crate::shader_clocks::{FALLBACK, ShaderClocks};
use ash::vk::{self, Handle};
use warpglass_trace::{Attributes, HostKind, Kind};

type Data = *const std::ffi::c_void;

/// Each create info whose object was made, with its index; some may have been where the call as a whole failed.
///
/// # Safety
/// Both arrays hold `count` items.
unsafe fn made<'a, Info: 'a, Made: Handle + Copy + 'a>(
    count: u32,
    infos: *const Info,
    handles: *const Made,
) -> impl Iterator<Item = (usize, &'a Info, Made)> {
    // SAFETY: as the caller promises. The handles are not borrowed, since `--lines` replaces them.
    unsafe {
        (array(infos, count).iter().enumerate())
            .map(move |(index, info)| (index, info, handles.add(index).read()))
            .filter(|(_, _, handle)| !handle.is_null())
    }
}

/// Has `make` make a timed copy at `--detail shader`, and gives the attributes that say why it could not.
fn timed_copy_attributes(
    profiler: &Profiler,
    make: impl FnOnce(&ShaderClocks) -> Result<(), String>,
) -> Attributes {
    let refusal = profiler.shader_clocks.as_ref().and_then(|clocks| make(clocks).err());
    refusal.map(|reason| (FALLBACK.to_owned(), reason)).into_iter().collect()
}

/// # Safety
/// `pipeline` was made from `compilation`'s info number `index`.
unsafe fn compiler_attributes<Info>(
    profiler: &Profiler,
    compilation: Option<&Compilation<Info>>,
    (index, pipeline): (usize, vk::Pipeline),
) -> Attributes {
    let both = profiler.counters.as_ref().zip(compilation);
    // SAFETY: as the caller promises.
    both.map(|(counters, made)| unsafe { counters.compiler_statistics(made, index, pipeline) })
        .unwrap_or_default()
}

hooks! { pipelines;
    [vkCreateShaderModule] (handle: vk::Device, info: &vk::ShaderModuleCreateInfo<'static>, allocator: Data, module: *mut vk::ShaderModule) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, module);
        if result == vk::Result::SUCCESS {
            let code = array(info.p_code, (info.code_size / 4) as u32);
            device.with(|profiler| profiler.names.add_module(*module, info));
            with_clocks(device, |_, clocks| clocks.modules.insert((*module).as_raw(), code.into()));
            device.with(|profiler| profiler.lines.as_ref()?.modules.insert((*module).as_raw(), code.into()));
        }
        result
    };
    [vkDestroyShaderModule] (handle: vk::Device, module: vk::ShaderModule, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove_module(module));
        with_clocks(device, |_, clocks| clocks.modules.remove(module.as_raw()));
        device.with(|profiler| profiler.lines.as_ref()?.modules.remove(module.as_raw()));
        next(handle, module, allocator);
    };

    [vkCreateComputePipelines] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::ComputePipelineCreateInfo<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let compilation = device.with(|profiler| profiler.counters.as_ref()?.compile(array(infos, count))).flatten();
        let ours = compilation.as_ref().map_or(infos, |compilation| compilation.infos.as_ptr());
        let result = timed(device, HostKind::Compile, name, || next(handle, private_cache(device, cache), count, ours, allocator, pipelines));
        device.with(|profiler| for (index, info, pipeline) in made(count, infos, pipelines) {
            let mut attributes = timed_copy_attributes(profiler, |clocks| clocks.add_pipeline(&profiler.gpu, pipeline, info));
            attributes.extend(compiler_attributes(profiler, compilation.as_ref(), (index, pipeline)));
            attributes.extend(Creation { profiler, allocator, pipelines }.measure_compute(index, info));
            profiler.names.add_pipeline(*pipelines.add(index), Kind::Dispatch, info.p_next, &[info.stage], None, attributes);
        });
        result
    };
    [vkCreateGraphicsPipelines] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::GraphicsPipelineCreateInfo<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let compilation = device.with(|profiler| profiler.counters.as_ref()?.compile(array(infos, count))).flatten();
        let ours = compilation.as_ref().map_or(infos, |compilation| compilation.infos.as_ptr());
        let result = timed(device, HostKind::Compile, name, || next(handle, private_cache(device, cache), count, ours, allocator, pipelines));
        device.with(|profiler| for (index, info, pipeline) in made(count, infos, pipelines) {
            use vk::GraphicsPipelineLibraryFlagsEXT as Part;
            let libraries = find_in_chain::<vk::PipelineLibraryCreateInfoKHR<'_>>(info.p_next);
            // Where no part with shaders is being made, the pointer to them may be anything.
            let has_stages = match find_in_chain::<vk::GraphicsPipelineLibraryCreateInfoEXT<'_>>(info.p_next) {
                Some(library) => library.flags.intersects(Part::PRE_RASTERIZATION_SHADERS | Part::FRAGMENT_SHADER),
                None => libraries.is_none_or(|libraries| libraries.library_count == 0),
            };
            let stages = if has_stages { array(info.p_stages, info.stage_count) } else { &[] };
            let mut attributes = compiler_attributes(profiler, compilation.as_ref(), (index, pipeline));
            attributes.extend(Creation { profiler, allocator, pipelines }.measure_graphics(index, info));
            profiler.names.add_pipeline(*pipelines.add(index), Kind::Draw, info.p_next, stages, libraries, attributes);
        });
        result
    };
    [vkCreateRayTracingPipelinesKHR] (handle: vk::Device, deferred: u64, cache: u64, count: u32, infos: *const vk::RayTracingPipelineCreateInfoKHR<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, deferred, private_cache(device, cache), count, infos, allocator, pipelines));
        // A deferred pipeline's handle is written later; its rays go by the command's name.
        if result != vk::Result::OPERATION_DEFERRED_KHR {
            device.with(|profiler| for (_, info, pipeline) in made(count, infos, pipelines) {
                profiler.names.add_pipeline(pipeline, Kind::Dispatch, info.p_next, array(info.p_stages, info.stage_count), info.p_library_info.as_ref(), Attributes::new());
            });
        }
        result
    };
    [vkCreateRayTracingPipelinesNV] (handle: vk::Device, cache: u64, count: u32, infos: *const vk::RayTracingPipelineCreateInfoNV<'static>, allocator: Data, pipelines: *mut vk::Pipeline) -> vk::Result = |device, next, name| {
        let result = timed(device, HostKind::Compile, name, || next(handle, private_cache(device, cache), count, infos, allocator, pipelines));
        device.with(|profiler| for (_, info, pipeline) in made(count, infos, pipelines) {
            profiler.names.add_pipeline(pipeline, Kind::Dispatch, info.p_next, array(info.p_stages, info.stage_count), None, Attributes::new());
        });
        result
    };
    [vkDestroyPipeline] (handle: vk::Device, pipeline: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove(Type::Pipeline, pipeline));
        with_clocks(device, |gpu, clocks| clocks.remove(gpu, Type::Pipeline, pipeline));
        device.with(|profiler| profiler.lines.as_ref().map(|lines| lines.remove(&profiler.gpu, pipeline)));
        next(handle, pipeline, allocator);
    };
    [vkCreateShadersEXT] (handle: vk::Device, count: u32, infos: *const vk::ShaderCreateInfoEXT<'static>, allocator: Data, shaders: *mut vk::ShaderEXT) -> vk::Result = |device, next, name| {
        let grown = with_clocks(device, |gpu, clocks| clocks.layouts.for_shaders(gpu, array(infos, count))).flatten();
        let infos = grown.as_ref().map_or(infos, |(infos, _)| infos.as_ptr());
        let result = timed(device, HostKind::Compile, name, || next(handle, count, infos, allocator, shaders));
        device.with(|profiler| for (index, info, shader) in made(count, infos, shaders) {
            let attributes = timed_copy_attributes(profiler, |clocks| match &grown {
                _ if info.stage != vk::ShaderStageFlags::COMPUTE => Ok(()),
                Some((_, shapes)) => clocks.add_shader(&profiler.gpu, shader, info, &shapes[index]),
                None => Err("the driver refused a pipeline layout".to_owned()),
            });
            profiler.names.add_shader(shader, info, attributes);
        });
        result
    };
    [vkDestroyShaderEXT] (handle: vk::Device, shader: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.names.remove(Type::Shader, shader));
        with_clocks(device, |gpu, clocks| clocks.remove(gpu, Type::Shader, shader));
        next(handle, shader, allocator);
    };
}
