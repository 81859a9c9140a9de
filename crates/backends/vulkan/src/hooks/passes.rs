//! Render passes, of both generations.

use super::Device;
use crate::array;
use crate::chain::find as find_in_chain;
use crate::instrument::PassStart;
use crate::profiler::{Profiler, RenderPass};
use crate::recording::Pass;
use ash::vk::{self, CommandBuffer, Handle};
use warpglass_spirv::stable_hash;

type Data = *const std::ffi::c_void;

/// Describes a render pass from its create info, of either generation.
macro_rules! describe {
    ($info:ident) => {{
        let attachments = array($info.p_attachments, $info.attachment_count).iter();
        let dependencies = || array($info.p_dependencies, $info.dependency_count).iter();
        let at_once = vk::PipelineStageFlags::TOP_OF_PIPE;
        RenderPass {
            name: None,
            subpasses: $info.subpass_count,
            attachments: hash(attachments.flat_map(|it| {
                [it.format.as_raw(), it.samples.as_raw() as i32, it.load_op.as_raw()]
            })),
            waits: (
                dependencies().any(|it| {
                    it.src_subpass == vk::SUBPASS_EXTERNAL && it.src_stage_mask.intersects(!at_once)
                }),
                dependencies().any(|it| {
                    it.dst_subpass == vk::SUBPASS_EXTERNAL
                        && it.dst_stage_mask.intersects(!vk::PipelineStageFlags::BOTTOM_OF_PIPE)
                }),
            ),
            has_depth: array($info.p_subpasses, $info.subpass_count)
                .iter()
                .map(|it| it.p_depth_stencil_attachment.as_ref())
                .map(|depth| depth.is_some_and(|it| it.attachment != vk::ATTACHMENT_UNUSED))
                .collect(),
            subpass_views: None,
        }
    }};
}

fn hash(values: impl Iterator<Item = i32>) -> u32 {
    (stable_hash(values.map(i32::cast_unsigned)) >> 32) as u32
}

fn add_render_pass(
    device: &Device,
    handle: vk::RenderPass,
    pass: RenderPass,
    view_masks: impl Iterator<Item = u32> + Clone,
) {
    device.with(|profiler| {
        let is_multiview = view_masks.clone().any(|mask| mask != 0);
        let subpass_views = is_multiview.then(|| view_masks.map(u32::count_ones).collect());
        profiler.render_passes.insert(handle.as_raw(), RenderPass { subpass_views, ..pass });
    });
}

fn start_of_render_pass(
    profiler: &Profiler,
    info: &vk::RenderPassBeginInfo<'_>,
    contents: vk::SubpassContents,
) -> PassStart {
    let known = profiler.render_passes.get(info.render_pass.as_raw());
    let is_single = known.as_ref().is_some_and(|pass| pass.subpasses == 1);
    let RenderPass { name: named, attachments, waits, subpass_views, .. } =
        known.unwrap_or_default();
    let extent = [info.render_area.extent.width, info.render_area.extent.height];
    PassStart {
        pass: Pass { named, extent, attachments },
        waits,
        subpass_views,
        views: 0,
        flags: vk::RenderingFlags::empty(),
        is_plain: is_single && contents == vk::SubpassContents::INLINE,
    }
}

/// # Safety
/// `info` is valid.
unsafe fn start_of_rendering(info: &vk::RenderingInfo<'_>) -> PassStart {
    // SAFETY: as the caller promises.
    let (colours, others) = unsafe {
        (
            array(info.p_color_attachments, info.color_attachment_count),
            [info.p_depth_attachment.as_ref(), info.p_stencil_attachment.as_ref()],
        )
    };
    // The pipelines that draw in it stand for its formats.
    let describe = |attachment: Option<&vk::RenderingAttachmentInfo<'_>>| {
        let used = attachment.filter(|it| !it.image_view.is_null());
        used.map_or([-1; 2], |it| [it.load_op.as_raw(), it.resolve_mode.as_raw() as i32])
    };
    let attachments = hash(colours.iter().map(Some).chain(others).flat_map(describe));
    let extent = [info.render_area.extent.width, info.render_area.extent.height];
    PassStart {
        pass: Pass { named: None, extent, attachments },
        waits: (false, false),
        subpass_views: None,
        views: info.view_mask.count_ones(),
        flags: info.flags,
        is_plain: info.flags.is_empty(),
    }
}

hooks! { passes;
    [vkCreateRenderPass] (handle: vk::Device, info: &vk::RenderPassCreateInfo<'static>, allocator: Data, pass: *mut vk::RenderPass) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, pass);
        if result == vk::Result::SUCCESS {
            let multiview = find_in_chain::<vk::RenderPassMultiviewCreateInfo<'_>>(info.p_next);
            let masks = multiview.map_or(&[][..], |multiview| array(multiview.p_view_masks, multiview.subpass_count));
            add_render_pass(device, *pass, describe!(info), masks.iter().copied());
        }
        result
    };
    [vkCreateRenderPass2 vkCreateRenderPass2KHR] (handle: vk::Device, info: &vk::RenderPassCreateInfo2<'static>, allocator: Data, pass: *mut vk::RenderPass) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, pass);
        if result == vk::Result::SUCCESS {
            add_render_pass(device, *pass, describe!(info), array(info.p_subpasses, info.subpass_count).iter().map(|subpass| subpass.view_mask));
        }
        result
    };
    [vkDestroyRenderPass] (handle: vk::Device, pass: u64, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| {
            profiler.render_passes.remove(pass)?.name.map(|name| profiler.names.release(name))
        });
        next(handle, pass, allocator);
    };

    [vkCmdBeginRenderPass] (buffer: CommandBuffer, info: &vk::RenderPassBeginInfo<'static>, contents: vk::SubpassContents) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.before_pass(start_of_render_pass(recorder.profiler, info, contents)));
        next(buffer, info, contents);
    };
    [vkCmdBeginRenderPass2 vkCmdBeginRenderPass2KHR] (buffer: CommandBuffer, info: &vk::RenderPassBeginInfo<'static>, subpass: &vk::SubpassBeginInfo<'static>) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.before_pass(start_of_render_pass(recorder.profiler, info, subpass.contents)));
        next(buffer, info, subpass);
    };
    [vkCmdBeginRendering vkCmdBeginRenderingKHR] (buffer: CommandBuffer, info: &vk::RenderingInfo<'static>) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.before_pass(start_of_rendering(info)));
        next(buffer, info);
    };

    [vkCmdNextSubpass] (buffer: CommandBuffer, contents: u32) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.end_run());
        next(buffer, contents);
        record!(device, buffer, |recorder| recorder.after_next_subpass());
    };
    [vkCmdNextSubpass2 vkCmdNextSubpass2KHR] (buffer: CommandBuffer, begin: Data, end: Data) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.end_run());
        next(buffer, begin, end);
        record!(device, buffer, |recorder| recorder.after_next_subpass());
    };

    [vkCmdEndRenderPass vkCmdEndRendering vkCmdEndRenderingKHR] (buffer: CommandBuffer) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.end_run());
        next(buffer);
        record!(device, buffer, |recorder| recorder.after_pass());
    };
    [vkCmdEndRenderPass2 vkCmdEndRenderPass2KHR vkCmdEndRendering2KHR vkCmdEndRendering2EXT] (buffer: CommandBuffer, info: Data) -> () = |device, next, _| {
        record!(device, buffer, |recorder| recorder.end_run());
        next(buffer, info);
        record!(device, buffer, |recorder| recorder.after_pass());
    };
}
