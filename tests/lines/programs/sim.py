"""Runs the three kernels of sim.slang, compiled by Slang with debug information."""

from pathlib import Path

import numpy as np
import slangpy

COUNT = 1 << 14

options = {
    "include_paths": [Path(__file__).parent],
    "debug_info": slangpy.SlangDebugInfoLevel.standard,
}
device = slangpy.Device(type=slangpy.DeviceType.vulkan, compiler_options=options)
data = device.create_buffer(
    size=4 * COUNT,
    usage=slangpy.BufferUsage.unordered_access,
    data=np.zeros(COUNT, np.float32),
)
kernels = [
    device.create_compute_kernel(device.load_program("sim.slang", [name]))
    for name in ("integrate", "collide", "damp")
]
for _ in range(10):
    for kernel in kernels:
        kernel.dispatch(thread_count=[COUNT, 1, 1], vars={"data": data, "iters": 4000})
print("result", data.to_numpy().view(np.uint32).sum())
