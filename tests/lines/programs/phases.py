"""A few long dispatches of one loop, and then many short ones of another, which take far more in all."""

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

SOURCE = """
@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@compute @workgroup_size(64)
fn phases(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    var f = f32(id.x);
    for (var i = 0u; i < 1000u * (grid.x - 1u); i++) { f = sin(f) + 1.0; }
    for (var i = 0u; i < 100u * (2u - grid.x); i++) { f = sin(f) + 2.0; }
    values[id.x] = f;
}
"""

set_instance_extras(backends=["Vulkan"], flags=["Debug"])
device = wgpu.gpu.enumerate_adapters_sync()[0].request_device_sync()
module = device.create_shader_module(label="phases.wgsl", code=SOURCE)
pipeline = device.create_compute_pipeline(
    label="phases", layout="auto", compute={"module": module, "entry_point": "phases"}
)
values = device.create_buffer(size=512, usage="STORAGE|COPY_SRC")
group = device.create_bind_group(
    layout=pipeline.get_bind_group_layout(0),
    entries=[{"binding": 0, "resource": {"buffer": values}}],
)
encoder = device.create_command_encoder()
work = encoder.begin_compute_pass()
work.set_pipeline(pipeline)
work.set_bind_group(0, group)
for workgroups in [2] * 5 + [1] * 995:
    work.dispatch_workgroups(workgroups)
work.end()
device.queue.submit([encoder.finish()])
print("result", np.frombuffer(device.queue.read_buffer(values), np.uint32).sum())
