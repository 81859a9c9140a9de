"""A gather from each compiler that makes kernels while Python runs, and a library's product."""

import os

os.environ["CUPY_CACHE_SAVE_CUDA_SOURCE"] = "1"
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import cupy
import numpy
import torch

# numba-cuda still looks for this, which NumPy 2.5 has removed.
vars(numpy).setdefault("row_stack", numpy.vstack)
from numba import cuda

COUNT = 1 << 24
RAW = """extern "C" __global__ void from_cupy(const float *values, const long long *at, float *out) {
    int own = blockIdx.x * blockDim.x + threadIdx.x;
    float far = values[at[own]];
    out[own] = far * 2;
}"""


@cuda.jit(lineinfo=True)
def from_numba(values, at, out):
    own = cuda.grid(1)
    far = values[at[own]]  # LINE numba
    out[own] = far + far


@torch.compile
def from_torch(values, at):
    return values[at].sin()


def main() -> None:
    values, at = torch.rand(COUNT).cuda(), torch.randint(COUNT, (COUNT,)).cuda()
    arrays = tuple(map(cupy.asarray, [values, at, torch.empty_like(values)]))
    from_cupy = cupy.RawKernel(RAW, "from_cupy", options=("-lineinfo",))
    matrix = values.view(4096, 4096)
    for _ in range(10):
        from_cupy((COUNT // 256,), (256,), arrays)
        from_numba[COUNT // 256, 256](*arrays)
        from_torch(values, at)
        matrix @ matrix
    torch.cuda.synchronize()


main()
