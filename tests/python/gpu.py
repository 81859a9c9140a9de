"""Kernels of any name, on OpenCL."""

import functools

import numpy as np
import pyopencl as cl


@functools.cache
def queue():
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


@functools.cache
def kernel(name):
    source = f"kernel void {name}(int n) {{ for (volatile int i = 0; i < n; i++); }}"
    return cl.Kernel(cl.Program(queue().context, source).build(), name)


def launch(name, count=1, loops=1):
    """Launches without waiting."""
    for _ in range(count):
        kernel(name)(queue(), (4, 2), (2, 1), np.int32(loops))
    queue().flush()
