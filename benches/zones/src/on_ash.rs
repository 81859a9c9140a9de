//! A zone round each small fill. The floor is the query pool that an engine would write for itself.

use crate::headless::Gpu;
use crate::{Meter, NAMES, Plan, Subject};
use ash::vk;
use std::hint::black_box;
use warpglass_zones::vulkan::Setup;
use warpglass_zones::{Options, Profiler};

/// Records and submits a frame, and waits for it.
fn frame(
    gpu: &Gpu,
    meter: &mut Meter,
    record: impl FnOnce(vk::CommandBuffer),
    after_submit: impl FnOnce(),
) {
    let commands = gpu.commands().unwrap();
    meter.count(|| {
        record(commands.handle);
        commands.submit(vk::SubmitInfo::default()).unwrap();
        after_submit();
    });
}

pub fn compare(plan: &Plan) {
    let gpu = &Gpu::new(true, &[]).unwrap();
    let device = &gpu.device;
    let setup =
        Setup::new(&gpu.instance, gpu.physical_device, device, gpu.queue, 0).host_query_reset(true);
    let slots = 2 * plan.zones as u32;
    let info =
        vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(slots);
    let mut values = vec![0u64; slots as usize];

    // SAFETY: one thread uses the device, which outlives all else, and each frame is awaited.
    unsafe {
        let fill = |commands, index: usize| {
            device.cmd_fill_buffer(commands, gpu.buffer, 4 * index as u64, 4, 0)
        };
        let bare = |meter: &mut Meter, zones| {
            frame(gpu, meter, |commands| (0..zones).for_each(|index| fill(commands, index)), || {});
            0
        };

        let pool = device.create_query_pool(&info, None).unwrap();
        let raw = |meter: &mut Meter, zones| {
            let record = |commands| {
                let stamp = |slot| {
                    device.cmd_write_timestamp(
                        commands,
                        vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                        pool,
                        slot,
                    )
                };
                device.cmd_reset_query_pool(commands, pool, 0, slots);
                for index in 0..zones {
                    stamp(2 * index as u32);
                    fill(commands, index);
                    stamp(2 * index as u32 + 1);
                }
            };
            frame(gpu, meter, record, || {});
            meter.count(|| {
                device
                    .get_query_pool_results(pool, 0, &mut values, vk::QueryResultFlags::TYPE_64)
                    .unwrap();
                values
                    .as_chunks()
                    .0
                    .iter()
                    .filter(|[start, end]| 0 < *start && start <= end)
                    .count()
            })
        };

        let profiler = Profiler::vulkan(setup, Options::new()).unwrap();
        let ours = |meter: &mut Meter, zones| {
            let record = |commands| {
                for index in 0..zones {
                    let _zone = profiler.zone(commands, NAMES[index % NAMES.len()]);
                    fill(commands, index);
                }
            };
            frame(gpu, meter, record, || profiler.end_frame());
            meter.count(|| {
                profiler
                    .take_frame()
                    .unwrap()
                    .gpu_zones()
                    .filter(|zone| zone.duration().is_ok())
                    .count()
            })
        };

        let subjects: Vec<Subject<'_>> = vec![
            ("no zones", Box::new(bare)),
            ("raw timestamp pair", Box::new(raw)),
            ("warpglass", Box::new(ours)),
        ];
        plan.compare("ash", subjects);
        device.destroy_query_pool(pool, None);

        let commands = gpu.commands().unwrap();
        profiler.set_enabled(false);
        plan.time_switched_off(|| {
            drop(black_box(&profiler).zone(black_box(commands.handle), "fill"))
        });
    }
}
