"""Measure what a request costs Lodestore as its data, its clients, its workers and its memory vary.

The cost is the server's processor time, which can be compared even where the load shares its cores.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from loadtests import HarnessError, tools
from loadtests.clients import traffic, wrk
from loadtests.clients.client import Client
from loadtests.clients.traffic import Draw, Maker
from loadtests.data.datasets import GEO
from loadtests.harness import cgroups
from loadtests.harness.processes import prepare_to_supervise
from loadtests.harness.sides import Lodestore, Side, TwoWorkers
from loadtests.reporting.tables import keep, table

_ROUNDS = 5
#: Each kind of request, and whether it comes from all the connections or from one.
_WORK: dict[str, tuple[Maker, bool]] = {
    "GET": (traffic.geo_get, True),
    "Lookup": (traffic.geo_lookup, True),
    "Scan": (traffic.geo_count, False),
    "POST": (traffic.geo_post, True),
}


@dataclass(frozen=True)
class Setting:
    title: str
    scale: int = 1
    connections: int = 100
    has_two_workers: bool = False
    memory_bytes: int | None = None


_SETTINGS = (
    Setting("1M records, 100 connections, one worker"),
    Setting("10,000 connections", connections=10_000),
    Setting("Two workers", has_two_workers=True),
    Setting("10M records", scale=10),
    Setting("10M records in 384 MiB", scale=10, memory_bytes=384 << 20),
)


class Cost(NamedTuple):
    microseconds: float
    rate: float

    def __str__(self) -> str:
        return f"{self.microseconds:,.0f} µs, {self.rate:,.{0 if self.rate >= 100 else 1}f}/s"


def _cost(side: Side, client: Client, seconds: float) -> Cost:
    client.prepare(seconds)
    before = side.cpu_seconds()
    timed = client.send_prepared(seconds)
    if timed.errors:
        raise HarnessError(f"{timed.errors} requests failed.")
    return Cost((side.cpu_seconds() - before) / timed.answers * 1e6, timed.rate)


def measure(setting: Setting, options: argparse.Namespace) -> Iterator[str]:
    """Yield the cells of a setting's row."""
    load_core, *_, core = sorted(os.sched_getaffinity(0))
    size, cache = GEO.size(options.scale * setting.scale), options.work / "data"
    connections = max(round(setting.connections * min(options.scale, 1)), 1)
    GEO.ndjson(size, cache)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=options.work)))
        caps = setting.memory_bytes and stack.enter_context(
            cgroups.capped(setting.memory_bytes, ["costs"])
        )
        side = stack.enter_context(
            TwoWorkers(folder, core, load_core)
            if setting.has_two_workers
            else Lodestore(folder, core)
        )
        before = side.cpu_seconds()
        side.load(GEO, size, cache)
        yield f"{(side.cpu_seconds() - before) / size * 1e6:.1f} µs"
        yield f"{side.disk_bytes() / 1e6:,.0f} MB"
        if caps:
            side.restart_within(caps["costs"])
        draw, most = Draw(GEO.collection, size), 0
        for make, is_crowd in _WORK.values():
            client = Client(side, draw.stream(make), load_core, connections if is_crowd else 1)
            _, *costs = (_cost(side, client, options.seconds) for _ in range(1 + _ROUNDS))
            most = max(most, side.anonymous_bytes())
            yield str(Cost(*map(median, zip(*costs, strict=True))))
        yield f"{most / 1e6:,.0f} MB"


def run(options: argparse.Namespace) -> None:
    prepare_to_supervise()
    wrk.check_installed()
    options.work.mkdir(parents=True, exist_ok=True)
    chosen = (it for it in _SETTINGS if not (it.memory_bytes and options.no_cap))
    rows = [[it.title, *measure(it, options)] for it in chosen]
    heading = ["Setting", "Import, for each record", "Disk", *_WORK, "Memory"]
    keep(options.work, "costs", table(heading, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m loadtests.costs", description=__doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1, help="share of the full data and crowd (default: 1)")
    add("--seconds", type=float, default=2, help="length of a round (default: 2)")
    add("--no-cap", action="store_true", help="leave out the setting that needs a cgroup")
    add(
        "--work",
        type=lambda it: Path(it).resolve(),
        default=tools.CHECKOUT / ".bench",
        help="folder for data",
    )
    try:
        run(parser.parse_args())
    except HarnessError as error:
        sys.exit(str(error))
