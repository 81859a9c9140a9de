#!/usr/bin/env python3
"""Checks on this machine's GPU that `--lines` ranks the planted lines of Vulkan shaders first.

usage: tests/lines/gpu.py BUILD [CHECK...]    after: cargo build --release --bins --examples

It needs glslangValidator, and the Python packages wgpu and slangpy.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
BUILD = Path(sys.argv[1]).resolve()


def run(*command):
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, cwd=PROGRAMS
    ).stdout


def result(*command):
    [line] = [it for it in run(*command).splitlines() if it.startswith("result ")]
    return line


def marked(name, mark):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return next(number for number, line in lines if line.endswith(f"// {mark}"))


def check(folder, command, *expected):
    warpglass, trace = BUILD / "warpglass", folder / "lines.wgt"
    options = ["--lines", "--quiet", "--force", "-o", trace]
    assert result(warpglass, "record", *options, "--", *command) == result(*command)
    rows = json.loads(run(warpglass, "report", trace, "--format=json"))["rows"]
    for name, line in expected:
        top = next(row for row in rows if name in row["name"] and row["lines"])[
            "lines"
        ][0]
        assert top["at"]["line"] == line, (name, top)
        print(f"ok {name}: line {line} has {top['share']:.1%}")


def glsl(folder):
    shader = folder / "subject.spv"
    run("glslangValidator", "-V", "-g", "-o", shader, "planted.comp")
    command = [BUILD / "examples/vulkan-shaders", "file", shader, "2048", "4000", "10"]
    check(folder, command, ("subject", marked("planted.comp", "hot")))


def wgsl(folder):
    compute, fragment = (marked("scene.wgsl", it) for it in ["simulated", "shaded"])
    command = [sys.executable, "scene.py"]
    check(folder, command, ("simulate", compute), ("wall", fragment))


def slang(folder):
    check(folder, [sys.executable, "sim.py"], ("collide", 11))


CHECKS = {it.__name__: it for it in [glsl, wgsl, slang]}
for chosen in sys.argv[2:] or CHECKS:
    with tempfile.TemporaryDirectory() as scratch:
        CHECKS[chosen](Path(scratch))
