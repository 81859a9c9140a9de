"""Runs the shaders of scene.wgsl with wgpu, and prints checksums of all that they give."""

import zlib
from pathlib import Path

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

SIZE = (128, 128, 1)
COUNT = 4096

set_instance_extras(backends=["Vulkan"], flags=["Debug"])
device = wgpu.gpu.enumerate_adapters_sync()[0].request_device_sync()
source = Path(__file__).with_suffix(".wgsl")
module = device.create_shader_module(label=source.name, code=source.read_text())

values = device.create_buffer(size=4 * COUNT, usage="STORAGE|COPY_SRC")
simulate = device.create_compute_pipeline(
    label="simulate",
    layout="auto",
    compute={"module": module, "entry_point": "simulate"},
)
group = device.create_bind_group(
    layout=simulate.get_bind_group_layout(0),
    entries=[{"binding": 0, "resource": {"buffer": values}}],
)
colour, depth = (
    device.create_texture(size=SIZE, format=format, usage="RENDER_ATTACHMENT|COPY_SRC")
    for format in ("rgba8unorm", "depth32float")
)


def pipeline(label, entry, tests_depth=True):
    return device.create_render_pipeline(
        label=label,
        layout="auto",
        vertex={"module": module, "entry_point": "cover"},
        fragment={
            "module": module,
            "entry_point": entry,
            "targets": [{"format": colour.format}],
        },
        depth_stencil={
            "format": depth.format,
            "depth_write_enabled": tests_depth,
            "depth_compare": "less" if tests_depth else "always",
        },
    )


# Each with its depth, in tenths.
draws = [
    (pipeline("fence", "cut_out"), 2),
    (pipeline("wall", "shade"), 5),
    (pipeline("hidden", "plain"), 8),
    (pipeline("overlay", "cut_out", tests_depth=False), 9),
]
for _ in range(4):
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(simulate)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(COUNT // 64)
    compute.end()
    render = encoder.begin_render_pass(
        color_attachments=[
            {"view": colour.create_view(), "load_op": "clear", "store_op": "store"}
        ],
        depth_stencil_attachment={
            "view": depth.create_view(),
            "depth_clear_value": 1.0,
            "depth_load_op": "clear",
            "depth_store_op": "store",
        },
    )
    for each, tenths in draws:
        render.set_pipeline(each)
        render.draw(3, 1, 0, tenths)
    render.end()
    device.queue.submit([encoder.finish()])

images = [
    device.queue.read_texture(
        {"texture": texture}, {"bytes_per_row": 4 * SIZE[0]}, SIZE
    )
    for texture in (colour, depth)
]
print(
    "result",
    *(zlib.crc32(data) for data in [device.queue.read_buffer(values), *images]),
)
