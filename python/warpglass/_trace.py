"""Reading a trace."""

from __future__ import annotations

import csv
import functools
import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from . import _html
from ._command import Error, messages, run
from ._table import Table


class Trace:
    """A recording. Printing it gives the summary, and a notebook shows that as HTML."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def path(self) -> Path:
        """Where the trace is."""
        return self._path

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What `warpglass report --format json` gives."""
        return self._report("name")

    def rows(self, by: str = "name") -> Table:
        """The rows of the summary. `by` is as in `warpglass report --by`."""
        rows = (self.summary if by == "name" else self._report(by))["rows"]

        def write(path: Path) -> list[str]:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            if rows:
                return list(dict.fromkeys(name for row in rows for name in row))
            return _header(
                run("report", self.path, f"--by={by}", "--format=csv").stdout
            )

        return Table(write)

    def events(self, host: bool = False) -> Table:
        """A row for each piece of GPU work. With `host`, also the host's calls and zones."""
        export: list[str | Path] = [
            "export",
            self.path,
            *(["--host-events"] if host else []),
        ]

        def write(path: Path) -> list[str]:
            for message in messages(run(*export, "--format=jsonl", "-o", path).stderr):
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            with path.open("rb") as lines:
                if first := lines.readline():
                    return list(json.loads(first))
            return _header(run(*export, "--format=csv", "-o", "-").stdout)

        return Table(write)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the trace to `path`. A file that is there is replaced, and a folder is not."""
        source, target = self.path, Path(path).absolute()
        if target.is_dir():
            raise Error(f"{str(target)!r} is a folder: name the trace itself")
        with tempfile.TemporaryDirectory(
            prefix=".warpglass-", dir=target.parent
        ) as folder:
            copy = Path(folder, "copy")
            if source.is_dir():
                shutil.copytree(source, copy)
                target.unlink(missing_ok=True)
            else:
                shutil.copy(source, copy)
            copy.replace(target)

    def __repr__(self) -> str:
        return run("report", self.path).stdout.rstrip("\n")

    def _repr_html_(self) -> str:
        # Beside CSV, the command prints whatever casts doubt on the rows.
        cautions = messages(run("report", self.path, "--format=csv", "--top=1").stderr)
        return _html.summary(self.summary, cautions)

    def _report(self, by: str) -> dict[str, Any]:
        report = run("report", self.path, f"--by={by}", "--format=json")
        return dict(json.loads(report.stdout))


def _header(text: str) -> list[str]:
    return next(csv.reader(text.splitlines()))


def open(path: str | os.PathLike[str]) -> Trace:
    """Reads what `warpglass record`, `warpglass attach` or `Trace.save` has saved."""
    trace = Trace(Path(path).absolute())
    _ = trace.summary
    return trace
