//! The rewritten copies of compute pipelines and shader objects.

use super::layouts::Site;
use super::{ShaderClocks, Shape};
use crate::chain::{ChainCopy, find};
use crate::gpu::Gpu;
use crate::handle_map::HandleMap;
use crate::names::Type;
use crate::{array, text};
use ash::vk::{self, Handle, StructureType as Tag};
use std::sync::Arc;
use warpglass_spirv::{Options, rewrite};

/// A timed copy, and how to tell it where its record is.
#[derive(Clone, Copy)]
pub struct TimedCopy {
    pub handle: u64,
    pub original: (Type, u64),
    pub site: Site,
    /// Ours, and the compatible one that the program made the pipeline with.
    pub layout: vk::PipelineLayout,
    pub program_layout: vk::PipelineLayout,
}

/// Creation flags, in both their widths, that say how to make a pipeline and not what it does: derivatives,
/// captured statistics and representations, and the two of cache control.
const FLAGS_OF_MAKING: u32 = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200;
const UNKNOWN_STRUCTURE: &str = "it is made with a structure that this release does not know";

/// A copy of what in a chain shapes a pipeline's behaviour.
///
/// # Safety
/// `chain` is valid.
pub unsafe fn behaviour(chain: *const std::ffi::c_void) -> Result<ChainCopy, &'static str> {
    let size = |tag| match tag {
        Tag::PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO => {
            Ok(Some(size_of::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo<'_>>()))
        }
        Tag::PIPELINE_ROBUSTNESS_CREATE_INFO_EXT => {
            Ok(Some(size_of::<vk::PipelineRobustnessCreateInfoEXT<'_>>()))
        }
        Tag::PIPELINE_CREATE_FLAGS_2_CREATE_INFO_KHR
        | Tag::PIPELINE_CREATION_FEEDBACK_CREATE_INFO
        | Tag::DEBUG_UTILS_OBJECT_NAME_INFO_EXT
        | Tag::SHADER_MODULE_CREATE_INFO => Ok(None),
        _ => Err(UNKNOWN_STRUCTURE),
    };
    // SAFETY: as the caller promises; each size is its structure's.
    unsafe { ChainCopy::of_some(chain, size) }
}

/// The code of a stage, which is in one of `modules` or in its own chain.
///
/// # Safety
/// `stage` is valid.
pub unsafe fn code_of(
    modules: &HandleMap<Arc<[u32]>>,
    stage: &vk::PipelineShaderStageCreateInfo<'_>,
) -> Result<Arc<[u32]>, &'static str> {
    // SAFETY: as the caller promises.
    let inline = || unsafe {
        let inline = find::<vk::ShaderModuleCreateInfo<'_>>(stage.p_next)?;
        Some(array(inline.p_code, (inline.code_size / 4) as u32).into())
    };
    let code = modules.get(stage.module.as_raw()).or_else(inline);
    code.ok_or("its code is given only as an identifier")
}

pub fn refused(error: vk::Result) -> String {
    format!("the driver refused the rewritten shader ({error:?})")
}

impl ShaderClocks {
    #[inline]
    pub fn timed_copy(&self, object_type: Type, handle: u64) -> Option<TimedCopy> {
        self.timed_copies[object_type as usize].get(handle)
    }

    /// A base shifts the numbers by which a shader knows its first and last workgroups.
    fn rewrite(
        &self,
        code: &[u32],
        entry: &str,
        site: Site,
        has_base: bool,
    ) -> Result<Vec<u32>, String> {
        let options = Options::new(site.offset, if has_base { 0 } else { self.brief_ticks });
        rewrite(code, entry, options).map_err(|refusal| refusal.to_string())
    }

    /// Makes the timed copy of a pipeline, or says why it has none.
    ///
    /// # Safety
    /// `pipeline` has just been made from `info`.
    pub unsafe fn add_pipeline(
        &self,
        gpu: &Gpu,
        pipeline: vk::Pipeline,
        info: &vk::ComputePipelineCreateInfo<'_>,
    ) -> Result<(), String> {
        let known = self.layouts.read(info.layout, |shape| (shape.site, shape.layout));
        let (site, layout) = known.ok_or("it has no pipeline layout")?;
        let site = site?;
        // SAFETY: as the caller promises. The copies outlive the calls that are given them.
        let handle = unsafe {
            let code = code_of(&self.modules, &info.stage)?;
            let (chain, stage_chain) = (behaviour(info.p_next)?, behaviour(info.stage.p_next)?);
            let wide = find::<vk::PipelineCreateFlags2CreateInfoKHR<'_>>(info.p_next);
            let flags = wide.map_or(info.flags.as_raw().into(), |wide| wide.flags.as_raw())
                & !u64::from(FLAGS_OF_MAKING);
            let mut wide_flags = vk::PipelineCreateFlags2CreateInfoKHR::default()
                .flags(vk::PipelineCreateFlags2KHR::from_raw(flags));
            let flags = vk::PipelineCreateFlags::from_raw(flags as u32);
            let has_base = flags.contains(vk::PipelineCreateFlags::DISPATCH_BASE);
            let code = self.rewrite(&code, &text(info.stage.p_name), site, has_base)?;

            let module = vk::ShaderModuleCreateInfo::default().code(&code);
            let module = gpu.device.create_shader_module(&module, None).map_err(refused)?;
            let stage = vk::PipelineShaderStageCreateInfo {
                module,
                p_next: stage_chain.head(),
                ..info.stage
            };
            let timed_copy =
                vk::ComputePipelineCreateInfo { p_next: chain.head(), stage, ..Default::default() };
            let timed_copy = timed_copy.layout(info.layout);
            let timed_copy = if wide.is_some() {
                timed_copy.push_next(&mut wide_flags)
            } else {
                timed_copy.flags(flags)
            };
            let made =
                gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &[timed_copy], None);
            gpu.device.destroy_shader_module(module, None);
            made.map_err(|(_, error)| refused(error))?[0].as_raw()
        };
        let timed_copy = TimedCopy {
            handle,
            original: (Type::Pipeline, pipeline.as_raw()),
            site,
            layout,
            program_layout: info.layout,
        };
        self.timed_copies[Type::Pipeline as usize].insert(pipeline.as_raw(), timed_copy);
        Ok(())
    }

    /// Makes the timed copy of a compute shader object, or says why it has none.
    ///
    /// # Safety
    /// `shader` has just been made from `info`, whose push constant ranges are `shape`'s.
    pub unsafe fn add_shader(
        &self,
        gpu: &Gpu,
        shader: vk::ShaderEXT,
        info: &vk::ShaderCreateInfoEXT<'_>,
        shape: &Shape,
    ) -> Result<(), String> {
        if info.code_type != vk::ShaderCodeTypeEXT::SPIRV {
            return Err("its code is given as a binary".to_owned());
        }
        let site = shape.site?;
        let has_base = info.flags.contains(vk::ShaderCreateFlagsEXT::DISPATCH_BASE);
        let mut handle = vk::ShaderEXT::null();
        // SAFETY: as the caller promises, so the device has shader objects; SPIR-V is aligned to words.
        unsafe {
            let chain = behaviour(info.p_next)?;
            let code = array(info.p_code.cast(), (info.code_size / 4) as u32);
            let code = self.rewrite(code, &text(info.p_name), site, has_base)?;
            let timed_copy = vk::ShaderCreateInfoEXT {
                p_next: chain.head(),
                p_code: code.as_ptr().cast(),
                code_size: size_of_val(&code[..]),
                ..*info
            };
            let create = gpu.shader_objects.create_shaders_ext;
            create(gpu.device.handle(), 1, &timed_copy, std::ptr::null(), &mut handle)
                .result()
                .map_err(refused)?;
        }
        let (layout, program_layout) = (shape.layout, shape.layout);
        let timed_copy = TimedCopy {
            handle: handle.as_raw(),
            original: (Type::Shader, shader.as_raw()),
            site,
            layout,
            program_layout,
        };
        self.timed_copies[Type::Shader as usize].insert(shader.as_raw(), timed_copy);
        Ok(())
    }

    /// # Safety
    /// The program is destroying the object, so its timed copy is not in use either.
    pub unsafe fn remove(&self, gpu: &Gpu, object_type: Type, handle: u64) {
        if let Some(timed_copy) = self.timed_copies[object_type as usize].remove(handle) {
            // SAFETY: as the caller promises.
            unsafe { destroy(gpu, timed_copy) };
        }
    }

    /// # Safety
    /// The device is idle, and no timed copy is used again.
    pub(super) unsafe fn destroy_timed_copies(&self, gpu: &Gpu) {
        // SAFETY: as the caller promises.
        self.timed_copies
            .iter()
            .flat_map(HandleMap::drain)
            .for_each(|timed_copy| unsafe { destroy(gpu, timed_copy) });
    }
}

/// # Safety
/// The timed copy is not in use.
unsafe fn destroy(gpu: &Gpu, timed_copy: TimedCopy) {
    // SAFETY: as the caller promises.
    unsafe {
        match timed_copy.original.0 {
            Type::Pipeline => {
                gpu.device.destroy_pipeline(Handle::from_raw(timed_copy.handle), None)
            }
            Type::Shader => (gpu.shader_objects.destroy_shader_ext)(
                gpu.device.handle(),
                Handle::from_raw(timed_copy.handle),
                std::ptr::null(),
            ),
        }
    }
}
