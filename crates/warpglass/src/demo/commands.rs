//! Recording a command buffer.
//!
//! Every method but `new` and `begin` must be called between `begin` and `end`.

use std::ffi::CStr;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;

use super::gpu::Gpu;

/// A command buffer of a [`Gpu`].
pub struct Commands<'a> {
    pub gpu: &'a Gpu,
    pub buffer: vk::CommandBuffer,
}

impl<'a> Commands<'a> {
    /// The one push constant that kernels may read.
    pub const CONSTANT: vk::PushConstantRange =
        vk::PushConstantRange { stage_flags: vk::ShaderStageFlags::COMPUTE, offset: 0, size: 4 };

    /// See [`Gpu::commands`].
    pub fn new(gpu: &'a Gpu, family: u32, level: vk::CommandBufferLevel) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        // SAFETY: the device has queues of this family, and the pool is ours alone.
        let buffer = unsafe {
            let created = gpu.device.create_command_pool(&info, None);
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(gpu.own(created, ash::Device::destroy_command_pool)?)
                .level(level)
                .command_buffer_count(1);
            gpu.device.allocate_command_buffers(&info)?[0]
        };
        Ok(Self { gpu, buffer })
    }

    /// Starts a recording, in place of the last one, which must have finished running.
    pub fn begin(&self, usage: vk::CommandBufferUsageFlags) -> VkResult<&Self> {
        let inherited = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().flags(usage).inheritance_info(&inherited);
        // SAFETY: the buffer is not pending, and its pool allows resets.
        unsafe { self.gpu.device.begin_command_buffer(self.buffer, &info) }?;
        Ok(self)
    }

    /// Ends the recording.
    pub fn end(&self) -> VkResult<vk::CommandBuffer> {
        // SAFETY: the buffer is recording.
        unsafe { self.gpu.device.end_command_buffer(self.buffer) }?;
        Ok(self.buffer)
    }

    /// Binds a kernel and the data buffer.
    pub fn bind(&self, kernel: vk::Pipeline) -> &Self {
        let Gpu { device, layout, set, .. } = self.gpu;
        let point = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: the buffer is recording, and the kernel was made with this layout.
        unsafe {
            device.cmd_bind_pipeline(self.buffer, point, kernel);
            device.cmd_bind_descriptor_sets(self.buffer, point, *layout, 0, &[*set], &[]);
        }
        self
    }

    /// Sets the push constant.
    pub fn constant(&self, value: u32) -> &Self {
        let Gpu { device, layout, .. } = self.gpu;
        let stages = Self::CONSTANT.stage_flags;
        // SAFETY: the buffer is recording, and the layout has this range.
        unsafe { device.cmd_push_constants(self.buffer, *layout, stages, 0, &value.to_ne_bytes()) };
        self
    }

    /// Launches the bound kernel.
    pub fn dispatch(&self, [x, y, z]: [u32; 3]) -> &Self {
        // SAFETY: the buffer is recording, with a kernel bound.
        unsafe { self.gpu.device.cmd_dispatch(self.buffer, x, y, z) };
        self
    }

    /// Makes later kernels, copies and the host wait for earlier kernels and copies.
    pub fn barrier(&self) -> &Self {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let stages = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        let reads = Access::SHADER_READ | Access::TRANSFER_READ | Access::HOST_READ;
        let memory =
            [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(writes | reads)];
        let (later, flags) = (stages | Stage::HOST, vk::DependencyFlags::empty());
        // SAFETY: the buffer is recording, outside a render pass, for a queue that can compute.
        unsafe {
            (self.gpu.device).cmd_pipeline_barrier(
                self.buffer,
                stages,
                later,
                flags,
                &memory,
                &[],
                &[],
            );
        }
        self
    }

    /// Zeroes the start of the data buffer.
    pub fn clear(&self, bytes: u64) -> &Self {
        // SAFETY: the buffer is recording, and callers stay within the data buffer.
        unsafe { (self.gpu.device).cmd_fill_buffer(self.buffer, self.gpu.data, 0, bytes, 0) };
        self
    }

    /// Copies the start of the data buffer to where [`Gpu::downloaded`] reads.
    pub fn download(&self, bytes: u64) -> &Self {
        let Gpu { device, data, staging, .. } = self.gpu;
        let region = vk::BufferCopy::default().size(bytes);
        // SAFETY: the buffer is recording, and callers stay within both buffers.
        unsafe { device.cmd_copy_buffer(self.buffer, *data, *staging, &[region]) };
        self
    }

    /// Opens a debug label.
    pub fn open_label(&self, name: &CStr) -> &Self {
        if let Some(debug_utils) = &self.gpu.debug_utils {
            let label = vk::DebugUtilsLabelEXT::default().label_name(name);
            // SAFETY: the buffer is recording, and the extension is enabled.
            unsafe { debug_utils.cmd_begin_debug_utils_label(self.buffer, &label) };
        }
        self
    }

    /// Closes the innermost debug label.
    pub fn close_label(&self) -> &Self {
        if let Some(debug_utils) = &self.gpu.debug_utils {
            // SAFETY: the buffer is recording, and a label is open on its queue.
            unsafe { debug_utils.cmd_end_debug_utils_label(self.buffer) };
        }
        self
    }

    /// Wraps what `record` records in a debug label.
    pub fn labelled(&self, name: &CStr, record: impl FnOnce()) -> &Self {
        self.open_label(name);
        record();
        self.close_label()
    }
}
