"""Measures the figures of docs/performance.md, and prints their tables.

Without names, it runs every part that this machine can, and says why it leaves out the rest.
A part that is named must run. The exit status is 1 if any fails, or finds a trace lacking.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import gate, inference, launches, opengl
from .rig import ROOT, Failed, Rig, Unavailable, succeeds

Part = Callable[[Rig], None]


def vulkan(*parts: str) -> Part:
    def run(rig: Rig) -> None:
        require_vulkan(rig)
        options = ["--quick"] if rig.quick else []
        if rig.forced_rounds:
            options += ["--rounds", str(rig.forced_rounds)]
        rig.show(rig.example("vulkan-overhead"), rig.warpglass(), *parts, *options)

    return run


def require_vulkan(rig: Rig) -> None:
    if not succeeds(rig.example("vulkan-overhead"), "--worker"):
        raise Unavailable("there is no Vulkan device")


def cuda(*arguments: str) -> Part:
    def run(rig: Rig) -> None:
        if not shutil.which("nvcc") or not succeeds("nvidia-smi"):
            raise Unavailable("it needs an NVIDIA GPU, nvcc and PyTorch")
        script = ROOT / "scripts/check-cuda"
        rig.show(script, *arguments, WARPGLASS=str(rig.warpglass()))

    return run


def zones(rig: Rig) -> None:
    require_vulkan(rig)
    manifest = ROOT / "benches/zones/Cargo.toml"
    program = rig.executable("zones", "bench", "--no-run", "--manifest-path", manifest)
    rig.show(program, "1000", "50" if rig.quick else "500", LP_NUM_THREADS="0")


def metal(rig: Rig) -> None:
    """Over the stand-in classes, which do no work: this is the host's cost alone."""
    if rig.prebuilt or not any(map(shutil.which, ["clang", "clang-15"])):
        raise Unavailable("it needs cargo, and the tools that scripts/test-metal names")
    cargo = ["cargo", "bench", "-p", "warpglass-zones", "--features", "metal-stand-in"]
    rig.show(ROOT / "scripts/test-metal", *cargo, "--bench", "metal")


def reports(rig: Rig) -> None:
    cargo = ["bench", "--no-run", "-p", "warpglass-tests", "--bench", "scale"]
    millions = ["1"] if rig.quick else []
    rig.show(rig.executable("scale", *cargo), *millions)


PARTS: dict[str, Part] = {
    "vulkan": vulkan("speed", "sum", "size"),
    "shader-clocks": vulkan("agreement"),
    "budget": vulkan("budget"),
    "lines": vulkan("lines"),
    "draws": vulkan("draws"),
    "submissions": vulkan("submissions"),
    "ncnn": inference.ncnn,
    "cuda": cuda("overhead"),
    "cuda-switching": cuda("switching"),
    "cuda-counters": cuda("why_cost"),
    "cuda-lines": cuda("lines"),
    "cuda-checks": cuda("verdicts", "matrix_product", "ten_million"),
    "opengl": opengl.opengl,
    "opencl": launches.opencl,
    "level-zero": launches.level_zero,
    "zones": zones,
    "metal": metal,
    "reports": reports,
    "gate": gate.gate,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--quick", action="store_true", help="do far less work, for software drivers")
    add(
        "--rounds",
        type=int,
        help="how many turns each setup takes, where a part allows",
    )
    add(
        "--prebuilt",
        type=Path,
        metavar="FOLDER",
        help="take warpglass, its agent and the Rust benchmarks from here, and do not run cargo",
    )
    add(
        "--before",
        type=Path,
        metavar="WARPGLASS",
        help="another build, to stand beside this one in opencl and level-zero",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part called {unknown[0]}; try {', '.join(PARTS)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    prebuilt, before = (
        path and path.resolve() for path in (options.prebuilt, options.before)
    )

    status = 0
    for name in options.parts or PARTS:
        print(f"\n## {name}")
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                PARTS[name](
                    Rig(Path(scratch), prebuilt, before, options.quick, options.rounds)
                )
        except Unavailable as reason:
            print(f"\nNot run: {reason}.")
            status |= bool(options.parts)
        except (Failed, OSError) as reason:
            print(f"\nFAILED: {reason}")
            status = 1
        print(f"({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
    return status


sys.exit(main())
