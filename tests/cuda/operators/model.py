"""Real PyTorch over the stand-in CUDA. Its tensors are on the CPU, so its products are made to launch."""

import ctypes
import gc
import warnings
import weakref
from typing import Any

import torch
from torch import nn

ctypes.CDLL("libcuda.so.1").cuInit(0)
cupti = ctypes.CDLL("libcupti.so.13")
warnings.simplefilter("ignore")


def launch(*names: bytes) -> None:
    for name in names:
        cupti.stand_in_launch(name, ctypes.c_uint64(1000))


def product(*tensors: Any) -> torch.Tensor:
    launch(b"gemm", b"split_k")
    return torch.zeros(tensors[-2].shape[0], tensors[-1].shape[1])


def relu(tensor: torch.Tensor) -> torch.Tensor:
    launch(b"relu")
    return tensor.clone()


library = torch.library.Library("aten", "IMPL")
for name, kernel in [("addmm", product), ("mm", product), ("relu", relu)]:
    library.impl(name, kernel, "CPU")
library.impl("relu", relu, "SparseCPU")


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(16, 32), nn.Linear(32, 4, bias=False)])

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.layers[1](nn.ReLU()(self.layers[0](values)))


class Pair(Net):
    def encode(self, values: torch.Tensor) -> torch.Tensor:
        return self.layers[0](values)


# Tensors without dimensions say nothing of where a shape lies.
labels = [torch.tensor(label) for label in range(1500)]
net, twin, values = Net(), Net(), torch.full((8, 16), 1234.5)
for _ in range(3):
    net(values).sum().backward()
with torch.no_grad():
    twin(values)
    Pair().encode(values)
values.view(1, 2, 1, 2, 2, 16).to(torch.bfloat16).relu()
values.to_sparse().relu()
launch(b"bare")
alive = weakref.ref(net)
del net
gc.collect()
print("freed" if alive() is None else "kept")
