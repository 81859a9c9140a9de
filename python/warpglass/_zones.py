"""Zones: names for the GPU work that a block of code launches."""

from __future__ import annotations

import contextvars
import ctypes
import functools
import inspect
import os
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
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


# The event loop of each open zone that a task began, by the zone's number.
_loops: dict[int, object] = {}


def _check_tasks(number: int) -> None:
    """Python does not say when a task is suspended, so its zones stay open while others run."""
    asyncio: Any = sys.modules.get("asyncio")
    if loop := hasattr(asyncio, "_get_running_loop") and asyncio._get_running_loop():
        own = {known for _, known in _open.get()}
        if any(it is loop and key not in own for key, it in _loops.copy().items()):
            _warn_of_tasks()
        _loops[number] = loop


@functools.cache
def _warn_of_tasks() -> None:
    print(
        "warpglass: a zone is open across an `await`, and takes the work of other tasks."
        " Decorate its coroutine function with @warpglass.zone(...), which pauses its zones.",
        file=sys.stderr,
    )


class _Paused:
    """The zones of a generator or a coroutine, which are open only while it runs."""

    def __init__(self, outermost: zone) -> None:
        self._zones = [outermost]

    def _resume(self, method: Callable[[Any], Any], argument: list[Any]) -> Any:
        before = {number for _, number in _open.get()}
        for own in self._zones:
            own.__enter__()
        try:
            return method(argument.pop())
        finally:
            # Those that it has opened by `with` pause too.
            still_open = [it for it, number in _open.get() if number not in before]
            self._zones = still_open or self._zones[:1]
            for own in reversed(still_open):
                own.__exit__()

    @types.coroutine
    def run(self, inner: Any) -> Generator[Any, Any, Any]:
        """As `yield from` or `await`. It keeps no value, since that could be a large tensor."""
        argument: list[Any] = [None]
        method = inner.send
        while True:
            try:
                argument.append(self._resume(method, argument))
            except StopIteration as stop:
                return stop.value
            try:
                argument.append((yield argument.pop()))
                method = inner.send
            except BaseException as error:  # noqa: BLE001
                method, argument = inner.throw, [error]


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
            _check_tasks(number)
            _open.set((*_open.get(), (self, number)))

    def __exit__(self, *exception: object) -> None:
        if _is_active():
            zones = _open.get()
            # The innermost, unless a generator has left a zone of its own open.
            for depth in reversed(range(len(zones))):
                if zones[depth][0] is self:
                    _end(zones[depth][1])
                    _loops.pop(zones[depth][1], None)
                    _open.set(zones[:depth] + zones[depth + 1 :])
                    break

    def __call__(self, function: _Function) -> _Function:
        name = self._name

        def call(*args: Any, **kwargs: Any) -> Any:
            with zone(name):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            return (
                yield from _Paused(zone(name)).run(inner) if _is_active() else inner
            )

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            inner = function(*args, **kwargs)
            return await (_Paused(zone(name)).run(inner) if _is_active() else inner)

        async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner, paused = function(*args, **kwargs), _Paused(zone(name))
            step = inner.asend(None)
            while True:
                try:
                    item = [await paused.run(step)]
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item.pop()))
                except BaseException as error:  # noqa: BLE001
                    step = inner.athrow(error)

        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = call_async
        elif inspect.isasyncgenfunction(function):
            wrapper = generate_async
        return cast(_Function, functools.wraps(function)(wrapper))
