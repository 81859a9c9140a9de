"""Planted problems are named at their lines, which end in a comment of the finding's code."""

from harness import HERE, Trace, script

PLANTED = ["host-gap", "sync", "pageable-copy", "no-tensor-cores"]


def assert_found(report, code, program):
    lines = enumerate((HERE / program).read_text().splitlines(), 1)
    [marked] = [number for number, line in lines if line.endswith(f"# {code}")]
    [at] = [finding["at"] for finding in report["findings"] if finding["code"] == code]
    assert at and (at["file"], at["line"]) == (str(HERE / program), marked), (code, at)


def planted_lines():
    faulty = script("train.py", "--bugs=loader,item,pageable,fp32")
    report = Trace("planted").record(*faulty).report()
    for code in PLANTED:
        assert_found(report, code, "train.py")
    findings = Trace("healthy").record(*script("train.py")).report()["findings"]
    codes = {finding["code"] for finding in findings}
    assert not codes & {*PLANTED, "memory-growth", "out-of-memory"}, findings


def planted_leak():
    trace = Trace("leak").record(*script("leak.py"))
    report = trace.report()
    assert_found(report, "out-of-memory", "leak.py")
    [owner] = [owner for owner in report["memory"]["owners"] if owner["growing"]]
    assert owner["at_failure_bytes"] == int(trace.output.stdout), owner


CHECKS = [planted_lines, planted_leak]
