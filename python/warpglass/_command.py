"""Running the `warpglass` command, which does all the reading and recording."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
import tempfile
import weakref
from pathlib import Path


class Error(RuntimeError):
    """warpglass could not do what was asked. The message says why."""


def command() -> Path:
    """The command that started this program, or else the one that came with this package."""
    folders = [
        os.path.dirname(os.environ.get("WARPGLASS_AGENT", "")),
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        os.environ.get("PATH", ""),
    ]
    found = shutil.which("warpglass", path=os.pathsep.join(filter(None, folders)))
    if found is None:
        raise Error("the command `warpglass` is not installed, or not on PATH")
    return Path(found).resolve()


def run(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs the command, which must succeed."""
    finished = subprocess.run(
        [command(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={**os.environ, "NO_COLOR": "1"},
        check=False,
    )
    if finished.returncode != 0:
        raise failure(finished.returncode, finished.stderr)
    return finished


def messages(stderr: str) -> list[str]:
    """The command's errors and warnings."""
    return [line.removeprefix("warpglass: ") for line in stderr.splitlines() if line]


def failure(status: int, stderr: str) -> Error:
    return Error("\n".join(messages(stderr)) or f"warpglass ended with status {status}")


def scratch_folder(owner: object) -> Path:
    """A private folder that goes when `owner` does, but not when a forked child ends."""
    folder, pid = tempfile.mkdtemp(prefix="warpglass-"), os.getpid()

    def remove() -> None:
        if os.getpid() == pid:
            shutil.rmtree(folder, ignore_errors=True)

    weakref.finalize(owner, remove)
    return Path(folder)
