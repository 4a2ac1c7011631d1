"""This module reports results as a table for people and as JSON for programs."""

import os
import platform
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson
import psutil

from loadtests.harness.sides import Side
from loadtests.reporting.tables import rate_text
from loadtests.workloads.catalogue import Workload
from loadtests.workloads.rounds import Result

Entry = dict[str, Any]

ROW = "{:<22} {:>18} {:>18} {:>8}  {}"
HEADER = ROW.format("workload", "lodestore /s", "mongodb /s", "ratio", "").rstrip()
LIBRARIES = ("uvicorn", "lmdb", "pymongo", "numpy", "locust")


class Record:
    """A record is a run's JSON file. It is saved after every result, so a crash loses none."""

    def __init__(self, folder: Path, method: object) -> None:
        started = datetime.now(UTC)
        self.path = folder / f"{started:%Y%m%dT%H%M%SZ}.json"
        self.results: list[Entry] = []
        self.footprints: dict[str, object] = {}
        self._versions = {"python": platform.python_version()}
        self._versions |= {name: version(name) for name in LIBRARIES}
        self._heading = {"started": started, "method": method, "machine": _machine()}

    def add(self, result: Entry, sides: Iterable[Side]) -> None:
        self.results.append(result)
        self._versions |= {side.name: side.version for side in sides}
        content = {"versions": self._versions, "footprints": self.footprints}
        content = {**self._heading, **content, "results": self.results}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2))
        partial.replace(self.path)


def entry(workload: Workload, result: Result) -> Entry:
    return {
        "name": workload.name,
        "case": workload.case,
        "pair": result.pair,
        "rates": {series: result.rate(series) for series in result.rounds},
        "spreads": {series: result.spread(series) for series in result.rounds},
        "p999_ms": {series: result.p999_ms(series) for series in result.rounds},
        "written": result.written,
        "ratio": result.ratio,
        "notes": result.notes,
        "failures": result.failures,
        "rounds": result.rounds,
    }


def row(workload: Workload, result: Result) -> str:
    """Return one line of the table, with any notes and failures beneath it."""
    line = ROW.format(
        f"{workload.name} {workload.case}",
        *(_rate(result, series) for series in result.pair),
        "-" if result.ratio is None else f"{result.ratio:.2f}x",
        "FAILED" if result.failures else "",
    )
    costs = [
        f"{side}: p99.9 {result.p999_ms(side):,.1f} ms; wrote {each.bytes / 1e6:,.1f} MB for"
        f" {each.operations:,} operations, {each.checkpointed_bytes / 1e6:,.1f} MB"
        f" with a checkpoint ({each.device_bytes / 1e6:,.1f} MB at the device)"
        for side, each in result.written.items()
    ]
    if result.pair != Result().pair:
        costs.append(" against ".join(result.pair))
    return "\n    ".join([line.rstrip(), *costs, *result.notes, *result.failures])


def _rate(result: Result, side: str) -> str:
    if side not in result.rounds:
        return "-"
    return f"{rate_text(result.rate(side))} ±{result.spread(side):3.0%}"


def _machine() -> Entry:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "platform": f"{platform.system()} {platform.release().partition('-')[0]}",
        "processor": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }
