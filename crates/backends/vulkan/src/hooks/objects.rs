//! The names of objects.

use crate::names::Type;
use crate::profiler::{Profiler, RenderPass};
use crate::text;
use ash::vk::{self, Handle};
use warpglass_runtime::lock;
use warpglass_trace::{Kernel, Kind, NameSource};

/// An empty name removes the name.
fn name_object(profiler: &Profiler, object_type: vk::ObjectType, handle: u64, name: &str) {
    let (names, name) = (&profiler.names, Some(name).filter(|name| !name.is_empty()));
    let kernel = |kind| name.map(|name| names.define(Kernel::new(kind, name, NameSource::Object)));
    match object_type {
        vk::ObjectType::PIPELINE => names.rename(Type::Pipeline, handle, name),
        vk::ObjectType::SHADER_EXT => names.rename(Type::Shader, handle, name),
        vk::ObjectType::SHADER_MODULE => names.name_module(handle, name),
        vk::ObjectType::RENDER_PASS => {
            let rename =
                |pass: &mut RenderPass| std::mem::replace(&mut pass.name, kernel(Kind::Pass));
            profiler
                .render_passes
                .change(handle, rename)
                .flatten()
                .inspect(|&old| names.release(old));
        }
        vk::ObjectType::QUEUE => {
            if let Some((queue, name)) = profiler.queue(vk::Queue::from_raw(handle)).zip(name) {
                *lock(&queue.name) = name.to_owned();
            }
        }
        _ => {
            if let Some(object) = super::memory::object(object_type, handle) {
                profiler.memory.name(object, name.unwrap_or_default());
            }
        }
    }
}

hooks! { objects;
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
}
