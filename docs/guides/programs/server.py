"""A service on OpenCL. It handles COUNT requests, or goes on until it is stopped."""

import itertools
import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as gpu
import warpglass

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
weights = gpu.to_device(queue, np.ones(1 << 16, np.float32))


def reload_settings() -> None:
    time.sleep(0.5)


def score() -> float:
    return float((weights * 2).get().sum())


score()
print("ready", flush=True)
for number in range(1, int(sys.argv[1]) + 1) if sys.argv[1:] else itertools.count(1):
    with warpglass.zone("request"):
        if number == 100:
            reload_settings()
        score()
    time.sleep(0.01)
