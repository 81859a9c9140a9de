"""Checks of the Python package. The argument names one."""

import functools
import gc
import os
import runpy
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import gpu
import warpglass


def calls(trace):
    return {row["name"]: row["calls"] for row in trace.rows()}


def refusal(work):
    try:
        work()
    except warpglass.Error as error:
        return str(error)
    raise AssertionError("it was not refused")


def two_cells_of_a_jupyter_kernel_each_give_their_own_kernels():
    from jupyter_client.manager import KernelManager

    os.environ["IPYTHONDIR"] = os.environ["JUPYTER_RUNTIME_DIR"] = os.getcwd()
    manager = KernelManager(transport="ipc", ip=os.path.abspath("kernel"))
    manager.start_kernel()
    client = manager.client()

    def cell(code):
        outputs = []
        reply = client.execute_interactive(
            code, output_hook=outputs.append, timeout=170
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return [
            it["content"]["data"]
            for it in outputs
            if it["msg_type"] == "execute_result"
        ]

    try:
        client.start_channels()
        client.wait_for_ready(timeout=170)
        cell(
            "import warpglass, pandas, gpu\nwarpglass.standby()\ngpu.launch('before', 5)"
        )
        table = (
            "pandas.DataFrame.from_arrow(p.rows()).set_index('name')['calls'].to_dict()"
        )
        for name, count in [("first", 3), ("second", 40)]:
            block = f"with warpglass.profile() as p:\n    gpu.launch({name!r}, {count})"
            [result] = cell(f"{block}\n{table}")
            assert result["text/plain"] == repr({name: count}), result
            cell("gpu.launch('between', 2)")
        [shown] = cell("p")
        assert (
            ">second</td>" in shown["text/html"] and "Verdict" in shown["text/html"]
        ), shown
        assert "kernel or pass" in shown["text/plain"], shown
    finally:
        manager.shutdown_kernel(now=True)


def a_profile_is_whole_without_a_wait_and_survives_an_exception_and_a_fork():
    with warpglass.profile() as p:
        gpu.launch("slow", 2, loops=3_000_000)
        assert "has ended" in refusal(p.rows)
        assert "is recording" in refusal(warpglass.profile().__enter__)
    assert p.summary["complete"]
    assert [(row["calls"], row["missing"]) for row in p.rows()] == [(2, 0)]

    held, release = os.pipe()
    try:
        with warpglass.profile() as q, warpglass.zone("<b>&"):
            gpu.launch("slow", 3)
            if (child := os.fork()) == 0:
                os.read(held, 1)
                os._exit(0)
            raise KeyError
    except KeyError:
        os.write(release, b"x")
        os.waitpid(child, 0)
    assert calls(q) == {"slow": 3, "<b>&": 1} and calls(p) == {"slow": 2}
    assert "&lt;b&gt;&amp; (zone)" in q._repr_html_()

    for trace in p, q:
        trace.save("-run.wgt")
        assert warpglass.open("-run.wgt").summary == trace.summary
    assert os.stat("-run.wgt").st_mode & 0o077 == 0
    assert "is a folder" in refusal(functools.partial(p.save, "."))
    del p, q, trace
    gc.collect()
    assert not list(Path().glob("*warpglass-*"))


def tables_reach_pyarrow_pandas_and_duckdb_with_their_values():
    import duckdb
    import pandas
    import pyarrow

    with warpglass.profile() as p:
        gpu.launch("bare", 9000)
        with warpglass.zone("größe"):
            gpu.launch("zoned", 70)
    for table in p.rows(), p.rows("zone"), p.events(host=True):
        arrow = pyarrow.table(table)
        arrow.validate(full=True)
        # An object that is empty in every row has no type.
        assert arrow.to_pylist() == [
            {
                name: None if row.get(name) == {} else row.get(name)
                for name in arrow.column_names
            }
            for row in table
        ]
    events = p.events()
    query = "SELECT name, count(*), max(grid[1]), max(zones[1]) FROM events GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(query).fetchall() == [
        ("bare", 9000, 2, None),
        ("größe", 1, None, "größe"),
        ("zoned", 70, 2, "größe"),
    ]
    assert pandas.DataFrame(p.rows())["calls"].sum() == 9071 == len(events)
    # Neither a stream that nobody reads nor a table that is gone does harm.
    events.__arrow_c_stream__()
    reader = pyarrow.RecordBatchReader.from_stream(p.events())
    gc.collect()
    assert reader.read_all().num_rows == 9071

    # A quick parser reads this one digit off.
    exact = p.rows()
    exact._path.write_text('{"rate": 7429716.2113754265}\n')
    assert pyarrow.table(exact)["rate"].to_pylist() == [7429716.2113754265]

    with warpglass.profile() as empty:
        pass
    for table in empty.rows(), empty.events():
        frame = pandas.DataFrame.from_arrow(table)
        assert len(frame) == 0 and "name" in frame


def vulkan_is_profiled_with_its_zones():
    script = Path(__file__).parent.parent / "vulkan/programs/collatz_wgpu.py"
    with warpglass.profile() as p, warpglass.zone("search"):
        runpy.run_path(str(script))
    assert [calls(p)[name] for name in ["seed", "collatz", "search"]] == [12, 12, 1]
    events = list(p.events())
    [zone] = [it for it in events if it["name"] == "search"]
    for event in (it for it in events if it["kind"] == "dispatch"):
        assert event["zones"][0] == "search", event
        assert (
            zone["start_ns"] <= event["start_ns"] <= event["end_ns"] <= zone["end_ns"]
        )


def an_api_that_began_too_early_and_bad_input_are_explained():
    Path("notes").write_text("no trace")
    assert "notes" in refusal(lambda: warpglass.open("notes"))
    assert "absent" in refusal(lambda: warpglass.open("absent"))
    assert not any(name.startswith("WARPGLASS_AGENT") for name in os.environ)
    gpu.launch("early")
    with warnings.catch_warnings(record=True) as caught, warpglass.profile() as p:
        gpu.launch("early")
    assert any("warpglass.standby()" in str(it.message) for it in caught), caught
    assert "warpglass.standby()" in p._repr_html_()
    script = Path(__file__).parent.parent / "vulkan/programs/collatz_wgpu.py"
    with warnings.catch_warnings(record=True) as caught, warpglass.profile() as p:
        runpy.run_path(str(script))
    assert any("loaded opencl, but" in str(it.message) for it in caught), caught
    assert "colour" in refusal(lambda: p.rows("colour"))


def a_zone_that_a_profile_cuts_has_no_time_and_children_profile_in_their_turn():
    warpglass.standby()
    child = "import gpu, warpglass\nwith warpglass.profile(): gpu.launch('child')"
    with warpglass.zone("cut"):
        gpu.launch("before")
        with warpglass.profile() as p:
            with warpglass.zone("whole"):
                gpu.launch("inside")
            nested = subprocess.run(
                [sys.executable, "-c", child], capture_output=True, check=False
            )
    assert b"is recording" in nested.stderr, nested
    timed = {row["name"] for row in p.rows() if row["total_ns"]}
    assert timed == {"whole", "inside"}, timed

    zone = warpglass.zone("cut")
    zone.__enter__()
    gpu.launch("before")
    with warpglass.profile() as p:
        gpu.launch("inside")
        zone.__exit__()
        gpu.launch("inside")
        gpu.queue().finish()
    assert [it["code"] for it in p.summary["missing"]] == ["partly-recorded"], p

    work = [
        sys.executable,
        "-c",
        "import gpu; gpu.launch('child'); gpu.queue().finish()",
    ]
    subprocess.run(["warpglass", "record", "-o", "child.wgt", "--", *work], check=True)
    assert calls(warpglass.open("child.wgt")) == {"child": 1}


def zones_under_record():
    assert "whole program" in refusal(warpglass.profile().__enter__)
    gpu.launch("first")
    other = threading.Thread(
        target=warpglass.zone("thread")(gpu.launch), args=["other"]
    )
    with warpglass.zone("step"):
        gpu.launch("first")
        other.start()
        other.join()
        with warpglass.zone("inner"):
            gpu.launch("second")
        gpu.queue().finish()


globals()[sys.argv[1]]()
