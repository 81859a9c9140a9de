"""What recording costs an OpenGL frame of 2,000 draws, and each draw in it."""

import json
from pathlib import Path
from statistics import median

from .rig import (
    TESTS,
    Failed,
    Rig,
    Unavailable,
    Word,
    expect,
    output,
    print_table,
    ratio,
    recorder,
    succeeds,
    turns,
)

DRAWS, PASSES, WARM_UP = 2000, 10, 5
# On an NVIDIA H200, these give frames of about 6 ms and 0.25 ms.
SIZES = ["0.25", "0.025"]
QUICK_SIZES = ["0.01"]

Figures = dict[str, list[list[float]]]


def measure(rig: Rig, program: Path, size: str, frames: int) -> Figures:
    """For each setup and round, what the program prints."""
    warpglass, trace = rig.warpglass(), rig.scratch / "frames.wgt"
    plain: list[Word] = [program, size, str(frames)]
    setups = {"unprofiled": plain, "`record`": recorder(warpglass, trace) + plain}
    if size != "0":
        setups["by hand"] = [*plain, "queries"]
        setups["`--budget 1%`"] = recorder(warpglass, trace, "--budget", "1%") + plain
    figures: Figures = {name: [] for name in setups}
    for name in turns(list(setups), rig.rounds(9)):
        figures[name].append([float(word) for word in output(*setups[name]).split()])
        if trace in setups[name]:
            report = json.loads(output(warpglass, "report", trace, "--format", "json"))
            draws = sum(row["calls"] for row in report["rows"] if row["kind"] == "draw")
            expect("draws", draws, (frames + WARM_UP) * DRAWS)
    return figures


def agreement(rig: Rig, program: Path, size: str, frames: int) -> float:
    """Our time for the passes over that of the program's own timestamps, in one run."""
    warpglass, trace = rig.warpglass(), rig.scratch / "agreement.wgt"
    own = output(*recorder(warpglass, trace), program, size, str(frames), "queries")
    lines = output(warpglass, "export", trace, "--format", "jsonl", "-o", "-")
    events = map(json.loads, lines.splitlines())
    times = [
        event["end_ns"] - event["start_ns"]
        for event in events
        if event.get("kind") == "pass"
    ]
    expect("passes", len(times), (frames + WARM_UP) * PASSES)
    return float(sum(times[WARM_UP * PASSES :])) / frames / float(own.split()[3])


def column(figures: Figures, name: str, index: int) -> list[float]:
    return [row[index] for row in figures[name]]


def opengl(rig: Rig) -> None:
    try:
        program = rig.compile(TESTS / "benches/opengl_frames.c", "-lEGL", "-lOpenGL")
    except Failed as error:
        raise Unavailable("it needs the headers of EGL and OpenGL") from error
    if not succeeds(program, "0", "1"):
        raise Unavailable("no EGL device has OpenGL 4.5")
    sizes, frames = (QUICK_SIZES, 10) if rig.quick else (SIZES, 300)
    for size in sizes:
        figures = measure(rig, program, size, frames)
        base = column(figures, "unprofiled", 0)
        print_table(
            [f"A frame, triangles of {size}", "Wall", "Over unprofiled"],
            (
                [
                    name,
                    f"{median(wall) / 1e6:.3f} ms",
                    ratio(wall, base) if wall != base else "",
                ]
                for name in figures
                for wall in [column(figures, name, 0)]
            ),
        )
    figures = measure(rig, program, "0", 100 if rig.quick else 2000)
    print_table(
        ["An empty draw", "Wall", "CPU of its thread", "CPU of all threads"],
        (
            [name]
            + [
                f"{median(column(figures, name, index)) / DRAWS:.1f} ns"
                for index in range(3)
            ]
            for name in figures
        ),
    )
    print(
        f"\nThe passes' time over the program's own: {agreement(rig, program, sizes[0], frames):.4f}"
    )
