"""Runs the two compute shaders of particles.slang on Vulkan, for 30 steps."""

import sys
from pathlib import Path

import numpy as np
import slangpy  # type: ignore[import-untyped]

COUNT = 65_536

device = slangpy.Device(
    type=slangpy.DeviceType.vulkan,
    compiler_options={
        "include_paths": [Path(__file__).parent],
        "debug_info": slangpy.SlangDebugInfoLevel.standard,
    },
)
heights = device.create_buffer(
    usage=slangpy.BufferUsage.unordered_access, data=np.ones(COUNT, np.float32)
)
kernels = [
    device.create_compute_kernel(device.load_program("particles.slang", [name]))
    for name in ("fall", "swirl")
]
values = {"heights": heights, "octaves": 200, "sorted": "--fixed" in sys.argv}
for _ in range(30):
    for kernel in kernels:
        kernel.dispatch(thread_count=[COUNT, 1, 1], vars=values)
    device.wait()
