"""Modules that call a stand-in for libtorch, for the releases of Python that have no PyTorch here."""

import ctypes
import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any


class Module:
    def __init__(self, forward: Callable[[], Any], **children: Any) -> None:
        self.forward, self._modules = forward, children

    def _wrapped_call_impl(self) -> None:
        self.forward()

    __call__ = _wrapped_call_impl


sys.modules["torch.nn.modules.module"] = nn = types.ModuleType("module")
vars(nn)["Module"] = Module
torch = ctypes.CDLL(sys.argv[1])
ctypes.CDLL("libcuda.so.1").cuInit(0)
launch = ctypes.CDLL("libcupti.so.13").stand_in_launch
head = Module(lambda: torch.run_operator(ctypes.c_size_t(0), launch))
model = Module(head, head=head)
for _ in range(3):
    model()

if sys.argv[2:]:
    # This thread keeps Python's lock while it waits for the mutex that the other's operator runs under.
    other = threading.Thread(
        target=Module(lambda: torch.run_locked(launch)), daemon=True
    )
    other.start()
    while not ctypes.c_int.in_dll(torch, "is_locked").value:
        other.join(0.001)
    # It lets the lock go again only while Python ends, which kills the threads that wait for it.
    sys.setswitchinterval(1000)
    sleeper = type("Sleeper", (), {"__del__": lambda _, sleep=time.sleep: sleep(0.1)})()
    vars(nn)["sleeper"] = sleeper
    del sleeper
    ctypes.PyDLL(sys.argv[1]).wait_for_mutex()
