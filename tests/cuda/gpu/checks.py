"""Checks recording on a real GPU. Arguments name the checks to run; by default, all."""

import sys
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import counters
import drivers
import lines
import operators
import stacks
from drivers import adds, notes
from harness import WARPGLASS, Trace, Worker, build_native, run, script

STEPS = 20
LONG_KERNEL_NS = 100_000


def duration(event):
    return event["end_ns"] - event["start_ns"]


def zones(events):
    return Counter((event["name"], *event["zones"]) for event in events)


def doctor():
    said = run(WARPGLASS, "doctor").stdout
    assert "cuda: ready" in said, said


def static_program():
    trace = Trace("static").record(NATIVE, "basics")
    report, rows = trace.report(), trace.rows()
    assert report["complete"] and report["dropped"] == 0 and not report["missing"], (
        report
    )
    assert zones(trace.events("dispatch", "fill")) == {
        ("shared_hungry",): 1,
        ("register_hungry",): 1,
        ("tiny",): 1,
        ("spin", "outer", "inner"): 3,
        ("node", "replay", "captured"): 8,
        ("memset",): 1,
        ("memset", "replay", "captured"): 4,
    }, zones(trace.events("dispatch", "fill"))
    calls = {
        name: rows[name]["calls"] for name in ["outer", "inner", "replay", "captured"]
    }
    assert calls == {"outer": 1, "inner": 3, "replay": 4, "captured": 4}, calls
    assert rows["memcpy host to device (pageable)"]["work"] == 1 << 20
    assert rows["memcpy device to host (pinned)"]["work"] == 1 << 19
    assert 2e6 <= rows["spin"]["min_ns"] < 2.04e6, rows["spin"]
    for name, registers, occupancy in map(str.split, trace.output.stdout.splitlines()):
        ours = rows[name]["attributes"]
        # A launch gets at least 16 registers, however few the compiler used.
        assert int(ours["registers"]) == max(int(registers), 16), (
            name,
            ours,
            registers,
        )
        percent = float(ours["theoretical-occupancy"].rstrip("%"))
        assert abs(percent - float(occupancy)) < 0.06, (name, ours, occupancy)
    launches = {e["submission"]: e for e in trace.events("submit-call")}
    for kernel in trace.events("dispatch"):
        assert (
            not kernel["zones"]
            or launches[kernel["submission"]]["start_ns"] < kernel["start_ns"]
        )


def host_calls():
    trace = Trace("calls").record(NATIVE, "basics", options=["--host-calls"])
    calls = Counter(
        (e["kind"], e["name"]) for e in trace.events("submit-call", "wait", "call")
    )
    assert calls["submit-call", "cudaLaunchKernel"] == 8, calls
    assert calls["wait", "cudaDeviceSynchronize"] == calls["call", "cudaMalloc"] == 1, (
        calls
    )
    launched = {event["submission"] for event in trace.events("submit-call")}
    assert {
        e["submission"] for e in trace.events("dispatch", "copy", "fill")
    } <= launched


def between():
    trace = Trace("between").record(
        NATIVE, "between", options=["--between=cuda-profiler"]
    )
    found = zones(trace.events("dispatch"))
    assert found == {("spin",): 10, ("node", "captured"): 2}, found
    assert not trace.report()["missing"], trace.report()["missing"]


def window():
    options = ["--start-after=4s", "--duration=1s"]
    trace = Trace("window").record(NATIVE, "steady", 7, options=options)
    report = trace.report()
    starts = [
        (e["start_ns"] - report["start_ns"]) / 1e9 for e in trace.events("dispatch")
    ]
    assert 4 <= min(starts) < 4.15 and 4.85 < max(starts) < 5.1, (
        min(starts),
        max(starts),
    )
    tracks = {track["name"] for track in report["tracks"]}
    assert tracks >= {"memory-used", "sm-clock", "memory-clock", "power"}, tracks


def sudden_ends():
    for how, status in {"kill": -9, "interrupt": -2, "exit": 3, "hang": -9}.items():
        trace = Trace(how).record(NATIVE, "die", how, status=status)
        spin = trace.rows()["spin"]
        assert (spin["calls"], spin["missing"]) == (50, 0), (how, spin)
        assert spin["min_ns"] >= 1e6 and trace.report()["complete"] == (how == "exit")


def python_exit():
    assert (
        len(adds(Trace("os-exit").record(*script("scenarios.py", "sudden_exit"))))
        == 100
    )


def torch_ops():
    trace = Trace("ops").record(
        *script("scenarios.py", "operators"), options=["--torch-ops"]
    )
    paths = Counter(tuple(e["zones"]) for e in trace.events("dispatch"))
    assert paths["step", "forward", "aten::linear", "aten::addmm"] >= 3, paths
    assert paths["step", "backward", "autograd", "AddmmBackward0", "aten::mm"] >= 3, (
        paths
    )
    assert trace.rows()["step"]["calls"] == 3


def own_profiler():
    for options in [[], ["--torch-ops"]]:
        trace = Trace("own").record(
            *script("scenarios.py", "own_profiler"), options=options
        )
        assert trace.output.stdout.split() == ["20", "20"], trace.output
        found = Counter(event["zones"][0] for event in adds(trace))
        assert found == {"before": 30, "after": 10}, found
        assert "cuda-stepped-aside" in notes(trace), notes(trace)
        assert not trace.missing(), trace.missing()


def torchrun():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    trace = Trace("ranks").record(*launcher, *script("scenarios.py", "rank")[1:])
    assert Counter(event["rank"] for event in adds(trace)) == {0: 10, 1: 20}
    assert len(trace.events("copy")) == 16 and trace.report()["complete"], (
        trace.report()
    )


def ten_million():
    def mib(output):
        return [int(kib) / 1024 for kib in output.stdout.split()]

    plain = max(mib(run(NATIVE, "many", 100_000)))
    trace = Trace("many").record(NATIVE, "many", 10_000_000)
    added = [round(resident - plain, 1) for resident in mib(trace.output)]
    size = trace.path.stat().st_size / 1e7
    assert (
        trace.rows()["tiny"]["calls"] == 10_000_000 and trace.report()["dropped"] == 0
    )
    trace.path.unlink()
    result = f"MiB added after each million: {added}; {size:.1f} bytes a kernel"
    assert max(added) <= 48 and max(added[5:]) - max(added[:5]) < 4 and size <= 16, (
        result
    )
    return result


def kernels_of(trace, ours, load):
    start, end = ours.ask("repeat", load, STEPS)
    ours.finish()
    report = trace.report()
    assert report["complete"] and report["dropped"] == 0, report["notes"]
    assert not trace.missing(), trace.missing()
    assert "unseen-work" not in notes(trace), report["notes"]
    return [e for e in trace.events("dispatch") if start <= e["start_ns"] <= end]


def one_kernel_a_step(load, trace, ours):
    kernels = sorted(kernels_of(trace, ours, load), key=lambda event: event["start_ns"])
    assert len(kernels) == STEPS and all(
        "tanh" in k["name"] or "fusion" in k["name"] for k in kernels
    ), kernels
    assert all(a["end_ns"] <= b["start_ns"] for a, b in pairwise(kernels))
    return kernels[0]["name"]


def same_as_torch_profiler(load, trace, ours, theirs):
    """Kernels are matched by grid and block, since the two tools write names differently."""
    expected, found = defaultdict(list), defaultdict(list)
    for grid, block, nanoseconds in theirs.ask("profile", load, STEPS):
        expected[str([grid, block])].append(nanoseconds)
    kernels = kernels_of(trace, ours, load)
    for kernel in kernels:
        found[str([kernel["grid"], kernel["block"]])].append(duration(kernel))
    counts = [
        {shape: len(times) for shape, times in side.items()}
        for side in (found, expected)
    ]
    assert kernels and counts[0] == counts[1], counts[0].items() ^ counts[1].items()
    assert (
        load != "compiled" or sum(k["graph"] is not None for k in kernels) >= 3 * STEPS
    )
    long = [
        s for s, times in expected.items() if sum(times) / len(times) > LONG_KERNEL_NS
    ]
    ratios = [sum(found[shape]) / sum(expected[shape]) for shape in long]
    total = sum(sum(found[s]) for s in long) / sum(sum(expected[s]) for s in long)
    result = (
        f"{len(kernels)} kernels in both; long ones total {total:.4f} of torch.profiler's "
        f"({min(ratios):.3f} to {max(ratios):.3f} over {len(long)} shapes)"
    )
    assert abs(total - 1) <= 0.02, result
    return result


def attempt(name, check, *arguments):
    started = time.monotonic()
    try:
        verdict, detail = "ok", check(*arguments) or ""
    except Exception:  # noqa: BLE001 - each check reports its own failure
        verdict, detail = "FAILED", traceback.format_exc(-2)[-1800:]
    print(f"{verdict:6} {name} ({time.monotonic() - started:.0f} s) {detail}")
    return verdict == "ok"


# These may share the GPU with others; the rest compare times, and run alone.
SHARING = [
    doctor,
    host_calls,
    between,
    python_exit,
    torch_ops,
    own_profiler,
    torchrun,
    ten_million,
    *drivers.SHARING,
    *operators.SHARING,
]
ALONE = [
    static_program,
    window,
    sudden_ends,
    *drivers.ALONE,
    *operators.ALONE,
    *counters.CHECKS,
    *lines.CHECKS,
    *stacks.CHECKS,
]
TORCH_LOADS = ["large", "compiled", "triton_kernel", "generate"]
OTHER_LOADS = ["jax_kernel", "cupy_kernel"]


def main(names):
    global NATIVE
    known = [check.__name__ for check in SHARING + ALONE] + TORCH_LOADS + OTHER_LOADS
    if unknown := set(names) - set(known):
        sys.exit(
            f"no check is called {', '.join(unknown)}; there are {', '.join(known)}"
        )
    names = names or known
    comparisons, workers = [], []
    try:
        for load in filter(names.__contains__, TORCH_LOADS + OTHER_LOADS):
            trace = Trace(load)
            sides = [Worker(trace.recorder(), load)]
            sides += [Worker([], load)] if load in TORCH_LOADS else []
            check = same_as_torch_profiler if load in TORCH_LOADS else one_kernel_a_step
            comparisons.append((load, check, load, trace, *sides))
            workers += sides
        with ThreadPoolExecutor() as pool:
            pool.submit(build_native, "bounds")
            pool.map(drivers.build, drivers.BUILDS)
            NATIVE = build_native()
        sharing, alone = (
            [(c.__name__, c) for c in cs if c.__name__ in names]
            for cs in (SHARING, ALONE)
        )
        with ThreadPoolExecutor(len(SHARING)) as pool:
            passed = list(pool.map(lambda check: attempt(*check), sharing))
        passed += [
            attempt("warm-up", lambda: [w.wait_until_warm() for w in workers] and "")
        ]
        passed += [attempt(*check) for check in comparisons]
        for worker in workers:
            worker.kill()
        passed += [attempt(*check) for check in alone]
    finally:
        for worker in workers:
            worker.kill()
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
