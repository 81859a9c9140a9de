"""How well `diff` judges an OpenCL program against itself, and against a slower version."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from .launches import opencl_program
from .rig import (
    Failed,
    Rig,
    Word,
    dispatch_rows,
    expect,
    output,
    print_table,
    recorder,
    turns,
)

RUNS, LAUNCHES = 5, 80


def verdict(warpglass: Path, base: Path, new: Path) -> str:
    command: list[Word] = [warpglass, "diff", base, new, "--fail-above", "2%"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    named = ", ".join(re.findall(r"(?m)^! ([^:]*):", done.stdout))
    verdicts = {0: "no regression", 1: f"regression in {named}", 2: "cannot tell"}
    if not done.stdout or done.returncode not in verdicts:
        raise Failed(f"diff failed: {done.stderr}")
    return verdicts[done.returncode]


def gate(rig: Rig) -> None:
    """Each round records three sets of runs, so no two comparisons of a row share one."""
    warpglass, simulation = rig.warpglass(), opencl_program(rig, "opencl_gate")
    extra_percent = {"base": "0", "itself": "0", "5% more work in `smooth`": "5"}
    traces = {
        name: rig.scratch / f"gate{n}.wgt" for n, name in enumerate(extra_percent)
    }
    tallies: dict[str, Counter[str]] = {name: Counter() for name in list(traces)[1:]}
    for done, name in enumerate(turns(list(traces), rig.rounds(20)), start=1):
        record = recorder(warpglass, traces[name], "--repeat", str(RUNS))
        output(*record, simulation, extra_percent[name])
        calls = sum(row["calls"] for row in dispatch_rows(warpglass, traces[name]))
        expect("launches", calls, RUNS * LAUNCHES)
        if done % len(traces) == 0:
            for other, tally in tallies.items():
                tally[verdict(warpglass, traces["base"], traces[other])] += 1
    print_table(
        ["Compared with", "Verdicts"],
        (
            [name, "; ".join(f"{count} × {text}" for text, count in tally.items())]
            for name, tally in tallies.items()
        ),
    )
