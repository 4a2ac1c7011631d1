"""Benchmark results, as a table for people and as JSON for programs."""

import os
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import orjson
import psutil

from loadtests.rounds import Method, Result
from loadtests.workloads import Workload

ROW = "{:<22} {:>18} {:>18} {:>8} {:>6} {:>6}  {}"
SIDE_COLUMNS = ("lodestore", "mongodb")
HEADER = ROW.format(
    "workload", *(f"{side} /s" for side in SIDE_COLUMNS), "ratio", "now", "goal", ""
).rstrip()


def row(workload: Workload, result: Result) -> str:
    """One line of the table, with any notes and failures beneath it."""
    line = ROW.format(
        f"{workload.name} {workload.case}",
        *(_rate(result, side) for side in SIDE_COLUMNS),
        "-" if result.ratio is None else f"{result.ratio:.2f}x",
        *("-" if target is None else f"{target:g}x" for target in (workload.now, workload.goal)),
        verdict(workload, result),
    )
    return "\n    ".join([line.rstrip(), *result.notes, *result.failures])


def verdict(workload: Workload, result: Result) -> str:
    if result.failures:
        return "FAILED"
    if result.ratio is None or workload.now is None or workload.goal is None:
        return ""
    if result.ratio < workload.now:
        return f"misses now by {1 - result.ratio / workload.now:.0%}"
    return "meets goal" if result.ratio >= workload.goal else "meets now"


def save(
    results: Sequence[tuple[Workload, Result]],
    method: Method,
    versions: Mapping[str, str],
    folder: Path,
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
                "name": workload.name,
                "case": workload.case,
                "rates": {series: result.rate(series) for series in result.rounds},
                "ratio": result.ratio,
                "now": workload.now,
                "goal": workload.goal,
                "notes": result.notes,
                "failures": result.failures,
                "rounds": result.rounds,
            }
            for workload, result in results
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
