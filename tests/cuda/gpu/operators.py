"""Checks of operators, modules, collectives and JAX's scopes. Run alone, it takes their names."""

import json
import shlex
import sys
from typing import Any

from frameworks import ELEMENTS, STEPS
from harness import FOLDER, Trace, run, script


def rows_of(trace: Trace, name: str) -> list[dict[str, Any]]:
    return [row for row in trace.report("--by=operator")["rows"] if row["name"] == name]


def product_rate() -> str:
    command = script("frameworks.py", "product")
    trace = Trace("product").record(*command, options=["--torch-ops"])
    (row,) = rows_of(trace, "aten::mm")
    assert row["inputs"] == "bfloat16[8192,4096] bfloat16[4096,8192]", row
    ours, own = row["flops_per_second"], json.loads(trace.output.stdout)
    assert abs(ours / own - 1) < 0.05, (ours, own)
    return f"{ours / 1e12:.0f} TFLOP/s, and {own / 1e12:.0f} by CUDA's events"


def modules() -> str:
    command = script("frameworks.py", "model")
    trace = Trace("modules").record(*command, options=["--torch-ops"])
    assert trace.output.stdout == run(*command).stdout
    assert not trace.report()["notes"], trace.report()["notes"]
    products = {
        row["inputs"]: (row["calls"], row["flops"])
        for row in rows_of(trace, "aten::addmm")
    }
    eager = "bfloat16[512] bfloat16[128,256] bfloat16[256,512]"
    replayed = "float32[512] float32[32,256] float32[256,512]"
    assert products[eager] == (STEPS, 2 * 128 * 256 * 512), products
    assert products[replayed] == (STEPS + 1, 2 * 32 * 256 * 512), products
    rows = trace.rows("--by=module")
    for name in ["Net.body.0", "Net.body.1", "Net.head"]:
        assert 0 < rows[name]["backward_ns"] < rows[name]["total_ns"], rows[name]
    flops = [e["flops"] or 0 for e in trace.events("dispatch", "fill", "copy")]
    training = 2 * 128 * 512 * (2 * 256 + 3 * 64) * STEPS
    inference = 2 * (32 * (STEPS + 1) + 16) * 512 * (256 + 64)
    assert sum(flops) == training + inference, (sum(flops), training, inference)
    return f"{len(rows)} modules; every product is counted once"


def collectives() -> str:
    store = FOLDER / "collectives.store"
    store.unlink(missing_ok=True)
    rank = shlex.join(map(str, script("frameworks.py", "rank", store)))
    both = f"RANK=0 {rank} & RANK=1 {rank} && wait $!"
    trace = Trace("collectives").record("bash", "-c", both)
    rows = [row for row in trace.report("--by=operator")["rows"] if row["collective"]]
    found = {(row["name"], row["collective"]["bytes"] / ELEMENTS): row for row in rows}
    expected = {("ncclAllReduce", 4), ("ncclAllReduce", 12), ("ncclAllGather", 4)}
    expected |= {("ncclBroadcast", 4), ("ncclSend and ncclRecv", 4)}
    assert set(found) == expected, set(found)
    for row in rows:
        collective = row["collective"]
        assert (row["calls"], collective["ranks"]) == (2 * STEPS, 2), row
        rate = collective["bytes"] * row["per_step_calls"] / row["per_step_ns"] * 1e9
        assert abs(collective["bus_bytes_per_second"] / rate - 1) < 0.001, row
    assert len({row["collective"]["communicator"] for row in rows}) == 2, rows
    return f"{len(rows)} kinds of collective on two ranks"


def jax_scopes() -> str:
    trace = Trace("scopes").record(*script("frameworks.py", "scopes"))
    zones = trace.report("--by=zone")["rows"]
    # The first call lies inside further annotations, which are JAX's own.
    calls = [row for row in zones if row["name"] == "jit(train_step)"]
    assert sum(row["calls"] for row in calls) == STEPS, calls
    assert all(row["zones"][:2] == ["train", "scopes.<locals>.update"] for row in calls)
    assert not [row["name"] for row in zones if "#" in row["name"]]
    encoder = trace.rows("--by=module")["train_step.encoder"]
    assert 0 < encoder["backward_ns"] < encoder["total_ns"], encoder
    return f"{len(zones)} zones"


SHARING = [modules, collectives, jax_scopes]
ALONE = [product_rate]

if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, globals()[name]())
