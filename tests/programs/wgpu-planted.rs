//! A wgpu program that sleeps and leaks a buffer in each step. Tests find its lines by their comments.

use std::time::Duration;

fn main() -> anyhow::Result<()> {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let source = wgpu::ShaderSource::Wgsl("@compute @workgroup_size(1) fn tick() {}".into());
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("tick"),
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (label, usage) = (Some("history"), wgpu::BufferUsages::STORAGE);
    let wanted = wgpu::BufferDescriptor { label, size: 1 << 20, usage, mapped_at_creation: false };
    let mut kept = Vec::new();
    for _ in 0..60 {
        std::thread::sleep(Duration::from_millis(25)); // sleeps
        kept.push(device.create_buffer(&wanted)); // allocates
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some("step"),
            timestamp_writes: None,
        });
        pass.set_pipeline(&pipeline);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        let submission_index = queue.submit([encoder.finish()]); // launches
        device.poll(wgpu::PollType::Wait { submission_index, timeout: None })?;
    }
    Ok(())
}
