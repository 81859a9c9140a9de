//! An image to draw on, with a render pass for it.

use std::ffi::CStr;

use anyhow::Result;
use ash::{Device, vk};

use crate::kit::spirv;
use crate::{commands::Commands, gpu::Gpu};

const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const LAYOUT: vk::ImageLayout = vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL;
const AREA: vk::Rect2D = vk::Rect2D {
    offset: vk::Offset2D { x: 0, y: 0 },
    extent: vk::Extent2D { width: 64, height: 64 },
};

pub struct Canvas<'a> {
    gpu: &'a Gpu,
    image: vk::Image,
    view: vk::ImageView,
    layers: vk::ImageSubresourceRange,
    /// Null to draw with dynamic rendering.
    pub pass: vk::RenderPass,
    framebuffer: vk::Framebuffer,
}

impl<'a> Canvas<'a> {
    /// With more than one view, the pass is a multiview pass.
    pub fn new(gpu: &'a Gpu, views: u32) -> Result<Self> {
        let device = &gpu.device;
        let layers = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .level_count(1)
            .layer_count(views);
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(FORMAT)
            .extent(AREA.extent.into())
            .mip_levels(1)
            .array_layers(views)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(vk::ImageUsageFlags::COLOR_ATTACHMENT);
        let image = gpu.own(unsafe { device.create_image(&info, None) }, Device::destroy_image)?;
        let needs = unsafe { device.get_image_memory_requirements(image) };
        let memory = gpu.memory(needs, Default::default(), Default::default())?;
        unsafe { device.bind_image_memory(image, memory, 0) }?;
        let info = vk::ImageViewCreateInfo::default()
            .image(image)
            .view_type(vk::ImageViewType::TYPE_2D_ARRAY)
            .format(FORMAT)
            .subresource_range(layers);
        let view =
            gpu.own(unsafe { device.create_image_view(&info, None) }, Device::destroy_image_view)?;

        let attachments = [vk::AttachmentDescription::default()
            .format(FORMAT)
            .samples(vk::SampleCountFlags::TYPE_1)
            .load_op(vk::AttachmentLoadOp::CLEAR)
            .final_layout(LAYOUT)];
        let colour = [vk::AttachmentReference::default().layout(LAYOUT)];
        let subpasses = [vk::SubpassDescription::default().color_attachments(&colour)];
        let masks = [(1 << views) - 1];
        let mut multiview = vk::RenderPassMultiviewCreateInfo::default().view_masks(&masks);
        let mut info =
            vk::RenderPassCreateInfo::default().attachments(&attachments).subpasses(&subpasses);
        if views > 1 {
            info = info.push_next(&mut multiview);
        }
        let pass = gpu
            .own(unsafe { device.create_render_pass(&info, None) }, Device::destroy_render_pass)?;
        let info = vk::FramebufferCreateInfo::default()
            .render_pass(pass)
            .attachments(std::slice::from_ref(&view))
            .width(AREA.extent.width)
            .height(AREA.extent.height)
            .layers(1);
        let created = unsafe { device.create_framebuffer(&info, None) };
        let framebuffer = gpu.own(created, Device::destroy_framebuffer)?;
        Ok(Self { gpu, image, view, layers, pass, framebuffer })
    }

    /// A pipeline that covers the canvas with three vertices.
    pub fn triangle(&self, name: &str) -> Result<vk::Pipeline> {
        self.pipeline(name, vk::ShaderStageFlags::VERTEX, spirv!("triangle"), c"triangle")
    }

    /// A pipeline whose geometry comes from the given shader.
    pub fn pipeline(
        &self,
        name: &str,
        stage: vk::ShaderStageFlags,
        code: &[u8],
        entry: &CStr,
    ) -> Result<vk::Pipeline> {
        let gpu = self.gpu;
        let shader = vk::PipelineShaderStageCreateInfo::default();
        let stages = [
            shader.stage(stage).module(gpu.module(code)?).name(entry),
            (shader.stage(vk::ShaderStageFlags::FRAGMENT))
                .module(gpu.module(spirv!("white"))?)
                .name(c"white"),
        ];
        let input = vk::PipelineVertexInputStateCreateInfo::default();
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let viewports = [vk::Viewport::default()
            .width(AREA.extent.width as f32)
            .height(AREA.extent.height as f32)];
        let viewport =
            vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&[AREA]);
        let raster = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
        let samples = vk::PipelineMultisampleStateCreateInfo::default()
            .rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let writes = [vk::PipelineColorBlendAttachmentState::default()
            .color_write_mask(vk::ColorComponentFlags::RGBA)];
        let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&writes);
        let mut dynamic =
            vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[FORMAT]);
        let mut info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&samples)
            .color_blend_state(&blend)
            .layout(gpu.layout)
            .render_pass(self.pass);
        if self.pass == vk::RenderPass::null() {
            info = info.push_next(&mut dynamic);
        }
        let created =
            unsafe { (gpu.device).create_graphics_pipelines(Default::default(), &[info], None) };
        let pipeline = gpu
            .own(created.map(|all| all[0]).map_err(|(_, error)| error), Device::destroy_pipeline)?;
        gpu.name(pipeline, name.as_bytes())?;
        Ok(pipeline)
    }

    /// Records the render pass round `inside`.
    pub fn in_pass(
        &self,
        commands: &Commands,
        contents: vk::SubpassContents,
        inside: impl FnOnce(),
    ) {
        let black = [vk::ClearValue::default()];
        let info = vk::RenderPassBeginInfo::default()
            .render_pass(self.pass)
            .framebuffer(self.framebuffer)
            .render_area(AREA)
            .clear_values(&black);
        unsafe { (self.gpu.device).cmd_begin_render_pass(commands.buffer, &info, contents) };
        inside();
        unsafe { self.gpu.device.cmd_end_render_pass(commands.buffer) };
    }

    /// A secondary buffer that draws twice inside the render pass.
    pub fn secondary(
        &self,
        pipeline: vk::Pipeline,
        usage: vk::CommandBufferUsageFlags,
    ) -> Result<vk::CommandBuffer> {
        self.continued(usage, |commands| _ = commands.draw(pipeline).draw(pipeline))
    }

    /// A secondary buffer inside the render pass.
    pub fn continued(
        &self,
        usage: vk::CommandBufferUsageFlags,
        record: impl FnOnce(&Commands),
    ) -> Result<vk::CommandBuffer> {
        let commands = self.gpu.secondary()?;
        let inherited = vk::CommandBufferInheritanceInfo::default().render_pass(self.pass);
        let info = vk::CommandBufferBeginInfo::default()
            .flags(usage | vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE)
            .inheritance_info(&inherited);
        unsafe { self.gpu.device.begin_command_buffer(commands.buffer, &info) }?;
        record(&commands);
        Ok(commands.end()?)
    }

    /// Puts the image in the layout that dynamic rendering expects.
    pub fn prepare(&self, commands: &Commands) {
        let barrier = [vk::ImageMemoryBarrier::default()
            .image(self.image)
            .subresource_range(self.layers)
            .dst_access_mask(vk::AccessFlags::COLOR_ATTACHMENT_WRITE)
            .new_layout(LAYOUT)];
        let (stage, flags) = (vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT, Default::default());
        unsafe {
            (self.gpu.device).cmd_pipeline_barrier(
                commands.buffer,
                stage,
                stage,
                flags,
                &[],
                &[],
                &barrier,
            )
        };
    }

    /// Records one piece of a dynamic rendering pass round `inside`.
    pub fn piece(&self, commands: &Commands, flags: vk::RenderingFlags, inside: impl FnOnce()) {
        let colour = [vk::RenderingAttachmentInfo::default()
            .image_view(self.view)
            .image_layout(LAYOUT)
            .load_op(vk::AttachmentLoadOp::CLEAR)];
        let info = vk::RenderingInfo::default()
            .flags(flags)
            .render_area(AREA)
            .layer_count(1)
            .color_attachments(&colour);
        unsafe { self.gpu.device.cmd_begin_rendering(commands.buffer, &info) };
        inside();
        unsafe { self.gpu.device.cmd_end_rendering(commands.buffer) };
    }
}

impl Commands<'_> {
    pub fn bind_graphics(&self, pipeline: vk::Pipeline) -> &Self {
        unsafe {
            (self.gpu.device).cmd_bind_pipeline(
                self.buffer,
                vk::PipelineBindPoint::GRAPHICS,
                pipeline,
            )
        };
        self
    }

    /// Draws one triangle.
    pub fn draw(&self, pipeline: vk::Pipeline) -> &Self {
        self.bind_graphics(pipeline);
        unsafe { self.gpu.device.cmd_draw(self.buffer, 3, 1, 0, 0) };
        self
    }
}
