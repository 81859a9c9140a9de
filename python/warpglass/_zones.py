"""Zones: names for the GPU work that a block of code launches."""

from __future__ import annotations

import contextvars
import ctypes
import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


_library: ctypes.PyDLL | None = None
# `record --capture` runs the program under Nsight Compute, which sees only real NVTX ranges.
_capturing = "WARPGLASS_UNDER_NCU" in os.environ


def connect() -> None:
    """Has zones recorded from now on, if warpglass's variables are set."""
    global _library
    try:
        library = ctypes.PyDLL(os.environ["WARPGLASS_AGENT"])
        start, end = library.warpglass_nvtx_start, library.warpglass_nvtx_end
    except (KeyError, OSError, AttributeError):
        return
    start.argtypes, start.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    end.argtypes, end.restype = [ctypes.c_uint64], None
    _library = library


connect()

# The numbers of the open zones, for each thread and task, since one `zone` may serve several at once.
_open: contextvars.ContextVar[tuple[tuple[zone, int], ...]] = contextvars.ContextVar(
    "warpglass_zones", default=()
)


def _is_active() -> bool:
    """False too while torch.compile traces, where a foreign call would break its graph."""
    if _library is None and not _capturing:
        return False
    compiler: Any = getattr(sys.modules.get("torch"), "compiler", None)
    return not (hasattr(compiler, "is_compiling") and compiler.is_compiling())


def _start(name: str) -> int | None:
    if _library is not None:
        text = name.encode(errors="replace")
        return int(_library.warpglass_nvtx_start(text, len(text)))
    torch: Any = sys.modules.get("torch")
    if torch is None:
        return None
    # The Nth range takes in only its own thread's kernels, so backward passes must run on that.
    torch.autograd.set_multithreading_enabled(False)
    return int(torch.cuda.nvtx.range_start(name))


def _end(number: int) -> None:
    if _library is not None:
        _library.warpglass_nvtx_end(number)
    else:
        sys.modules["torch"].cuda.nvtx.range_end(number)


class zone:
    """Names the work inside a `with` block, or inside each call of a decorated function."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(
                f'a zone needs a name, as in zone("step"), not a {type(name).__name__}'
            )
        self._name = name

    def __enter__(self) -> None:
        if _is_active() and (number := _start(self._name)) is not None:
            _open.set((*_open.get(), (self, number)))

    def __exit__(self, *exception: object) -> None:
        if _is_active():
            zones = _open.get()
            # The innermost, unless a generator has left a zone of its own open.
            for depth in reversed(range(len(zones))):
                if zones[depth][0] is self:
                    _end(zones[depth][1])
                    _open.set(zones[:depth] + zones[depth + 1 :])
                    break

    def __call__(self, function: _Function) -> _Function:
        name = self._name

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with zone(name):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with zone(name):
                return await function(*args, **kwargs)

        is_async = inspect.iscoroutinefunction(function)
        return cast(_Function, call_async if is_async else call)
