"""A benchmark on OpenCL. With --changed, each step also reads a value back eight times."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as gpu

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
values = gpu.to_device(queue, np.ones(1 << 16, np.float32))
for _ in range(20):
    values = values * 2 / 2
    if "--changed" in sys.argv:
        samples = [values[n].get() for n in range(8)]
    values.get()
