//! Queues: submissions, presents, and the host's waits.

use super::Device;
use super::polls::{Answer, poll};
use super::timed;
use crate::batch::Batch;
use crate::capture::label_stack;
use crate::chain::find as find_in_chain;
use crate::frames;
use crate::newer::PresentWaitInfo;
use crate::profiler::{HostEvent, Profiler};
use crate::queue::Item;
use crate::submit::Submission;
use crate::{array, text};
use ash::vk;
use warpglass_capture::Operation;
use warpglass_runtime::lock;
use warpglass_trace::{HostKind, HostNs, clip_name};

type Data = *const std::ffi::c_void;

/// # Safety
/// The program is submitting `batches`, which are valid, to `handle`.
unsafe fn submit<B: Batch>(
    device: &Device,
    name: &'static str,
    handle: vk::Queue,
    batches: &[B],
    fence: vk::Fence,
    next: impl FnOnce(&[B], vk::Fence) -> vk::Result,
) -> vk::Result {
    let queue = device.with(|profiler| profiler.queue(handle)).flatten();
    let submission = queue.as_deref().and_then(|queue| {
        // SAFETY: as the caller promises.
        device.with(|profiler| unsafe { Submission::prepare(profiler, queue, batches) })
    });
    let Some(mut submission) = submission else { return next(batches, fence) };
    let captured = device.with(|_| submission.begin_capture()).flatten();
    let (extended, our_fence) = submission.arguments(batches, fence);
    let result = next(extended, our_fence);
    device.with(|_| {
        captured.into_iter().for_each(|captured| captured.after());
        // SAFETY: as the caller promises.
        unsafe { submission.commit(name, fence, result) };
    });
    device.after_call(result)
}

/// A wait with no time to wait is a poll, of which programs make millions.
fn wait(
    device: &Device,
    name: &'static str,
    timeout: u64,
    call: impl FnOnce() -> vk::Result,
) -> vk::Result {
    if timeout == 0 {
        poll(device, name, call, Answer::of)
    } else {
        timed(device, HostKind::Wait, name, call)
    }
}

/// Ends a frame of each swapchain that is presented, and says whether the process's frame ended.
///
/// # Safety
/// `info` is valid.
unsafe fn end_frames(profiler: &Profiler, queue: vk::Queue, info: &vk::PresentInfoKHR<'_>) -> bool {
    let Some(queue) = profiler.queue(queue) else { return false };
    // SAFETY: as the caller promises.
    let (swapchains, modes) = unsafe {
        let modes = find_in_chain::<vk::SwapchainPresentModeInfoEXT<'_>>(info.p_next)
            .map_or(&[][..], |modes| array(modes.p_present_modes, modes.swapchain_count));
        (array(info.p_swapchains, info.swapchain_count), modes)
    };
    let (now, mut is_leading) = (HostNs::now(), false);
    for (position, &swapchain) in swapchains.iter().enumerate() {
        let key = frames::key(profiler.gpu.device.handle(), swapchain);
        let mode = modes.get(position).copied().map(frames::mode_name);
        let frame = profiler.numbering.frames.present(profiler.session.stream(), key, mode, now);
        let settings = profiler.session.settings();
        if settings.in_window(now) && !settings.stood_by_at(frame.started) {
            profiler.host_events.push(HostEvent::Frame { queue: queue.index, frame, ended: now });
        }
        is_leading |= frame.is_leading;
    }
    is_leading
}

fn tell_capture(profiler: &Profiler, operation: Operation<'_>) {
    if let Some(capture) = &profiler.capture {
        capture.monitor.observe(operation);
    }
}

hooks! { queues;
    [vkGetDeviceQueue] (handle: vk::Device, family: u32, index: u32, queue: *mut vk::Queue) -> () = |device, next, _| {
        next(handle, family, index, queue);
        device.with(|profiler| profiler.add_queue(*queue, family, index));
    };
    [vkGetDeviceQueue2] (handle: vk::Device, info: &vk::DeviceQueueInfo2<'static>, queue: *mut vk::Queue) -> () = |device, next, _| {
        next(handle, info, queue);
        device.with(|profiler| profiler.add_queue(*queue, info.queue_family_index, info.queue_index));
    };

    [vkQueueSubmit] (queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo<'static>, fence: vk::Fence) -> vk::Result = |device, next, name| {
        submit(device, name, queue, array(batches, count), fence, |batches, fence| next(queue, batches.len() as u32, batches.as_ptr(), fence))
    };
    [vkQueueSubmit2 vkQueueSubmit2KHR] (queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo2<'static>, fence: vk::Fence) -> vk::Result = |device, next, name| {
        submit(device, name, queue, array(batches, count), fence, |batches, fence| next(queue, batches.len() as u32, batches.as_ptr(), fence))
    };
    [vkQueueBeginDebugUtilsLabelEXT] (handle: vk::Queue, label: &vk::DebugUtilsLabelEXT<'static>) -> () = |device, next, _| {
        device.with(|profiler| profiler.queue(handle).map(|queue| {
            let label = text(label.p_label_name);
            tell_capture(profiler, Operation::OpenZone(label_stack(&queue, true), &label));
            let mut handoff = lock(&queue.handoff);
            let mut name = handoff.texts.pop().unwrap_or_default();
            clip_name(&label).clone_into(&mut name);
            handoff.submitted.push_back(Item::OpenLabel(name));
        }));
        next(handle, label);
    };
    [vkQueueEndDebugUtilsLabelEXT] (handle: vk::Queue) -> () = |device, next, _| {
        device.with(|profiler| profiler.queue(handle).map(|queue| {
            tell_capture(profiler, Operation::CloseZone(label_stack(&queue, true)));
            lock(&queue.handoff).submitted.push_back(Item::CloseLabel);
        }));
        next(handle);
    };
    [vkQueueInsertDebugUtilsLabelEXT] (handle: vk::Queue, label: &vk::DebugUtilsLabelEXT<'static>) -> () = |device, next, _| {
        device.with(|profiler| tell_capture(profiler, Operation::Mark(&text(label.p_label_name))));
        next(handle, label);
    };

    [vkCreateSwapchainKHR] (handle: vk::Device, info: &vk::SwapchainCreateInfoKHR<'static>, allocator: Data, swapchain: *mut vk::SwapchainKHR) -> vk::Result = |device, next, _| {
        let result = next(handle, info, allocator, swapchain);
        if result == vk::Result::SUCCESS {
            let (surface, mode) = (vk::Handle::as_raw(info.surface), frames::mode_name(info.present_mode));
            device.with(|profiler| profiler.numbering.frames.add_swapchain(frames::key(handle, *swapchain), surface, Some(mode)));
        }
        result
    };
    [vkDestroySwapchainKHR] (handle: vk::Device, swapchain: vk::SwapchainKHR, allocator: Data) -> () = |device, next, _| {
        device.with(|profiler| profiler.numbering.frames.remove_swapchain(frames::key(handle, swapchain)));
        next(handle, swapchain, allocator);
    };
    [vkQueuePresentKHR] (handle: vk::Queue, info: &vk::PresentInfoKHR<'static>) -> vk::Result = |device, next, name| {
        let ends_frame = device.with(|profiler| end_frames(profiler, handle, info));
        let result = timed(device, HostKind::Wait, name, || next(handle, info));
        if ends_frame == Some(true) {
            device.with(|profiler| tell_capture(profiler, Operation::Present));
        }
        result
    };
    [vkAcquireNextImageKHR] (handle: vk::Device, swapchain: u64, timeout: u64, semaphore: u64, fence: u64, index: Data) -> vk::Result = |device, next, name| {
        wait(device, name, timeout, || next(handle, swapchain, timeout, semaphore, fence, index))
    };
    [vkAcquireNextImage2KHR] (handle: vk::Device, info: &vk::AcquireNextImageInfoKHR<'static>, index: Data) -> vk::Result = |device, next, name| {
        wait(device, name, info.timeout, || next(handle, info, index))
    };

    [vkWaitForPresentKHR] (handle: vk::Device, swapchain: u64, present: u64, timeout: u64) -> vk::Result = |device, next, name| {
        wait(device, name, timeout, || next(handle, swapchain, present, timeout))
    };
    [vkWaitForPresent2KHR] (handle: vk::Device, swapchain: u64, info: &PresentWaitInfo) -> vk::Result = |device, next, name| {
        wait(device, name, info.timeout, || next(handle, swapchain, info))
    };

    [vkWaitForFences] (handle: vk::Device, count: u32, fences: Data, all: u32, timeout: u64) -> vk::Result = |device, next, name| {
        wait(device, name, timeout, || next(handle, count, fences, all, timeout))
    };
    [vkWaitSemaphores vkWaitSemaphoresKHR] (handle: vk::Device, info: Data, timeout: u64) -> vk::Result = |device, next, name| {
        wait(device, name, timeout, || next(handle, info, timeout))
    };
    [vkQueueWaitIdle] (queue: vk::Queue) -> vk::Result = |device, next, name| wait(device, name, u64::MAX, || next(queue));
    [vkDeviceWaitIdle] (handle: vk::Device) -> vk::Result = |device, next, name| wait(device, name, u64::MAX, || next(handle));
    [vkGetFenceStatus] (handle: vk::Device, fence: u64) -> vk::Result = |device, next, name| poll(device, name, || next(handle, fence), Answer::of);
    [vkGetSemaphoreCounterValue vkGetSemaphoreCounterValueKHR] (handle: vk::Device, semaphore: u64, value: *mut u64) -> vk::Result = |device, next, name| {
        poll(device, name, || next(handle, semaphore, value), |result| if result == vk::Result::SUCCESS { Answer::Value(*value) } else { Answer::Ready })
    };
}
