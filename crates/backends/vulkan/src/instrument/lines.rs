//! A command buffer's part in `--lines`.

use super::Recorder;
use crate::results::barrier;
use ash::vk::{self, Handle};
use warpglass_trace::HostNs;

impl Recorder<'_> {
    /// The program has bound this for compute. A shader object binds no pipeline.
    pub(super) fn find_measured_copy(&mut self, pipeline: Option<vk::Pipeline>) {
        if let Some(lines) = &self.profiler.lines {
            let copy = pipeline.and_then(|it| lines.copies.read(it.as_raw(), Clone::clone));
            self.state.measured_copy = copy.map(|copy| (copy, false));
        }
    }

    /// Comes before a dispatch, or else after it. Both pipelines have one layout, so all else stays bound.
    pub(super) fn switch_measured_copy(&mut self, is_before: bool) {
        let Some((measured, is_bound)) = &mut self.state.measured_copy else { return };
        let recorded_from = self.profiler.session.settings().record_from;
        let is_wanted = is_before && measured.choose(HostNs::now(), recorded_from);
        if std::mem::replace(is_bound, is_wanted) != is_wanted {
            let pipeline = if is_wanted { measured.copy } else { measured.original };
            let (device, point) = (&self.profiler.gpu.device, vk::PipelineBindPoint::COMPUTE);
            // SAFETY: the program is recording this buffer, and its pipeline is alive, so the copy is too.
            unsafe { device.cmd_bind_pipeline(self.handle, point, pipeline) };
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
