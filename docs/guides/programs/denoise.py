"""Averages each frame of a video with the one before it, on OpenCL."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as gpu

queue = cl.CommandQueue(cl.create_some_context(interactive=False))


def read_frame() -> gpu.Array:
    return gpu.to_device(queue, np.ones((720, 1280), np.float32))


history = [read_frame()]
for _ in range(50):
    history.append(read_frame())
    result = (history[-1] + history[-2]) / 2
    result.get()
    if "--fixed" in sys.argv:
        del history[:-1]
