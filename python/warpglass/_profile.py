"""Recording a block of this program, which stands by while `warpglass attach` records it."""

from __future__ import annotations

import os
import subprocess
import sys
import warnings
from pathlib import Path

from . import _zones
from ._command import Error, command, failure, messages, run, scratch_folder
from ._trace import Trace


def standby() -> None:
    """Has Vulkan and OpenCL load warpglass when this process, or a child, first uses them.

    Nothing is timed until `profile` or `warpglass attach` asks.
    """
    if "WARPGLASS_AGENT" in os.environ:
        return
    if sys.platform != "linux":
        raise Error("only a program on Linux can stand by; use `warpglass record` here")
    printed = run("env", "--standby", "--format=plain")
    for message in messages(printed.stderr):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    for line in printed.stdout.split("\n")[:-1]:
        name, _, value = line.partition("=")
        os.environ[name] = value
    _zones.connect()


class Profile(Trace):
    """The recording of a `with` block. Once the block has ended, it is a `Trace`."""

    def __init__(self) -> None:
        super().__init__(scratch_folder(self) / "profile.wgt")
        self._attach: subprocess.Popen[str] | None = None
        self._is_whole = False
        self._pid = os.getpid()

    @property
    def path(self) -> Path:
        if not self._is_whole:
            raise Error("a profile can be read only after its `with` block has ended")
        return self._path

    def __enter__(self) -> Profile:  # noqa: PYI034 (`Self` needs Python 3.11)
        if self._attach is not None:
            raise Error("a profile records one block: call `warpglass.profile()` again")
        standby()
        if os.environ.get("WARPGLASS_STANDBY", "0") == "0":
            raise Error(
                "this whole program is being recorded, so `profile` cannot record a part: "
                "name the part with `warpglass.zone`, or run without `warpglass record`"
            )
        # A session of its own keeps Ctrl-C from it. It ends with its input if we die.
        self._attach = attach = subprocess.Popen(
            [command(), "attach", str(self._pid), "--piped", "-q", "-o", self._path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        try:
            is_recording = attach.stdout is not None and attach.stdout.readline()
        except BaseException:
            attach.terminate()
            attach.communicate()
            raise
        if not is_recording:
            stderr = attach.communicate()[1]
            raise failure(attach.returncode, stderr)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self._attach is None or os.getpid() != self._pid:
            return
        # A forked child may hold the pipe open, so its end alone would not do.
        stderr = self._attach.communicate("\n")[1]
        self._is_whole = self._attach.returncode == 0
        if not self._is_whole and kind is None:
            raise failure(self._attach.returncode, stderr)
        for message in messages(stderr):
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def __repr__(self) -> str:
        return (
            super().__repr__() if self._is_whole else "<warpglass.Profile, not ended>"
        )


def profile() -> Profile:
    """Records the Vulkan and OpenCL work that is launched inside a `with` block.

    An API that is first used before the block needs an earlier call of `standby`. CUDA cannot
    be recorded in this way, and a warning says so.
    """
    return Profile()
