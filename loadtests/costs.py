"""Measure what a request costs Lodestore as its data, its clients, its workers and its memory vary.

The cost is the server's processor time, which can be compared even where the load shares its cores.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from loadtests import HarnessError
from loadtests.clients import traffic, wrk
from loadtests.clients.client import Client
from loadtests.clients.traffic import Draw, Maker
from loadtests.command import finish, parser_for, scratch
from loadtests.data.datasets import GEO
from loadtests.harness import cgroups
from loadtests.harness.cgroups import Cgroup
from loadtests.harness.processes import prepare_to_supervise, serving_and_loading_cores
from loadtests.harness.sides import Lodestore, Side, TwoWorkers
from loadtests.reporting.tables import keep, rate_text, table

_ROUNDS = 5
_CAP_BYTES = 384 << 20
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
    is_capped: bool = False


_SETTINGS = (
    Setting("1M records, 100 connections, one worker"),
    Setting("10,000 connections", connections=10_000),
    Setting("Two workers", has_two_workers=True),
    Setting("10M records", scale=10),
    Setting(f"10M records in {_CAP_BYTES >> 20} MiB", scale=10, is_capped=True),
)


class Cost(NamedTuple):
    microseconds: float
    rate: float
    memory_bytes: float

    def __str__(self) -> str:
        return f"{self.microseconds:,.0f} µs, {rate_text(self.rate)}/s"


def _cost(side: Side, client: Client, seconds: float, connections: int) -> Cost:
    """Watch the server only while the connections are open, and requests are being sent."""
    client.prepare(seconds)
    lead = wrk.GATHER_SECONDS + wrk.CONNECT_SECONDS * (connections > wrk.CROWD)
    start = (
        time.monotonic() + lead + seconds / 2
    )  # A longer round has more requests for wrk to read.
    with ThreadPoolExecutor(1) as background:
        sending = background.submit(client.send_prepared, seconds, start)
        time.sleep(max(start - time.monotonic(), 0))
        before = side.cpu_seconds()
        wait([sending], seconds)
        share = (side.cpu_seconds() - before) / (time.monotonic() - start)
        memory, timed = side.anonymous_bytes(), sending.result()
    if timed.errors or not timed.answers:
        raise HarnessError(f"{timed.errors} requests failed, and {timed.answers} were answered.")
    return Cost(share / timed.rate * 1e6, timed.rate, memory)


def measure(setting: Setting, options: argparse.Namespace, cap: Cgroup | None) -> Iterator[str]:
    """Yield the cells of a setting's row."""
    cores = serving_and_loading_cores()
    load_core, second_core, core = cores[0], cores[-2], cores[-1]
    size, cache = GEO.size(options.scale * setting.scale), options.work / "data"
    connections = max(round(setting.connections * min(options.scale, 1)), 1)
    GEO.ndjson(size, cache)
    kind: Callable[[Path, int], Side] = Lodestore
    if setting.has_two_workers:
        kind = partial(TwoWorkers, second_core=second_core)
    with scratch(options.work) as folder, kind(folder, core) as side:
        before = side.cpu_seconds()
        side.load(GEO, size, cache)
        yield f"{(side.cpu_seconds() - before) / size * 1e6:.1f} µs"
        yield f"{side.disk_bytes() / 1e6:,.0f} MB"
        if cap:
            side.restart_within(cap)
        draw, most = Draw(GEO.collection, size), 0.0
        for make, is_crowd in _WORK.values():
            clients = connections if is_crowd else 1
            client = Client(side, draw.stream(make), load_core, clients)
            _, *costs = (_cost(side, client, options.seconds, clients) for _ in range(1 + _ROUNDS))
            cost = Cost(*map(median, zip(*costs, strict=True)))
            most = max(most, cost.memory_bytes)
            yield str(cost)
        yield f"{most / 1e6:,.0f} MB"


def run(options: argparse.Namespace) -> None:
    prepare_to_supervise()
    wrk.check_installed()
    scale = "" if options.scale == 1 else f", scale {options.scale:g}"
    with ExitStack() as stack:
        caps = {} if options.no_cap else stack.enter_context(cgroups.capped(_CAP_BYTES, ["costs"]))
        rows = [
            [it.title + scale, *measure(it, options, caps["costs"] if it.is_capped else None)]
            for it in _SETTINGS
            if caps or not it.is_capped
        ]
    heading = ["Setting", "Import, for each record", "Disk", *_WORK, "Memory"]
    keep(options.work, "costs", table(heading, rows))


if __name__ == "__main__":
    parser = parser_for("costs", __doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1, help="share of the full data and crowd (default: 1)")
    add("--seconds", type=float, default=2, help="length of a round (default: 2)")
    add("--no-cap", action="store_true", help="leave out the setting that needs a cgroup")
    finish(run, parser.parse_args())
