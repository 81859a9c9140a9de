"""`--lines` finds planted lines, and `why` their causes. Run by itself, it measures the cost.

`lines.py peer` compares top lines and run times with Nsight Compute's.
"""

import csv
import os
import random
import re
import statistics
import sys
import time
from collections import Counter, defaultdict

from harness import FOLDER, HERE, WARPGLASS, Trace, build_native, run, script

BOTH = ["--lines", "--counters=why"]
CAUSES = {
    "good_copy": [],
    "uncoalesced": ["uncoalesced-access"],
    "bank_conflict": ["bank-conflicts"],
    "hot_atomic": ["contended-atomics"],
    "stray_double": ["double-precision"],
    "local_array": ["local-array"],
    "divergent": ["divergence"],
}


def build(name):
    return build_native(name, "-O2", "-lineinfo")


def marked(program, mark, after=""):
    """The first line with this comment, from the one that holds `after` on."""
    text = (HERE / program).read_text()
    return str(HERE / program), text[: text.index(mark, text.index(after))].count(
        "\n"
    ) + 1


def place(entry):
    return entry["at"] and (entry["at"]["file"], entry["at"]["line"])


def kernels(trace):
    rows = trace.report()["rows"]
    return {row["name"].split("(")[0]: row for row in rows if row["kind"] == "dispatch"}


def causes(row):
    return [(cause["code"], place(cause)) for cause in row["why"]["causes"]]


def planted_causes():
    rows = kernels(Trace("slow").record(build("slow"), options=BOTH))
    for name, codes in CAUSES.items():
        expected = [
            (code, marked("slow.cu", "// BUG", f"void {name}(")) for code in codes
        ]
        assert causes(rows[name]) == expected, (name, rows[name]["why"])


def causes_without_lines():
    rows = kernels(Trace("slow-why").record(build("slow"), options=["--counters=why"]))
    for name, codes in {**CAUSES, "local_array": ["local-memory"]}.items():
        assert causes(rows[name]) == [(code, None) for code in codes], (
            name,
            rows[name]["why"],
        )


def strided_triton():
    row = kernels(Trace("tri").record(*script("tri.py"), options=BOTH))["row_sum"]
    line = marked("tri.py", "# BUG")
    assert causes(row) == [("uncoalesced-access", line)], row["why"]
    assert place(row["lines"][0]) == line, row["lines"]


def inlined_calls():
    trace = Trace("inlined").record(build("inlined"), options=["--lines"])
    rows = kernels(trace)
    for name, mark in [("through_inlined", "gather"), ("through_call", "iterate")]:
        assert place(rows[name]["lines"][0]) == marked("inlined.cu", f"LINE {mark}"), (
            rows[name]
        )
        assert {line["at"]["file"] for line in rows[name]["lines"]} == {
            str(HERE / "inlined.cu")
        }
    for name, code, mark in [
        ("naive_matmul", "no-tensor-cores", "product"),
        ("crowded", "spills", "spill"),
    ]:
        found = [
            (cause["code"], place(cause)) for cause in rows[name]["inside"]["causes"]
        ]
        assert found == [(code, marked("inlined.cu", f"LINE {mark}"))], (name, found)
    first, second = (
        it for it in trace.events("dispatch") if it["name"].startswith("spin")
    )
    assert second["start_ns"] < first["end_ns"] and first["start_ns"] < second["end_ns"]
    options = ["--lines", "--between=cuda-profiler"]
    part = kernels(Trace("inlined-part").record(build("inlined"), options=options))
    samples = [it["through_call"]["inside"]["samples"] for it in (rows, part)]
    assert list(part) == ["through_call"] and 0.8 < samples[0] / samples[1] < 1.25, (
        samples
    )


def python_compilers():
    trace = Trace("compilers").record(*script("compilers.py"), options=["--lines"])
    rows = kernels(trace)
    for part, source in [
        ("from_cupy", "values[at[own]]"),
        ("from_numba", "# LINE numba"),
        ("triton_", "tl.load(in_ptr1"),
    ]:
        [row] = [row for name, row in rows.items() if part in name]
        top = row["lines"][0]
        assert top["reason"] == "waits for global memory", (part, top)
        listing = run(WARPGLASS, "annotate", trace.path, f"*{part}*").stdout
        assert re.search(rf" {top['at']['line']}  .*{re.escape(source)}", listing), (
            listing
        )
    [product] = [row for name, row in rows.items() if "gemm" in name]
    assert product["inside"]["stalls"] and not product["lines"], product
    assert "-lineinfo" in run(WARPGLASS, "annotate", trace.path, "*gemm*").stdout


def sampling_among_captures():
    options = ["--lines", "--start-after=1s", "--duration=700ms"]
    row = kernels(
        Trace("captures").record(build("edges"), "captures", options=options)
    )["spin"]
    # One multiprocessor takes a sample every 65,536 cycles, and a launch lasts 40 million.
    launches = row["inside"]["samples"] / (40_000_000 / 65_536)
    assert abs(launches - row["calls"]) <= 4, (launches, row["calls"])


def exit_during_sampling():
    command = [*Trace("exit").recorder("--lines"), build("edges"), "exit"]
    assert (seconds := timed(*command)) < 5, seconds


CHECKS = [
    sampling_among_captures,
    exit_during_sampling,
    planted_causes,
    causes_without_lines,
    strided_triton,
    inlined_calls,
    python_compilers,
]


def timed(*command):
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def peers_top_lines(report):
    """For each kernel, the file and line with the most of Nsight Compute's samples."""
    page = ["--page=source", "--print-source=cuda,sass", "--csv"]
    samples, file, name, column = defaultdict(Counter), "", "", 0
    for cells in filter(
        None, csv.reader(run("ncu", "-i", report, *page).stdout.splitlines())
    ):
        if cells[0] == "File Path":
            file = os.path.basename(cells[1])
        elif cells[0] == "Function Name":
            name = cells[1].split("(")[0]
        elif "# Samples" in cells:
            column = cells.index("# Samples") - len(cells)
        elif cells[0].isdigit() and cells[column].isdigit():
            samples[name][f"{file}:{cells[0]}"] += int(cells[column])
    return {
        name: lines.most_common(1)[0][0] for name, lines in samples.items() if lines
    }


def peer(names):
    # Nsight Compute measures one launch of each kernel, and of tri.py the first strided one.
    programs = {
        "slow.cu": ([build("slow")], ["--kernel-id=:::2"]),
        "tri.py": (
            script("tri.py"),
            ["--kernel-name=row_sum", "--launch-skip=22", "--launch-count=1"],
        ),
    }
    for name in names or programs:
        command, launches = programs[name]
        trace, report = Trace("peer"), FOLDER / "peer.ncu-rep"
        ncu = [
            "ncu",
            "--set=full",
            "--import-source=yes",
            "--clock-control=none",
            "-fo",
            report,
            *launches,
        ]
        setups = {
            "--lines --counters why": trace.recorder(*BOTH),
            "ncu --set full": ncu,
            "unprofiled": [],
            "--lines": trace.recorder("--lines"),
        }
        print(
            name,
            *(
                f"{setup}: {timed(*prefix, *command):.1f} s"
                for setup, prefix in setups.items()
            ),
            sep="; ",
        )
        rows = kernels(trace)
        for kernel, theirs in peers_top_lines(report).items():
            file, line = place(rows[kernel]["lines"][0])
            print(
                f"  {kernel:14} ours {os.path.basename(file)}:{line}, Nsight Compute's {theirs}"
            )


def cost(rounds):
    """Whole processes take turns, since one at a time can sample a GPU."""
    trace, times = Trace("cost"), defaultdict(list)
    setups = {
        "unprofiled": [],
        "record": trace.recorder(),
        "--lines": trace.recorder("--lines"),
    }
    generator = random.Random(0)
    for _ in range(rounds):
        for name in generator.sample(list(setups), len(setups)):
            start = time.perf_counter()
            said = run(*setups[name], build("steady")).stdout
            times["the whole process", name].append(
                1000 * (time.perf_counter() - start)
            )
            for load, milliseconds in re.findall(r"(.+) ([\d.]+) ms", said):
                times[load, name].append(float(milliseconds))
            if name == "--lines":
                assert all(row["lines"] for row in kernels(trace).values())
    for load in dict.fromkeys(load for load, _ in times):
        medians = {name: statistics.median(times[load, name]) for name in setups}
        ratios = [
            ours / plain
            for ours, plain in zip(times[load, "--lines"], times[load, "record"])
        ]
        print(
            f"{load}:",
            *(f"{name} {ms:.1f} ms," for name, ms in medians.items()),
            f"--lines over record {statistics.median(ratios):.3f} ({min(ratios):.3f}-{max(ratios):.3f})",
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(sys.argv[2:])
    else:
        cost(int(sys.argv[1]) if sys.argv[1:] else 5)
