"""Benchmark results, as a table for people and as JSON for programs."""

import os
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import orjson
import psutil

from loadtests.measure import Method, Result

ROW = "{:<20} {:>18} {:>18} {:>8} {:>6} {:>6}  {}"
SIDE_COLUMNS = ("lodestore", "mongodb")
HEADER = ROW.format(
    "workload", *(f"{side} req/s" for side in SIDE_COLUMNS), "ratio", "now", "goal", ""
).rstrip()


def row(result: Result) -> str:
    """One line of the table, with any failures beneath it."""
    workload = result.workload
    line = ROW.format(
        f"{workload.name} {workload.case}",
        *(_rate(result, side) for side in SIDE_COLUMNS),
        "-" if result.ratio is None else f"{result.ratio:.2f}x",
        f"{workload.now:g}x",
        f"{workload.goal:g}x",
        verdict(result),
    )
    return "\n    ".join([line.rstrip(), *result.failures])


def verdict(result: Result) -> str:
    if result.failures:
        return "FAILED"
    if result.ratio is None:
        return ""
    if result.ratio < result.workload.now:
        return f"misses now by {1 - result.ratio / result.workload.now:.0%}"
    return "meets goal" if result.ratio >= result.workload.goal else "meets now"


def save(
    results: Sequence[Result], method: Method, versions: Mapping[str, str], folder: Path
) -> Path:
    finished = datetime.now(UTC)
    content = {
        "finished": finished,
        "method": method,
        "versions": {**versions, "python": platform.python_version()},
        "machine": {
            "platform": platform.platform(),
            "cores": os.cpu_count(),
            "memory_bytes": psutil.virtual_memory().total,
        },
        "results": [
            {
                "name": result.workload.name,
                "case": result.workload.case,
                "connections": result.connections,
                "rates": {side: result.rate(side) for side in result.rounds},
                "ratio": result.ratio,
                "now": result.workload.now,
                "goal": result.workload.goal,
                "failures": result.failures,
                "rounds": result.rounds,
            }
            for result in results
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{finished:%Y%m%dT%H%M%SZ}.json"
    path.write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2))
    return path


def _rate(result: Result, side: str) -> str:
    if side not in result.rounds:
        return "-"
    rate = result.rate(side)
    return f"{rate:,.{0 if rate >= 100 else 1}f} ±{result.spread(side):3.0%}"
