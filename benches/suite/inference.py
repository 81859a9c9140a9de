"""What recording costs a real Vulkan program: ncnn, running `network.py`."""

import sys
from pathlib import Path
from statistics import median

from .rig import (
    ROOT,
    Failed,
    Rig,
    Unavailable,
    Word,
    dispatch_rows,
    expect,
    output,
    print_table,
    ratio,
    recorder,
    succeeds,
    turns,
)

SETUPS = {
    "unprofiled": None,
    **{name: ["--detail", name] for name in ("submit", "auto", "command", "shader")},
    "budget": ["--budget", "1%"],
}


def python_with_ncnn() -> Word:
    for python in (Path(sys.executable), ROOT / "target/tools/venv/bin/python"):
        if succeeds(python, "-c", "import ncnn; assert ncnn.get_gpu_count()"):
            return python
    raise Unavailable("it needs ncnn for Python, and a Vulkan device")


def ncnn(rig: Rig) -> None:
    """Every turn is a new process, since a budget would save up while it waited for the next."""
    warpglass, trace = rig.warpglass(), rig.scratch / "ncnn.wgt"
    script = Path(__file__).with_name("network.py")
    program = [
        python_with_ncnn(),
        script,
        *(["2", "6"] if rig.quick else ["400", "56"]),
    ]
    times: dict[str, list[float]] = {name: [] for name in SETUPS}
    own_times = {"unprofiled": ""}
    results, counts = set(), set()
    for name in turns(list(SETUPS), rig.rounds(7)):
        options = SETUPS[name]
        record = recorder(warpglass, trace, *options) if options else []
        each_ns, result = output(*record, *program).split()
        times[name].append(float(each_ns))
        results.add(result)
        if options:
            rows = dispatch_rows(warpglass, trace)
            calls = sum(row["calls"] for row in rows)
            without = sum(row["grouped"] + row["missing"] for row in rows)
            if name == "shader":
                expect("dispatches left without a time", without, 0)
            own_times[name] = f"{calls - without} of {calls}"
            counts.add(calls)
    if len(results) != 1 or len(counts) != 1:
        raise Failed(f"the runs differ: results {results}, dispatches {counts}")
    print_table(
        [
            "Setup",
            "An inference",
            "Over unprofiled",
            "Dispatches timed, not in a group",
        ],
        (
            [
                name,
                f"{median(times[name]) / 1e6:.3f} ms",
                ratio(times[name], times["unprofiled"]) if options else "",
                own_times[name],
            ]
            for name, options in SETUPS.items()
        ),
    )
