"""The programs that operators.py records. The first argument names one."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

STEPS = 20
WIDTH = 4096
ELEMENTS = 1 << 18


def gpu_seconds(work: Callable[[], Any]) -> float:
    """The time of one call by CUDA's events, once it is warm."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for call in range(STEPS + 5):
        if call == 5:
            start.record()
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / STEPS


def product() -> None:
    import torch

    left = torch.randn(2 * WIDTH, WIDTH, device="cuda", dtype=torch.bfloat16)
    right = torch.randn(WIDTH, 2 * WIDTH, device="cuda", dtype=torch.bfloat16)
    print(json.dumps(2 * 4 * WIDTH**3 / gpu_seconds(lambda: left @ right)))


def model() -> None:
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = nn.Sequential(nn.Linear(256, 512), nn.GELU())
            self.head = nn.Linear(512, 64, bias=False)

        def forward(self, values: torch.Tensor) -> torch.Tensor:
            return self.head(self.body(values))

    torch.manual_seed(0)
    net, values = Net().cuda(), torch.randn(128, 256, device="cuda")
    for _ in range(STEPS):
        with torch.autocast("cuda", torch.bfloat16):
            loss = net(values).square().mean()
        loss.backward()
    graph, few = torch.cuda.CUDAGraph(), values[:32]
    with torch.no_grad():
        net(few)
        with torch.cuda.graph(graph):
            net(few)
        for _ in range(STEPS):
            graph.replay()
        compiled = torch.compile(net, fullgraph=True, backend="aot_eager")
        print(loss.item(), compiled(values[:16]).sum().item())


def rank() -> None:
    """One of two ranks on one GPU, which NCCL allows if they seem to be on different machines."""
    own = int(os.environ["RANK"])
    os.environ.update(NCCL_HOSTID=f"rank{own}", NCCL_SOCKET_IFNAME="lo")
    os.environ.update(NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    import torch
    import torch.distributed as dist

    store, device = dist.FileStore(sys.argv[2], 2), torch.device("cuda:0")
    dist.init_process_group(
        "nccl", store=store, rank=own, world_size=2, device_id=device
    )
    one, both = (torch.zeros(n * ELEMENTS, device="cuda") for n in (1, 2))
    split = dist.new_group([0, 1])
    for _ in range(STEPS):
        dist.all_reduce(one)
        dist.all_gather_into_tensor(both, one)
        dist.broadcast(one, 0, group=split)
        dist.all_to_all(list(both.chunk(2)), [one, one])
        with dist._coalescing_manager():
            dist.all_reduce(one)
            dist.all_reduce(both)
    torch.cuda.synchronize()
    dist.destroy_process_group()


def scopes() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    def loss(weights: Any, values: Any) -> Any:
        with jax.named_scope("encoder"):
            values = jax.numpy.sort(values * weights)
        return (values**2).sum()

    @jax.jit
    def train_step(weights: Any, values: Any) -> Any:
        return jax.grad(loss)(weights, values)

    @jax.profiler.annotate_function
    def update(weights: Any) -> Any:
        return train_step(weights, values).block_until_ready()

    weights = values = jax.numpy.ones(1 << 12)
    for step in range(STEPS):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            update(weights)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
