//! Draws, and the render passes that limit where a timestamp may go.

use anyhow::Result;
use ash::{ext, vk};

use crate::canvas::Canvas;
use crate::commands::Commands;
use crate::gpu::Gpu;
use crate::kit::{self, ONCE, REUSED, SIMULTANEOUS};

const INLINE: vk::SubpassContents = vk::SubpassContents::INLINE;

/// Three runs of a pass that draws `sky` once and `ground` twice.
fn three_passes(gpu: &Gpu, views: u32) -> Result<()> {
    let canvas = Canvas::new(gpu, views)?;
    let (sky, ground) = (canvas.triangle("sky")?, canvas.triangle("ground")?);
    let buffer = gpu.record(REUSED, |commands| {
        canvas.in_pass(commands, INLINE, || _ = commands.draw(sky).draw(ground).draw(ground));
    })?;
    (0..3).try_for_each(|_| gpu.bracketed(&[buffer]))
}

pub fn pass() -> Result<()> {
    three_passes(&kit::plain()?, 1)
}

/// As `pass`, with three views.
pub fn multiview() -> Result<()> {
    let mut features = vk::PhysicalDeviceMultiviewFeatures::default().multiview(true);
    let info = vk::DeviceCreateInfo::default().push_next(&mut features);
    three_passes(&kit::open(vk::API_VERSION_1_1, &[], info)?, 3)
}

/// Eight commands, each a different way to draw one triangle with pipeline `kinds`.
pub fn draw_kinds() -> Result<()> {
    let mut core = vk::PhysicalDeviceVulkan12Features::default().draw_indirect_count(true);
    let mut multi = vk::PhysicalDeviceMultiDrawFeaturesEXT::default().multi_draw(true);
    let info = vk::DeviceCreateInfo::default().push_next(&mut core).push_next(&mut multi);
    let gpu = kit::open(vk::API_VERSION_1_2, &[ext::multi_draw::NAME], info)?;
    let multi = ext::multi_draw::Device::new(&gpu.adapter.instance, &gpu.device);
    let canvas = Canvas::new(&gpu, 1)?;
    let pipeline = canvas.triangle("kinds")?;
    // Arguments for either indirect draw, then indices, the second of which is also the count.
    let words = [3, 1, 0, 0, 0, 0, 1, 2];
    let (indices, count) = (20, 24);
    let usage = vk::BufferUsageFlags::INDIRECT_BUFFER | vk::BufferUsageFlags::INDEX_BUFFER;
    let (data, address) = gpu.mapped_buffer(32, usage)?;
    unsafe { address.cast::<[u32; 8]>().write(words) };
    gpu.once(|commands| {
        canvas.in_pass(commands, INLINE, || unsafe {
            let (device, buffer) = (&gpu.device, commands.buffer);
            commands.draw(pipeline);
            device.cmd_bind_index_buffer(buffer, data, indices, vk::IndexType::UINT32);
            device.cmd_draw_indexed(buffer, 3, 1, 0, 0, 0);
            device.cmd_draw_indirect(buffer, data, 0, 1, 20);
            device.cmd_draw_indexed_indirect(buffer, data, 0, 1, 20);
            device.cmd_draw_indirect_count(buffer, data, 0, data, count, 1, 20);
            device.cmd_draw_indexed_indirect_count(buffer, data, 0, data, count, 1, 20);
            let plain = vk::MultiDrawInfoEXT::default().vertex_count(3);
            (multi.fp().cmd_draw_multi_ext)(buffer, 1, &plain, 1, 0, 8);
            let indexed = vk::MultiDrawIndexedInfoEXT::default().index_count(3);
            (multi.fp().cmd_draw_multi_indexed_ext)(
                buffer,
                1,
                &indexed,
                1,
                0,
                12,
                std::ptr::null(),
            );
        });
    })
}

/// Two runs of a pass that holds only secondaries: one drawing `single` twice, and one drawing
/// `repeated` twice that is itself executed twice.
pub fn secondary_pass() -> Result<()> {
    let gpu = kit::plain()?;
    let canvas = Canvas::new(&gpu, 1)?;
    let single = canvas.secondary(canvas.triangle("single")?, REUSED)?;
    let repeated = canvas.secondary(canvas.triangle("repeated")?, SIMULTANEOUS)?;
    let buffer = gpu.record(REUSED, |commands| {
        let contents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
        canvas.in_pass(commands, contents, || _ = commands.execute(&[single, repeated, repeated]));
    })?;
    (0..2).try_for_each(|_| gpu.bracketed(&[buffer]))
}

/// One pass in three buffers, each drawing `piece` once.
pub fn suspended() -> Result<()> {
    use vk::RenderingFlags as Flags;
    let mut features = vk::PhysicalDeviceVulkan13Features::default().dynamic_rendering(true);
    let info = vk::DeviceCreateInfo::default().push_next(&mut features);
    let gpu = kit::open(vk::API_VERSION_1_3, &[], info)?;
    let mut canvas = Canvas::new(&gpu, 1)?;
    canvas.pass = vk::RenderPass::null();
    let pipeline = canvas.triangle("piece")?;
    gpu.once(|commands| canvas.prepare(commands))?;
    let pieces =
        [Flags::SUSPENDING, Flags::RESUMING | Flags::SUSPENDING, Flags::RESUMING].map(|flags| {
            gpu.record(ONCE, |commands| {
                canvas.piece(commands, flags, || _ = commands.draw(pipeline))
            })
        });
    gpu.bracketed(&pieces.into_iter().collect::<Result<Vec<_>>>()?)
}

/// Three submissions of three passes that all draw `sky`. A barrier precedes only the third pass.
/// A dispatch with as many rows as the submission's number ends each.
pub fn equal_passes() -> Result<()> {
    let gpu = kit::plain()?;
    let canvases = [Canvas::new(&gpu, 1)?, Canvas::new(&gpu, 1)?, Canvas::new(&gpu, 1)?];
    let (sky, number) = (canvases[0].triangle("sky")?, gpu.empty("number")?);
    (1..=3).try_for_each(|submission| {
        gpu.once(|commands| {
            for (index, canvas) in canvases.iter().enumerate() {
                if index == 2 {
                    commands.barrier();
                }
                canvas.in_pass(commands, INLINE, || _ = commands.draw(sky));
            }
            commands.barrier().bind(number).dispatch([1, submission, 1]);
        })
    })
}

/// 400 passes that are recorded anew, and each draw `heavy` and `light`. They are in turn plain,
/// multiview, made of a secondary, and suspended across two buffers.
pub fn many_frames() -> Result<()> {
    use vk::RenderingFlags as Flags;
    let mut multiview = vk::PhysicalDeviceMultiviewFeatures::default().multiview(true);
    let mut dynamic = vk::PhysicalDeviceVulkan13Features::default().dynamic_rendering(true);
    let info = vk::DeviceCreateInfo::default().push_next(&mut multiview).push_next(&mut dynamic);
    let gpu = kit::open(vk::API_VERSION_1_3, &[], info)?;
    let mut canvases = [Canvas::new(&gpu, 1)?, Canvas::new(&gpu, 2)?, Canvas::new(&gpu, 1)?];
    canvases[2].pass = vk::RenderPass::null();
    gpu.once(|commands| canvases[2].prepare(commands))?;
    let pair = |canvas: &Canvas| Ok([canvas.triangle("heavy")?, canvas.triangle("light")?]);
    let pipelines = canvases.iter().map(pair).collect::<Result<Vec<_>>>()?;
    let draw = |commands: &Commands, [heavy, light]: [vk::Pipeline; 2]| {
        commands.bind_graphics(heavy);
        unsafe { gpu.device.cmd_draw(commands.buffer, 3, 200, 0, 0) };
        commands.draw(light).draw(light);
    };
    (0..100).try_for_each(|_| {
        for (canvas, &own) in canvases.iter().zip(&pipelines).take(2) {
            gpu.once(|commands| canvas.in_pass(commands, INLINE, || draw(commands, own)))?;
        }
        let secondary = canvases[0].continued(ONCE, |commands| draw(commands, pipelines[0]))?;
        gpu.once(|commands| {
            let contents = vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
            canvases[0].in_pass(commands, contents, || _ = commands.execute(&[secondary]));
        })?;
        let piece = |flags, inside: &dyn Fn(&Commands)| {
            gpu.record(ONCE, |commands| canvases[2].piece(commands, flags, || inside(commands)))
        };
        let first = piece(Flags::SUSPENDING, &|commands| draw(commands, pipelines[2]))?;
        gpu.bracketed(&[first, piece(Flags::RESUMING, &|it| _ = it.draw(pipelines[2][1]))?])
    })
}

/// A layout change alone in a buffer, one before a dispatch, and one after a dispatch and its barrier.
pub fn layout_changes() -> Result<()> {
    let gpu = kit::plain()?;
    let (canvas, kernel) = (Canvas::new(&gpu, 1)?, gpu.counting("kernel")?);
    gpu.once(|commands| canvas.prepare(commands))?;
    gpu.once(|commands| {
        canvas.prepare(commands);
        commands.step(kernel);
    })?;
    gpu.once(|commands| canvas.prepare(commands.step(kernel)))
}
