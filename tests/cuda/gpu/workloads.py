"""Warms up the loads that its arguments name, then answers one request a line of stdin."""

import contextlib
import fcntl
import json
import os
import sys
import tempfile
import time


def transformer(width, layers, batch, length):
    import torch

    torch.manual_seed(0)
    options = {"batch_first": True, "device": "cuda", "dtype": torch.bfloat16}
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, **options)
    model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randn(batch, length, width, device="cuda", dtype=torch.bfloat16)

    def step():
        optimizer.zero_grad()
        model(tokens).float().square().mean().backward()
        optimizer.step()

    return step


def small():
    return transformer(256, 6, 8, 128)


def large():
    return transformer(2048, 1, 16, 1024)


def tiny():
    import torch

    values = torch.zeros(256, device="cuda")

    def step():
        for _ in range(2000):
            values.add_(1)

    return step


def compiled():
    import torch

    weights = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) / 64

    @torch.compile(mode="reduce-overhead")
    def layers(values):
        return torch.relu(torch.tanh(values @ weights) @ weights + 1)

    return lambda: layers(weights)


def triton_kernel():
    import torch
    import triton

    global tl  # Triton looks names up among a kernel's globals.
    import triton.language as tl

    @triton.jit
    def double_all(data, size: tl.constexpr):
        at = data + tl.program_id(0) * size + tl.arange(0, size)
        tl.store(at, tl.load(at) * 2)

    data = torch.zeros(1 << 27, device="cuda")
    return lambda: double_all[(len(data) // 1024,)](data, 1024)


def generate():
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=4)).cuda().eval()
    prompt = torch.arange(512, device="cuda").repeat(16, 1)
    options = {"min_new_tokens": 4, "max_new_tokens": 4, "pad_token_id": 0}
    return lambda: model.generate(
        prompt, attention_mask=torch.ones_like(prompt), **options
    )


def jax_kernel():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    values = jax.numpy.ones(1 << 20)
    fused = jax.jit(lambda values: jax.numpy.tanh(values) * 2 + 1)
    return lambda: fused(values).block_until_ready()


def cupy_kernel():
    import cupy

    values = cupy.ones(1 << 20, dtype=cupy.float32)
    return lambda: (cupy.tanh(values), cupy.cuda.Device().synchronize())


def synchronize():
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.synchronize()


def torch_profiler(with_stack=False):
    from torch.profiler import ProfilerActivity, profile

    activities = [ProfilerActivity.CUDA] + [ProfilerActivity.CPU] * with_stack
    return profile(activities=activities, with_stack=with_stack)


def repeat(load, steps):
    """The host times between which the steps ran."""
    start = time.monotonic_ns()
    for _ in range(steps):
        STEPS[load]()
    synchronize()
    return start, time.monotonic_ns()


def profile(load, steps):
    """The grid, block and duration of each kernel, according to torch.profiler."""
    with torch_profiler() as profiler:
        repeat(load, steps)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profiler.export_chrome_trace(file.name)
        with open(file.name) as exported:
            events = json.load(exported)["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    return [(k["args"]["grid"], k["args"]["block"], k["dur"] * 1000) for k in kernels]


def measure(load, steps, profiler):
    """Nanoseconds a step. Every contender launches from the same core."""
    with contextlib.nullcontext() if profiler is None else torch_profiler(**profiler):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        repeat(load, 3)
        start, end = repeat(load, steps)
        os.sched_setaffinity(0, cores)
    release_memory(load)
    return (end - start) / steps


def release_memory(load):
    """Dozens of these processes share one GPU, so only one at a time holds large activations."""
    if load == "large":
        sys.modules["torch"].cuda.empty_cache()


def resident_mib():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


if __name__ == "__main__":
    STEPS = {load: globals()[load]() for load in sys.argv[1:]}
    for load in STEPS:
        with open(__file__) as turn:
            if load == "large":
                fcntl.flock(turn, fcntl.LOCK_EX)
            repeat(load, 5)
            release_memory(load)
    print("answer", os.getpid(), flush=True)
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print("answer", json.dumps(globals()[function](*arguments)), flush=True)
