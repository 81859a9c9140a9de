"""Makes a zone of each of JAX's trace annotations. It runs in the program, in a namespace of its own."""

from __future__ import annotations

import ctypes
import sys
from typing import Any


def follow(start_address: int, end_address: int) -> None:
    start = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(start_address)
    end = ctypes.PYFUNCTYPE(None, ctypes.c_uint64)(end_address)
    annotation: Any = sys.modules["jax._src.profiler"].TraceAnnotation
    make, enter, leave = annotation.__init__, annotation.__enter__, annotation.__exit__

    def on_make(self: Any, /, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        if args and isinstance(args[0], str):
            self._warpglass = (args[0].encode(errors="replace"), [])

    def on_enter(self: Any) -> Any:
        result = enter(self)
        if zone := getattr(self, "_warpglass", None):
            zone[1].append(start(zone[0]))
        return result

    def on_leave(self: Any, *exception: Any) -> Any:
        # One that was made before this ran has no zone.
        if (zone := getattr(self, "_warpglass", None)) and zone[1]:
            end(zone[1].pop())
        return leave(self, *exception)

    annotation.__init__ = on_make
    annotation.__enter__, annotation.__exit__ = on_enter, on_leave
