"""Draws `before`, `slow` and `after` in each pass, on a target of several of lavapipe's tiles."""

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

SHADER = """
@vertex
fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
    return vec4f(f32(corner / 2u) * 4.0 - 1.0, f32(corner % 2u) * 4.0 - 1.0, 0.5, 1.0);
}

@fragment
fn NAME(@builtin(position) at: vec4f) -> @location(0) vec4f {
    var f = at.x * at.y;
    for (var i = 0; i < ROUNDS; i++) {
        f = sin(f) + at.x;
    }
    return vec4f(fract(f));
}
"""

set_instance_extras(backends=["Vulkan"])
device = wgpu.gpu.enumerate_adapters_sync()[0].request_device_sync()
target = device.create_texture(
    size=(256, 256, 1), format="rgba8unorm", usage="RENDER_ATTACHMENT|COPY_SRC"
)


def pipeline(name: str, rounds: int) -> wgpu.GPURenderPipeline:
    code = SHADER.replace("NAME", name).replace("ROUNDS", str(rounds))
    module = device.create_shader_module(code=code)
    # Without blending, a driver may skip what a later draw covers.
    add = {"src_factor": "one", "dst_factor": "one", "operation": "add"}
    colour = {"format": target.format, "blend": {"color": add, "alpha": add}}
    return device.create_render_pipeline(
        layout="auto",
        vertex={"module": module, "entry_point": "cover"},
        fragment={"module": module, "entry_point": name, "targets": [colour]},
    )


pipelines = [pipeline("before", 1), pipeline("slow", 400), pipeline("after", 1)]
for _ in range(9):
    encoder = device.create_command_encoder()
    view = {"view": target.create_view(), "load_op": "clear", "store_op": "store"}
    render = encoder.begin_render_pass(color_attachments=[view])
    for each in pipelines:
        render.set_pipeline(each)
        render.draw(3)
    render.end()
    device.queue.submit([encoder.finish()])
device.queue.read_texture({"texture": target}, {"bytes_per_row": 256}, (1, 1, 1))
