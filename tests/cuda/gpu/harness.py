"""Building, recording and reading, for the checks and the benchmark."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
WARPGLASS = os.environ.get("WARPGLASS", "warpglass")
# Traces stay in $KEEP, if that is set.
_scratch = tempfile.TemporaryDirectory()
FOLDER = Path(os.environ.get("KEEP", _scratch.name)).resolve()
FOLDER.mkdir(exist_ok=True)
PATIENCE_S = int(os.environ.get("PATIENCE_S", "300"))


def run(*command, status=0, env=None):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        env={**os.environ, **(env or {})},
        check=False,
    )
    assert done.returncode == status, (command, done.returncode, done.stderr[-1500:])
    return done


@functools.cache
def build_native(name="native", *flags):
    source = HERE / f"{name}.cu"
    run("nvcc", "-arch=native", "-cudart=static", *flags, "-o", FOLDER / name, source)
    return FOLDER / name


def build_floor():
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    roots = [toolkit, toolkit / "extras/CUPTI"]
    flags = [f"-I{root}/include" for root in roots]
    for root in roots:
        flags += [f"-L{root}/lib64", f"-Wl,-rpath,{root}/lib64"]
    output = FOLDER / "floor.so"
    run(
        "c++",
        "-O2",
        "-shared",
        "-fPIC",
        HERE / "floor.cpp",
        *flags,
        "-lcupti",
        "-o",
        output,
    )
    return output


def script(name, *arguments):
    return [sys.executable, HERE / name, *arguments]


class Trace:
    def __init__(self, name):
        self.path = FOLDER / f"{name}.wgt"

    def recorder(self, *options):
        return [
            WARPGLASS,
            "record",
            "--force",
            "--quiet",
            "-o",
            self.path,
            *options,
            "--",
        ]

    def record(self, *command, options=(), **expected):
        self.output = run(*self.recorder(*options), *command, **expected)
        return self

    def report(self, *options):
        return json.loads(
            run(WARPGLASS, "report", self.path, "--format=json", *options).stdout
        )

    def missing(self):
        """Why work has no time. A range that launched nothing has none to miss."""
        return [why for why in self.report()["missing"] if why["code"] != "empty"]

    def rows(self, *options):
        return {row["name"]: row for row in self.report(*options)["rows"]}

    def events(self, *kinds):
        export = [
            WARPGLASS,
            "export",
            self.path,
            "--format=jsonl",
            "--host-events",
            "-o-",
        ]
        events = map(json.loads, run(*export).stdout.splitlines())
        return [event for event in events if event["kind"] in kinds]


class Worker:
    """A process of workloads.py, which warms up and then does as it is told."""

    def __init__(self, prefix, *arguments, env=None):
        self.log = FOLDER / f"worker-{uuid.uuid4().hex[:8]}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in [*prefix, *script("workloads.py", *arguments)]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {})},
                start_new_session=True,
            )
        self.pid = None

    def answer(self):
        watchdog = threading.Timer(PATIENCE_S, self.kill)
        watchdog.start()
        try:
            for line in self.process.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
        finally:
            watchdog.cancel()
        raise AssertionError(self.log.read_text()[-1500:])

    def wait_until_warm(self):
        self.pid = self.pid or self.answer()

    def ask(self, *request):
        self.wait_until_warm()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.answer()

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0, self.log.read_text()[-1500:]

    def kill(self):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                if self.pid:
                    os.kill(self.pid, signal.SIGKILL)
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
