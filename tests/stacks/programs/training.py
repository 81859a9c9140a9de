"""Real PyTorch over the stand-in CUDA. Its tensors are on the CPU, so hooks launch and allocate for it."""

import ctypes
import time
from ctypes import c_int64, c_size_t, c_uint64

import torch

ctypes.CDLL("libcuda.so.1").cuInit(0)
cupti = ctypes.CDLL("libcupti.so.13")
cupti.stand_in_allocate.restype = c_uint64
c10 = ctypes.CDLL("libc10.so")
report = c10._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
refuse = c10._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
CUDA_0 = (c_size_t(0), c_size_t(0), ctypes.c_uint16(1))
MIB = 1 << 20


# It stands for a library's code, so it has no file.
LAUNCHER = (
    "lambda name: lambda _: [cupti.stand_in_launch(name, c_uint64(1000)), None][1]"
)
launcher = eval(LAUNCHER)


def with_backward_kernel(tensor, name):
    tensor.grad_fn.register_prehook(launcher(name))
    return tensor


def own_hook(_):
    cupti.stand_in_launch(b"norm", c_uint64(1000))  # hook


weights = torch.ones(4, requires_grad=True)
segment = cupti.stand_in_allocate(c_size_t(100 * MIB))
for step in range(40):
    cupti.stand_in_launch(b"forward", c_uint64(1000))  # forward
    report(c_uint64(segment), c_int64(8 * MIB), *CUDA_0)  # passes
    report(c_uint64(segment + (8 + 2 * step) * MIB), c_int64(2 * MIB), *CUDA_0)  # leaks
    hidden = weights.sin()  # sine
    with_backward_kernel(hidden, b"sine_backward").register_hook(own_hook)
    loss = hidden.sum()  # sum
    with_backward_kernel(loss, b"sum_backward").backward()
    report(c_uint64(segment), c_int64(-8 * MIB), *CUDA_0)
    cupti.stand_in_synchronize()
    time.sleep(0.005)
cupti.stand_in_allocate(c_size_t(1 << 50))
refuse(c_int64(20 * MIB), *CUDA_0)  # refused
print(weights.grad.tolist())
