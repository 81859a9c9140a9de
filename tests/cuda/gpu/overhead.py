"""Step time under warpglass, the CUPTI floor and other profilers, in interleaved rounds.

Each contender has several processes, since one process can be lucky for life. All but the one being
timed are stopped, so that no profiler's threads slow another. $NSYS names Nsight Systems' `nsys`.
"""

import argparse
import os
import random
import shutil
import signal
import statistics
import time
from collections import defaultdict

from harness import FOLDER, WARPGLASS, Trace, Worker, build_floor, build_native, run

# Each block of steps lasts longer than a flush interval.
LOADS = {"tiny": 10, "small": 8, "large": 12}
TORCH_PROFILERS = {"torch.profiler": {}, "with_stack": {"with_stack": True}}


def start_workers(copies):
    floor = {"CUDA_INJECTION64_PATH": str(build_floor())}
    nsys = os.environ.get("NSYS") or shutil.which("nsys")
    workers = defaultdict(list)
    for copy in range(copies):
        workers["unprofiled"].append(Worker([], *LOADS))
        workers["floor"].append(Worker([], *LOADS, env=floor))
        workers["warpglass"].append(
            Worker(Trace(f"overhead-{copy}").recorder(), *LOADS)
        )
        workers["--no-stacks"].append(
            Worker(Trace(f"no-stacks-{copy}").recorder("--no-stacks"), *LOADS)
        )
    # These are far enough apart for fewer processes.
    for copy in range((copies + 3) // 4):
        for option in ["--host-calls", "--torch-ops"]:
            workers[option].append(
                Worker(Trace(f"{option[2:]}-{copy}").recorder(option), *LOADS)
            )
        for name in TORCH_PROFILERS:
            workers[name].append(Worker([], *LOADS))
        if nsys:
            options = [
                "-t",
                "cuda,nvtx",
                "-s",
                "none",
                "--cpuctxsw=none",
                "-o",
                FOLDER / f"n{copy}",
            ]
            workers["Nsight Systems"].append(
                Worker([nsys, "profile", *options], *LOADS)
            )
    return workers


def ratio(ours, theirs, generator):
    """The ratio of two medians, and its 95% interval from resampling processes, then rounds."""

    def resampled(processes):
        chosen = generator.choices(processes, k=len(processes))
        return statistics.median(
            t for ts in chosen for t in generator.choices(ts, k=len(ts))
        )

    ratios = sorted(resampled(ours) / resampled(theirs) for _ in range(1000))
    return f"{median(ours) / median(theirs):.3f} ({ratios[25]:.3f}-{ratios[974]:.3f})"


def median(processes):
    return statistics.median(time for times in processes for time in times)


def summary_time():
    trace = Trace("summary").record(build_native(), "many", 65_000)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run(WARPGLASS, "report", trace.path)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(workers, seconds):
    generator = random.Random(0)
    for name, group in list(workers.items()):
        try:
            for worker in group:
                worker.ask("resident_mib")
        except (AssertionError, OSError) as error:
            if name != "Nsight Systems":
                raise
            print(f"{name} is left out, since it did not start: {error}")
            del workers[name]
    order = [(name, worker) for name, group in workers.items() for worker in group]
    for _, worker in order:
        os.kill(worker.pid, signal.SIGSTOP)
    times, memory = defaultdict(list), {}
    print(f"{len(order)} processes are warm")
    rounds, deadline = 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        rounds += 1
        generator.shuffle(order)
        for name, worker in order:
            os.kill(worker.pid, signal.SIGCONT)
            for load, steps in LOADS.items():
                times[load, worker].append(
                    worker.ask("measure", load, steps, TORCH_PROFILERS.get(name))
                )
            memory[worker] = worker.ask("resident_mib")
            os.kill(worker.pid, signal.SIGSTOP)
    print(f"{rounds} rounds")
    for load in LOADS:
        of = {
            name: [times[load, worker] for worker in group]
            for name, group in workers.items()
        }
        print(
            f"\n{load}: {median(of['unprofiled']) / 1e6:.2f} ms a step; over unprofiled, over the floor"
        )
        for name in list(workers)[1:]:
            ratios = [
                ratio(of[name], of[base], generator) for base in ["unprofiled", "floor"]
            ]
            print(f"  {name:15}", *ratios, sep="  ")
    resident = {
        name: statistics.median(map(memory.get, group))
        for name, group in workers.items()
    }
    print(
        "\nMiB added:",
        {name: round(mib - resident["unprofiled"]) for name, mib in resident.items()},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--copies", type=int, default=4, help="processes for each contender"
    )
    parser.add_argument(
        "--seconds", type=int, default=120, help="for starting new rounds"
    )
    arguments = parser.parse_args()
    workers = start_workers(arguments.copies)
    try:
        seconds = summary_time()
        compare(workers, arguments.seconds)
        print(f"summary of 65,000 kernels: {seconds:.3f} s")
        ours, trace = workers["warpglass"][0], Trace("overhead-0")
        os.kill(ours.pid, signal.SIGCONT)
        ours.finish()
        events = sum(row["calls"] for row in trace.report()["rows"])
        print(
            f"{trace.path.stat().st_size / events:.1f} bytes for each of {events} GPU events"
        )
    finally:
        for group in workers.values():
            for worker in group:
                worker.kill()


if __name__ == "__main__":
    main()
