"""A summary for a notebook. It has no scripts, so it shows wherever the notebook does."""

from __future__ import annotations

from html import escape
from typing import Any

_ROWS = 15
_NAME_CHARACTERS = 100
_LEFT = ' style="text-align: left"'


def summary(report: dict[str, Any], cautions: list[str]) -> str:
    """The HTML of what `report --format json` gave."""
    lines = [("GPU", "no work has a time")]
    if report["estimate"]:
        lines = [("GPU", "totals with ~ are estimates under a budget")]
    elif wall := report["wall_ns"]:
        busy = report["busy_ns"]
        lines = [("GPU", f"busy {_time(busy)} ({busy / wall:.1%}) of {_time(wall)}")]
    if steps := report["steps"]:
        label = "Frame" if steps["source"] == "frames" else "Step"
        spread = f"p50 {_time(steps['p50_ns'])}, p99 {_time(steps['p99_ns'])}"
        lines.append((label, f"{_time(steps['mean_ns'])} ({spread})"))
    if verdict := report["verdict"]:
        lines.append(("Verdict", verdict["text"]))
    parts = [f"<p><b>{label}</b>: {escape(text)}</p>" for label, text in lines]
    if findings := report["findings"]:
        parts.append(f"<ol>{''.join(map(_finding, findings))}</ol>")
    if rows := report["rows"]:
        headings = "".join(f"<th>{it}</th>" for it in ["total", "calls", "mean", "p99"])
        body = "".join(map(_row, rows[:_ROWS]))
        parts.append(f"<table><tr><th{_LEFT}>name</th>{headings}</tr>{body}</table>")
    if len(rows) > _ROWS:
        parts.append(f"<p>{len(rows) - _ROWS:,} more are in <code>rows()</code>.</p>")
    parts += [f"<p><b>!</b> {escape(caution)}</p>" for caution in cautions]
    return (
        f'<div class="warpglass tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
    )


def _finding(finding: dict[str, Any]) -> str:
    cost = "" if finding["cost_ns"] is None else f"<b>{_time(finding['cost_ns'])}</b> "
    at = finding["at"] or {}
    place = ":".join(str(at[key]) for key in ["file", "line"] if at.get(key))
    code = f" <code>{escape(place)}</code>" if place else ""
    return (
        f"<li>{cost}{escape(finding['text'])}{code}<br>{escape(finding['advice'])}</li>"
    )


def _row(row: dict[str, Any]) -> str:
    name = row["short_name"][:_NAME_CHARACTERS] + (
        " (zone)" if row["kind"] == "zone" else ""
    )
    estimate = row["estimate"]
    total = _time(row["total_ns"]) if estimate is None else f"~{_time(estimate['ns'])}"
    cells = [total, f"{row['calls']:,}", _time(row["mean_ns"]), _time(row["p99_ns"])]
    figures = "".join(f"<td>{cell}</td>" for cell in cells)
    return f"<tr><td{_LEFT}>{escape(name)}</td>{figures}</tr>"


def _time(ns: float | None) -> str:
    if ns is None:
        return "-"
    for unit in ["ns", "µs", "ms"]:
        if ns < 999.5:
            return f"{ns:.3g} {unit}"
        ns /= 1000
    return f"{ns:.3g} s" if ns < 999.5 else f"{ns:,.0f} s"
