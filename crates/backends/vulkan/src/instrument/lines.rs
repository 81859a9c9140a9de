//! A command buffer's part in `--lines`.

use super::Recorder;
use crate::results::barrier;
use ash::vk::{self, Handle};

impl Recorder<'_> {
    /// The program has bound this for compute. A shader object binds no pipeline.
    pub(super) fn find_measured_copy(&mut self, pipeline: Option<vk::Pipeline>) {
        if let Some(lines) = &self.profiler.lines {
            let copy = pipeline.and_then(|it| lines.copies.read(it.as_raw(), Clone::clone));
            self.state.measured_copy = copy.map(|copy| (copy, false));
        }
    }

    pub(super) fn before_measured_dispatch(&mut self) {
        if let (Some((measured, is_bound)), None) =
            (&mut self.state.measured_copy, &self.state.pass)
        {
            let (device, settings) = (&self.profiler.gpu.device, self.profiler.session.settings());
            // SAFETY: the program is recording this buffer, outside any pass, and has bound the original.
            *is_bound =
                unsafe { measured.bind_if_chosen(device, self.handle, settings.record_from) };
        }
    }

    pub(super) fn after_measured_dispatch(&mut self) {
        if let Some((measured, is_bound @ true)) = &mut self.state.measured_copy {
            *is_bound = false;
            let (device, point) = (&self.profiler.gpu.device, vk::PipelineBindPoint::COMPUTE);
            // SAFETY: the program is recording this buffer, and had bound that pipeline itself.
            unsafe { device.cmd_bind_pipeline(self.handle, point, measured.original) };
        }
    }

    /// The host reads what shaders have added to their tables. No later work waits.
    pub(super) fn show_lines_to_host(&self) {
        if self.profiler.lines.is_some()
            && self.state.has_acted
            && self.state.family.can_copy_queries()
        {
            let from = (vk::PipelineStageFlags::ALL_COMMANDS, vk::AccessFlags::SHADER_WRITE);
            let to = (vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
            // SAFETY: the program is recording this buffer, outside any pass, for a family with shaders.
            unsafe { barrier(&self.profiler.gpu.device, self.handle, from, to) };
        }
    }
}
