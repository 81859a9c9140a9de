//! Making the program's pipelines again, with rewritten shaders.

use super::totals::Measured;
use super::{Lines, MeasuredCopy};
use crate::chain::find;
use crate::profiler::Profiler;
use crate::shader_clocks::{behaviour, code_of, refused};
use crate::{array, text};
use ash::vk::{self, DynamicState, Handle, PipelineCreateFlags as Flags};
use std::ffi::c_void;
use std::sync::Arc;
use warpglass_runtime::lock;
use warpglass_spirv::lines::{DepthTests, Measurable, Stage};
use warpglass_trace::Attributes;
use warpglass_trace::code::Code;

type StageInfo = vk::PipelineShaderStageCreateInfo<'static>;

/// A call of the program that has made pipelines, and has not returned yet.
#[derive(Clone, Copy)]
pub struct Creation<'a> {
    pub profiler: &'a Profiler,
    pub allocator: *const c_void,
    /// Where the program will find them.
    pub pipelines: *mut vk::Pipeline,
}

/// Each method makes the pipeline at `index` again, if it can, and gives the attributes of its kernel.
impl Creation<'_> {
    /// # Safety
    /// That pipeline has just been made from `info`.
    pub unsafe fn measure_compute(
        self,
        index: usize,
        info: &vk::ComputePipelineCreateInfo<'static>,
    ) -> Attributes {
        let Some(lines) = &self.profiler.lines else { return Attributes::new() };
        // SAFETY: as the caller promises; the info differs from the program's only in its shader.
        attributes(unsafe {
            self.remake(lines, &info.stage, Stage::Compute, |stage, table| {
                let ours = vk::ComputePipelineCreateInfo {
                    stage,
                    flags: for_compiling(info.flags),
                    base_pipeline_handle: self.base(
                        info.base_pipeline_handle,
                        info.base_pipeline_index,
                        index,
                    ),
                    base_pipeline_index: -1,
                    ..*info
                };
                let device = &self.profiler.gpu.device;
                let copy = device.create_compute_pipelines(Handle::from_raw(0), &[ours], None)?[0];
                let original = self.pipelines.add(index).read();
                lines
                    .copies
                    .insert(original.as_raw(), Arc::new(MeasuredCopy::new(original, copy, table)));
                Ok(())
            })
        })
    }

    /// # Safety
    /// That pipeline has just been made from `info`.
    pub unsafe fn measure_graphics(
        self,
        index: usize,
        info: &vk::GraphicsPipelineCreateInfo<'static>,
    ) -> Attributes {
        let Some(lines) = &self.profiler.lines else { return Attributes::new() };
        // SAFETY: as the caller promises; the info differs from the program's only in one shader.
        // No one else knows the program's pipeline yet.
        attributes(unsafe { depth_tests(self.profiler, info) }.and_then(|tests| unsafe {
            let mut stages = array(info.p_stages, info.stage_count).to_vec();
            let place = stages.iter().position(|it| it.stage == vk::ShaderStageFlags::FRAGMENT);
            let place = place.ok_or("it has no fragment shader")?;
            self.remake(lines, &{ stages[place] }, Stage::Fragment(tests), |stage, _| {
                stages[place] = stage;
                let ours = vk::GraphicsPipelineCreateInfo {
                    p_stages: stages.as_ptr(),
                    flags: for_compiling(info.flags),
                    base_pipeline_handle: self.base(
                        info.base_pipeline_handle,
                        info.base_pipeline_index,
                        index,
                    ),
                    base_pipeline_index: -1,
                    ..*info
                };
                let device = &self.profiler.gpu.device;
                let made = device.create_graphics_pipelines(
                    Handle::from_raw(0),
                    &[ours],
                    self.callbacks(),
                );
                let theirs = self.pipelines.add(index).replace(made?[0]);
                device.destroy_pipeline(theirs, self.callbacks());
                Ok(())
            })
        }))
    }

    /// The program will destroy our pipeline with these.
    unsafe fn callbacks<'a>(self) -> Option<&'a vk::AllocationCallbacks<'a>> {
        // SAFETY: the program's argument is null or valid.
        unsafe { self.allocator.cast::<vk::AllocationCallbacks<'_>>().as_ref() }
    }

    /// The parent of a derivative, which may be an earlier pipeline of the same call.
    unsafe fn base(self, handle: vk::Pipeline, base_index: i32, index: usize) -> vk::Pipeline {
        let earlier = usize::try_from(base_index).ok().filter(|&base| base < index);
        // SAFETY: the array holds the pipeline at `index`, and so those before it.
        earlier.map_or(handle, |base| unsafe { self.pipelines.add(base).read() })
    }

    /// Gives the id of the new pipeline's totals. `make` uses no cache, so that nothing with an address
    /// of this run enters the program's.
    unsafe fn remake(
        self,
        lines: &Lines,
        theirs: &StageInfo,
        stage: Stage,
        make: impl FnOnce(StageInfo, (vk::Buffer, u64)) -> Result<(), (Vec<vk::Pipeline>, vk::Result)>,
    ) -> Result<u32, String> {
        let (gpu, (abilities, get_address)) = (&self.profiler.gpu, lines.support.clone()?);
        if stage != Stage::Compute && !abilities.has_fragments {
            return Err("the device's fragment shaders lack atomics or subgroup ballots".into());
        }
        // SAFETY: `theirs` is valid, and the copy of its chain outlives `make`.
        unsafe {
            let (code, chain) = (code_of(&lines.modules, theirs)?, behaviour(theirs.p_next)?);
            let entry_point = text(theirs.p_name).into_owned();
            let shader =
                Measurable::new(&code, &entry_point, stage).map_err(|it| it.to_string())?;
            let layout = shader.table();
            let table = lock(&lines.tables).take(gpu, get_address, layout.words());
            let (words, address, place) =
                table.ok_or("there is no memory left for its counters")?;
            let rewritten =
                shader.rewrite(address, abilities.clock).map_err(|it| it.to_string())?;

            let module = vk::ShaderModuleCreateInfo::default().code(&rewritten);
            let module = gpu.device.create_shader_module(&module, None).map_err(refused)?;
            let made = make(StageInfo { module, p_next: chain.head(), ..*theirs }, place);
            gpu.device.destroy_shader_module(module, None);
            made.map_err(|(_, error)| refused(error))?;

            let id = warpglass_recorder::lines::next_id();
            lock(&lines.added).push(Measured { id, code, entry_point, stage, layout, words });
            Ok(id)
        }
    }
}

fn attributes(outcome: Result<u32, String>) -> Attributes {
    Attributes::from([match outcome {
        Ok(id) => (Code::TOTALS.to_owned(), id.to_string()),
        Err(reason) => (Code::REFUSAL.to_owned(), reason),
    }])
}

/// No cache can hold the rewritten shader.
fn for_compiling(flags: Flags) -> Flags {
    flags & !Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED
}

/// What a whole pipeline that draws fragments does with depth and stencil.
///
/// # Safety
/// `info` is valid. A pointer in it is followed only where Vulkan does not let it be ignored.
unsafe fn depth_tests(
    profiler: &Profiler,
    info: &vk::GraphicsPipelineCreateInfo<'_>,
) -> Result<DepthTests, String> {
    // SAFETY: as the caller promises.
    unsafe {
        let wide = find::<vk::PipelineCreateFlags2CreateInfoKHR<'_>>(info.p_next);
        let flags = wide.map_or(info.flags, |wide| Flags::from_raw(wide.flags.as_raw() as u32));
        let libraries = find::<vk::PipelineLibraryCreateInfoKHR<'_>>(info.p_next);
        if flags.contains(Flags::LIBRARY_KHR) || libraries.is_some_and(|it| it.library_count > 0) {
            return Err("it is linked from pipeline libraries".into());
        }
        let dynamic = info.p_dynamic_state.as_ref();
        let dynamic =
            dynamic.map_or(&[][..], |it| array(it.p_dynamic_states, it.dynamic_state_count));
        let is_dynamic = |state| dynamic.contains(&state);
        if !is_dynamic(DynamicState::RASTERIZER_DISCARD_ENABLE)
            && info
                .p_rasterization_state
                .as_ref()
                .is_none_or(|it| it.rasterizer_discard_enable != 0)
        {
            return Err("it draws no fragments".into());
        }
        let has_attachment = if info.render_pass.is_null() {
            let formats = find::<vk::PipelineRenderingCreateInfo<'_>>(info.p_next);
            formats.is_some_and(|it| {
                [it.depth_attachment_format, it.stencil_attachment_format]
                    != [vk::Format::UNDEFINED; 2]
            })
        } else {
            let known = profiler.render_passes.read(info.render_pass.as_raw(), |pass| {
                pass.has_depth.get(info.subpass as usize).copied()
            });
            known.flatten().ok_or("its render pass is not known")?
        };
        let has_tests = has_attachment
            && (is_dynamic(DynamicState::DEPTH_TEST_ENABLE)
                || is_dynamic(DynamicState::STENCIL_TEST_ENABLE)
                || is_dynamic(DynamicState::DEPTH_BOUNDS_TEST_ENABLE)
                || info.p_depth_stencil_state.as_ref().is_none_or(|it| {
                    it.depth_test_enable | it.stencil_test_enable | it.depth_bounds_test_enable != 0
                }));
        Ok(if !has_tests {
            DepthTests::Absent
        } else if is_dynamic(DynamicState::ALPHA_TO_COVERAGE_ENABLE_EXT)
            || info.p_multisample_state.as_ref().is_none_or(|it| it.alpha_to_coverage_enable != 0)
        {
            DepthTests::MayRunLate("its pipeline may turn alpha into coverage")
        } else if flags.contains(Flags::DEPTH_STENCIL_ATTACHMENT_FEEDBACK_LOOP_EXT)
            || is_dynamic(DynamicState::ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT)
        {
            DepthTests::MayRunLate("it may read the depth that it writes")
        } else {
            DepthTests::MayRunEarly
        })
    }
}
