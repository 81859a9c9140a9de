#!/usr/bin/env python3
"""Runs the commands of the guides, and checks that they print what the guides show.

usage: scripts/check-guides.py [--show] WARPGLASS [GUIDE...]

Each guide's `console` blocks run in one shell, in a temporary folder, on software drivers. A
command starts with `$ `. It must succeed unless the next one is `echo $?`. A comment on the line
before a block says how the block is checked:

    (none)                   Every line shown is printed, in order. `...` stands for other lines.
    <!-- names: A | B -->    For a new recording, whose times vary. The block shows A and B, and
                             its commands print them.
    <!-- by hand: WHY -->    It is not run.

A quotation in a `python` or `slang` block after `<!-- from: PATH -->` must be in that file, with
each line's number before it.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = (ROOT / os.environ.get("WARPGLASS_TEST_TOOLS", "target/tools")).resolve()
BLOCK = re.compile(
    r"^(?:<!-- ([a-z ]+): ?(.*) -->\n)?```(\w+)\n((?:.*\n)*?)```$", re.MULTILINE
)
# Printed after each command, with its exit status, which the next command can still read.
END = "end of command with status"
SHELL = (
    f'end() {{ local status=$?; echo "{END} $status"; return $status; }}\nexec 2>&1\n'
)
TIMEOUT_SECONDS = 300


@dataclass
class Command:
    line: str
    shown: list[str]
    printed: str = ""
    status: int | None = None


@dataclass
class Block:
    commands: list[Command]
    # None if the output must match line by line.
    names: list[str] | None


def console_blocks(text: str) -> list[Block]:
    blocks = []
    for kind, value, language, body in BLOCK.findall(text):
        if language != "console" or kind == "by hand":
            continue
        commands: list[Command] = []
        for line in body.splitlines():
            if line.startswith("$ "):
                commands.append(Command(line[2:], []))
            elif commands[-1].line.endswith("\\"):
                commands[-1].line += "\n" + line
            else:
                commands[-1].shown.append(line)
        blocks.append(Block(commands, value.split(" | ") if kind == "names" else None))
    return blocks


def environment(warpglass: Path, folder: Path) -> dict[str, str]:
    """What docs/guides/README.md has the reader set, and what keeps the run short and apart."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPGLASS_")}
    return inherited | {
        "PATH": f"{warpglass.parent}:{TOOLS}/venv/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(folder / "python"),
        "VK_DRIVER_FILES": str(next(TOOLS.glob("lvp/share/vulkan/icd.d/lvp_*.json"))),
        "LIBGL_ALWAYS_SOFTWARE": "1",
        "PYOPENCL_CTX": "portable",
        "COLUMNS": "100",
        "XDG_CACHE_HOME": str(folder / "cache"),
        # tinygrad and PoCL otherwise take half a minute to compile the training step.
        "NOOPT": "1",
        "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
    }


def run(commands: list[Command], folder: Path, variables: dict[str, str]) -> None:
    """Runs the commands in one shell, and gives each what it printed and its status."""
    for part in ("docs/guides/programs", "python", "tests/reports/fixtures"):
        shutil.copytree(ROOT / part, folder / part)
    script = SHELL
    for command, following in zip(commands, [*commands[1:], None], strict=True):
        may_fail = following and following.line == "echo $?"
        script += f"{command.line}\nend{'' if may_fail else ' || exit'}\n"
    with tempfile.TemporaryFile("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            start_new_session=True,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(TIMEOUT_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        output.seek(0)
        parts = re.split(rf"{END} (\d+)\n", output.read())
    for command, printed, status in zip(
        commands, parts[::2], parts[1::2], strict=False
    ):
        command.printed, command.status = printed, int(status)


def squeezed(text: str) -> str:
    """Without the line breaks and padding, which move with the figures."""
    return " ".join(text.split())


def faults_of(block: Block) -> list[str]:
    faults: list[str] = []
    for command, following in zip(
        block.commands, [*block.commands[1:], None], strict=True
    ):
        if command.status is None:
            return [*faults, f"`{command.line}` did not finish"]
        if command.status and not (following and following.line == "echo $?"):
            faults.append(f"`{command.line}` exited with {command.status}")
        if block.names is None or command.line == "echo $?":
            pattern = "".join(
                r"(?:.*\n)*" if line == "..." else re.escape(line) + r" *\n"
                for line in command.shown
            )
            if not re.fullmatch(pattern, command.printed):
                faults.append(f"`{command.line}` does not print what the guide shows")
    shown = squeezed(
        " ".join(line for command in block.commands for line in command.shown)
    )
    printed = squeezed(" ".join(command.printed for command in block.commands))
    for name in block.names or []:
        for text, where in ((shown, "the guide"), (printed, "the output")):
            if name not in text:
                faults.append(f"`{block.commands[0].line}`: {where} lacks {name!r}")
    return faults


def misquotations(text: str) -> list[str]:
    faults = []
    for kind, path, _, body in BLOCK.findall(text):
        if kind == "from":
            source = (ROOT / path).read_text().splitlines()
            numbered = {
                f"{number:2}  {line}".rstrip() for number, line in enumerate(source, 1)
            }
            wrong = [
                line for line in body.splitlines() if line not in numbered | {"..."}
            ]
            faults += [f"{path} has no line `{line}`" for line in wrong]
    return faults


def check(guide: Path, warpglass: Path, show: bool) -> bool:
    started, text = time.monotonic(), guide.read_text()
    blocks = console_blocks(text)
    commands = [command for block in blocks for command in block.commands]
    with tempfile.TemporaryDirectory() as folder:
        run(commands, Path(folder), environment(warpglass, Path(folder)))
    faults = misquotations(text) + [
        fault for block in blocks for fault in faults_of(block)
    ]
    if not commands:
        faults.append("it has no command to run")
    if show or faults:
        print("".join(f"$ {command.line}\n{command.printed}" for command in commands))
    for fault in faults:
        print(f"{guide.name}: {fault}", file=sys.stderr)
    outcome = "FAILED" if faults else "ok"
    print(
        f"{guide.name}: {outcome}, {len(commands)} commands, {time.monotonic() - started:.0f} s"
    )
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs the commands of the guides.")
    parser.add_argument(
        "--show", action="store_true", help="print what the commands print"
    )
    parser.add_argument(
        "warpglass", type=Path, help="the command, such as target/debug/warpglass"
    )
    parser.add_argument("guides", type=Path, nargs="*", help="by default, all of them")
    arguments = parser.parse_args()
    every = [
        path
        for path in sorted(ROOT.glob("docs/guides/*.md"))
        if path.name != "README.md"
    ]
    guides = arguments.guides or every
    passed = [
        check(guide, arguments.warpglass.resolve(), arguments.show) for guide in guides
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
