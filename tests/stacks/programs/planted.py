"""A loop of OpenCL steps with the faults that its arguments name, for any Python with ctypes."""

import ctypes
import io
import json
import sys
import threading
import time
from ctypes import byref, c_char_p, c_size_t, c_void_p

cl = ctypes.CDLL("libOpenCL.so.1")
for made in ["Context", "CommandQueue", "ProgramWithSource", "Kernel", "Buffer"]:
    getattr(cl, "clCreate" + made).restype = type("Handle", (c_void_p,), {})
platform, device = c_void_p(), c_void_p()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_size_t(0xFFFFFFFF), 1, byref(device), None)
context = cl.clCreateContext(None, 1, byref(device), None, None, None)
queue = cl.clCreateCommandQueue(context, device, c_size_t(0), None)
source = c_char_p(b"kernel void tick(void) {}")
program = cl.clCreateProgramWithSource(context, 1, byref(source), None, None)
cl.clBuildProgram(program, 0, None, None, None, None)
kernel = cl.clCreateKernel(program, b"tick", None)
launch = (queue, kernel, 1, None, byref(c_size_t(1)), None, 0, None, None)
buffer = (context, c_size_t(1), c_size_t(1 << 20), None, None)


def batches():
    for _ in range(60):
        if "sleep" in sys.argv:
            time.sleep(0.015)  # sleeps
        if "spin" in sys.argv:
            sum(range(600_000))  # spins
        if "encode" in sys.argv:
            json.dump([{"at": [n, 0]} for n in range(1_000)], io.StringIO())
        yield


def größe():
    cl.clCreateBuffer(*buffer)  # allocates


def steps():
    for _ in batches():
        if "leak" in sys.argv:
            größe()
        for _ in range(3):
            cl.clEnqueueNDRangeKernel(*launch)  # launches
        cl.clFinish(queue)


def deep(levels):
    return deep(levels - 1) if levels else cl.clEnqueueNDRangeKernel(*launch)


if "cells" in sys.argv:
    # As in a notebook, each piece of code is freed, and the next may get its address.
    for cell in range(100, 150):
        text = "\n" * (cell % 3) + "cl.clEnqueueNDRangeKernel(*launch)"
        exec(compile(text, f"cell-{cell}", "exec"))  # noqa: S102
    deep(400)
    cl.clFinish(queue)
elif "constructor" in sys.argv:
    # A library's class, whose calls the interpreter soon specialises.
    exec("class Array:\n def __init__(self): cl.clEnqueueNDRangeKernel(*launch)")  # noqa: S102
    for _ in range(100):
        globals()["Array"]()  # constructs
    cl.clFinish(queue)
elif "listing" in sys.argv:
    # One thread is in the dynamic linker's list, and needs the interpreter's lock, which the other keeps.
    inside, launched = threading.Event(), threading.Event()
    visit = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: inside.set() or launched.wait(60))
    enqueue = ctypes.PyDLL("libOpenCL.so.1").clEnqueueNDRangeKernel
    enqueue(*launch)
    cl.clFinish(queue)
    walk = ctypes.CDLL(None).dl_iterate_phdr
    threading.Thread(target=walk, args=(visit, None)).start()
    inside.wait()
    enqueue(*launch)
    launched.set()
    cl.clFinish(queue)
elif "thread" in sys.argv:
    # The first thread launches once and is then blocked throughout, which holds nothing up.
    cl.clEnqueueNDRangeKernel(*launch)
    worker = threading.Thread(target=steps)
    worker.start()
    worker.join()
else:
    steps()
