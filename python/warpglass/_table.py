"""Tables for pandas, Polars and DuckDB, none of which this package needs."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._command import Error, command, scratch_folder


class Table:
    """Rows that can be read any number of times: as an Arrow stream, or as dicts."""

    def __init__(self, write: Callable[[Path], list[str]]) -> None:
        """`write` fills a file with JSON lines, and gives the names of the columns."""
        self._path = scratch_folder(self) / "table.jsonl"
        self._columns = write(self._path)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._path.open("rb") as lines:
            yield from map(json.loads, lines)

    def __len__(self) -> int:
        with self._path.open("rb") as lines:
            return sum(1 for _ in lines)

    def __repr__(self) -> str:
        return f"<warpglass.Table of {len(self)} rows: {', '.join(self._columns)}>"

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        library = ctypes.PyDLL(str(command().with_name("warpglass-agent")))
        library.warpglass_arrow_stream.restype = ctypes.py_object
        names = ["PyCapsule_New", "PyCapsule_GetPointer", "PyUnicode_FromStringAndSize"]
        functions = [ctypes.cast(ctypes.pythonapi[it], ctypes.c_void_p) for it in names]
        stream: object = library.warpglass_arrow_stream(
            os.fsencode(self._path),
            json.dumps(self._columns).encode(),
            (ctypes.c_void_p * len(functions))(*functions),
        )
        if isinstance(stream, str):
            raise Error(f"cannot read the table: {stream}")
        return stream
