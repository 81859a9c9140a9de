//! A zone round each dispatch, in passes of 100.

use crate::{NAMES, Plan, Subject};
use std::hint::black_box;

const ZONES_A_PASS: usize = 100;

/// The same program and the same floor, for each release of wgpu.
macro_rules! rig {
    ($module:ident, $wgpu:ident) => {
        mod $module {
            use crate::{Meter, Subject};
            use $wgpu::{BufferUsages, CommandEncoder, ComputePass};

            pub struct Rig {
                pub device: $wgpu::Device,
                pub queue: $wgpu::Queue,
                pipeline: $wgpu::ComputePipeline,
            }

            impl Rig {
                pub fn new() -> Self {
                    let instance = $wgpu::Instance::new(
                        $wgpu::InstanceDescriptor::new_without_display_handle(),
                    );
                    let adapter =
                        pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
                    let required_features = $wgpu::Features::TIMESTAMP_QUERY
                        | $wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS
                        | $wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES;
                    let descriptor =
                        $wgpu::DeviceDescriptor { required_features, ..Default::default() };
                    let (device, queue) =
                        pollster::block_on(adapter.request_device(&descriptor)).unwrap();
                    let source = $wgpu::ShaderSource::Wgsl(
                        "@compute @workgroup_size(1) fn nothing() {}".into(),
                    );
                    let pipeline =
                        device.create_compute_pipeline(&$wgpu::ComputePipelineDescriptor {
                            label: None,
                            layout: None,
                            module: &device.create_shader_module($wgpu::ShaderModuleDescriptor {
                                label: None,
                                source,
                            }),
                            entry_point: None,
                            compilation_options: Default::default(),
                            cache: None,
                        });
                    Self { device, queue, pipeline }
                }

                pub fn encoder(&self) -> CommandEncoder {
                    self.device.create_command_encoder(&Default::default())
                }

                /// Records `count` commands.
                pub fn record(
                    &self,
                    count: usize,
                    mut command: impl FnMut(&mut ComputePass<'_>, usize),
                ) -> CommandEncoder {
                    let mut encoder = self.encoder();
                    for first in (0..count).step_by(super::ZONES_A_PASS) {
                        let mut pass = encoder.begin_compute_pass(&Default::default());
                        pass.set_pipeline(&self.pipeline);
                        (first..count.min(first + super::ZONES_A_PASS))
                            .for_each(|index| command(&mut pass, index));
                    }
                    encoder
                }

                pub fn submit(&self, encoder: CommandEncoder) {
                    self.queue.submit([encoder.finish()]);
                }

                pub fn wait(&self) {
                    self.device.poll($wgpu::PollType::wait_indefinitely()).unwrap();
                }

                pub fn floors(&self, zones: usize) -> Vec<Subject<'_>> {
                    let bare = |meter: &mut Meter, zones| {
                        meter.count(|| {
                            self.submit(
                                self.record(zones, |pass, _| pass.dispatch_workgroups(1, 1, 1)),
                            )
                        });
                        self.wait();
                        0
                    };
                    vec![
                        ("no zones", Box::new(bare)),
                        ("raw timestamp pair", Box::new(self.raw(zones))),
                    ]
                }

                /// Exactly as many queries as are needed, no names, and a sum for a result.
                fn raw(&self, zones: usize) -> impl FnMut(&mut Meter, usize) -> usize + '_ {
                    const PAIRS: usize = $wgpu::QUERY_SET_MAX_QUERIES as usize / 2;
                    let sets: Vec<_> = (0..zones)
                        .step_by(PAIRS)
                        .map(|first| {
                            let (ty, count) =
                                ($wgpu::QueryType::Timestamp, 2 * PAIRS.min(zones - first) as u32);
                            (
                                self.device.create_query_set(&$wgpu::QuerySetDescriptor {
                                    label: None,
                                    ty,
                                    count,
                                }),
                                count,
                            )
                        })
                        .collect();
                    let size = 16 * zones as u64;
                    let [resolved, mapped] = [
                        BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
                        BufferUsages::COPY_DST | BufferUsages::MAP_READ,
                    ]
                    .map(|usage| {
                        self.device.create_buffer(&$wgpu::BufferDescriptor {
                            label: None,
                            size,
                            usage,
                            mapped_at_creation: false,
                        })
                    });
                    move |meter, zones| {
                        meter.count(|| {
                            let mut encoder = self.record(zones, |pass, index| {
                                let (set, slot) =
                                    (&sets[index / PAIRS].0, 2 * (index % PAIRS) as u32);
                                pass.write_timestamp(set, slot);
                                pass.dispatch_workgroups(1, 1, 1);
                                pass.write_timestamp(set, slot + 1);
                            });
                            for (index, (set, count)) in sets.iter().enumerate() {
                                encoder.resolve_query_set(
                                    set,
                                    0..*count,
                                    &resolved,
                                    (16 * PAIRS * index) as u64,
                                );
                            }
                            encoder.copy_buffer_to_buffer(&resolved, 0, &mapped, 0, size);
                            self.submit(encoder);
                            mapped.map_async($wgpu::MapMode::Read, .., Result::unwrap);
                        });
                        self.wait();
                        meter.count(|| {
                            let view = mapped.get_mapped_range(..).unwrap();
                            let pairs = view.as_chunks::<8>().0.as_chunks::<2>().0.iter();
                            let read = pairs
                                .map(|pair| pair.map(u64::from_le_bytes))
                                .filter(|[start, end]| 0 < *start && start <= end)
                                .count();
                            drop(view);
                            mapped.unmap();
                            read
                        })
                    }
                }
            }
        }
    };
}

rig!(current, wgpu);
rig!(older, wgpu30);

/// Gives the name of the device.
pub fn compare_ours(plan: &Plan) -> String {
    let rig = &current::Rig::new();
    let ours = |name, ends_in_encoder| -> Subject<'_> {
        let profiler = warpglass_wgpu::Profiler::new(&rig.device, &rig.queue);
        let run = move |meter: &mut crate::Meter, zones| {
            meter.count(|| {
                let mut encoder = rig.record(zones, |pass, index| {
                    profiler.zone(pass, NAMES[index % NAMES.len()]).dispatch_workgroups(1, 1, 1)
                });
                if ends_in_encoder {
                    profiler.end_frame_in(&mut encoder);
                    rig.submit(encoder);
                } else {
                    rig.submit(encoder);
                    profiler.end_frame();
                }
            });
            rig.wait();
            meter.count(|| {
                profiler
                    .take_frame()
                    .unwrap()
                    .gpu_zones()
                    .filter(|zone| zone.duration().is_ok())
                    .count()
            })
        };
        (name, Box::new(run))
    };
    let mut subjects = rig.floors(plan.zones);
    subjects
        .extend([ours("warpglass, `end_frame_in`", true), ours("warpglass, `end_frame`", false)]);
    plan.compare("wgpu 31", subjects);

    let (profiler, mut encoder) =
        (warpglass_wgpu::Profiler::new(&rig.device, &rig.queue), rig.encoder());
    profiler.set_enabled(false);
    plan.time_switched_off(|| drop(black_box(&profiler).zone(black_box(&mut encoder), "dispatch")));
    rig.device.adapter_info().name
}

pub fn compare_peer(plan: &Plan) {
    use wgpu_profiler::{GpuProfiler, GpuProfilerSettings};
    let rig = &older::Rig::new();
    let new = |enable_timer_queries| {
        let settings = GpuProfilerSettings {
            enable_timer_queries,
            enable_debug_groups: false,
            ..Default::default()
        };
        GpuProfiler::new(&rig.device, settings).unwrap()
    };
    let mut profiler = new(true);
    let run = move |meter: &mut crate::Meter, zones| {
        meter.count(|| {
            let mut encoder = rig.record(zones, |pass, index| {
                profiler.scope(NAMES[index % NAMES.len()], pass).dispatch_workgroups(1, 1, 1)
            });
            profiler.resolve_queries(&mut encoder);
            rig.submit(encoder);
            profiler.end_frame().unwrap();
        });
        rig.wait();
        meter.count(|| {
            let results =
                profiler.process_finished_frame(rig.queue.get_timestamp_period()).unwrap();
            results.iter().filter(|result| result.time.is_some()).count()
        })
    };
    let mut subjects = rig.floors(plan.zones);
    subjects.push(("wgpu-profiler", Box::new(run)));
    plan.compare("wgpu 30", subjects);

    // It keeps a record of each scope even when it is off, so its frames must still end.
    let (mut profiler, mut encoder, mut scopes) = (new(false), rig.encoder(), 0);
    plan.time_switched_off(|| {
        drop(black_box(&profiler).scope("dispatch", black_box(&mut encoder)));
        scopes += 1;
        if scopes % plan.zones == 0 {
            profiler.end_frame().unwrap();
            profiler.process_finished_frame(1.0);
        }
    });
}
