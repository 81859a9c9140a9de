"""Replays a file of NVTX calls over the stand-in CUDA. Further arguments are annotations to put round it."""

import contextlib
import ctypes
import sys
import types
from pathlib import Path
from typing import Any


class TraceMe:
    """Stands for jaxlib's class, which tells only JAX's own profiler."""

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        print("left", self.name)


class TraceAnnotation(TraceMe):
    pass


class StepTraceAnnotation(TraceAnnotation):
    def __init__(self, name: str, **fields: Any) -> None:
        super().__init__(name, _r=1, **fields)


library, calls, *annotations = sys.argv[1:]
if annotations:
    sys.modules["jax._src.profiler"] = profiler = types.ModuleType("profiler")
    vars(profiler)["TraceAnnotation"] = TraceAnnotation
ctypes.CDLL("libcuda.so.1").cuInit(0)
replay = ctypes.CDLL(library).replay_line
for part, lines in enumerate(Path(calls).read_bytes().split(b"\n\n")):
    with contextlib.ExitStack() as stack:
        for name in annotations:
            stack.enter_context(StepTraceAnnotation(name, step_num=part))
        for line in lines.splitlines():
            replay(line)
