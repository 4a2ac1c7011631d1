"""Run a mixed load for an hour, and fail unless memory, disk, open files and latency level off."""

import argparse
import math
import multiprocessing
import signal
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from random import Random
from statistics import median, quantiles
from typing import NamedTuple

import httpx
import psutil
from pymongo import MongoClient
from pymongo.errors import PyMongoError

from loadtests import HarnessError
from loadtests.clients.chores import CHORES, EXPIRY_SECONDS, Server
from loadtests.command import finish, parser_for, scratch
from loadtests.data.datasets import GEO, ORDERS
from loadtests.harness.processes import prepare_to_supervise
from loadtests.harness.sides import Lodestore
from loadtests.reporting.tables import keep, table

_WINDOWS = 12
#: A measure has levelled off if its median in the last third of the run is within this factor of that in
#: the middle third.
_LEVEL = {
    "Memory, MB": 1.05,
    "Disk, MB": 1.1,
    "Open files": 1.1,
    "p99.9, ms": 1.5,
    "Slowest, ms": 2,
}


class Plan(NamedTuple):
    url: str
    headers: dict[str, str]
    wire_url: str
    size: int
    start: float
    seconds: float

    def window(self) -> int:
        return max(int((time.monotonic() - self.start) / self.seconds * _WINDOWS), 0)


def _repeat(name: str, plan: Plan) -> list[list[float]]:
    """Return the seconds that each step took, by window."""
    chore, taken = CHORES[name], [list[float]() for _ in range(_WINDOWS)]
    with (
        httpx.Client(base_url=plan.url, headers=plan.headers, timeout=600, trust_env=False) as http,
        MongoClient[dict[str, object]](plan.wire_url) as driver,
    ):
        steps = chore.steps(Server(http, driver, plan.size), Random(name))
        while (window := plan.window()) < _WINDOWS:
            started = time.monotonic()
            try:
                next(steps)
            except (HarnessError, httpx.HTTPError, PyMongoError) as error:
                raise HarnessError(f"A step of {name} failed: {error}") from None
            taken[window].append(time.monotonic() - started)
            time.sleep(min(chore.rest_seconds, plan.seconds / _WINDOWS))
    return taken


def _sample(side: Lodestore) -> tuple[float, float, float]:
    processes = [it for program in side.programs for it in program.family()]
    data = side.folder / "data"
    files = [data / "data.mdb", *data.glob("journal/*")]
    disk = sum(512 * it.stat().st_blocks for it in files)
    return side.anonymous_bytes() / 1e6, disk / 1e6, sum(it.num_fds() for it in processes)


def _endure(side: Lodestore, plan: Plan) -> tuple[list[list[float]], Counter[str]]:
    """Return each window's measures, and how many steps of each kind were taken."""
    samples = [list[tuple[float, float, float]]() for _ in range(_WINDOWS)]
    with ProcessPoolExecutor(len(CHORES), multiprocessing.get_context("spawn")) as pool:
        running = {name: pool.submit(_repeat, name, plan) for name in CHORES}
        try:
            while (window := plan.window()) < _WINDOWS:
                # A backup's process, or a segment of the journal, may go while it is measured.
                with suppress(psutil.NoSuchProcess, OSError):
                    samples[window].append(_sample(side))
                pause = min(1, plan.seconds / 100)
                for ended in wait(running.values(), pause, "FIRST_EXCEPTION").done:
                    ended.result()
        except BaseException:
            side.programs[0].send(signal.SIGKILL)  # This ends the clients.
            raise
        taken = {name: it.result() for name, it in running.items()}
    rows = []
    for window, sampled in enumerate(samples):
        brief = [
            it for name in CHORES if not CHORES[name].rest_seconds for it in taken[name][window]
        ]
        slow = quantiles(brief, n=1000)[-1] * 1000 if len(brief) > 1 else math.nan
        held = map(median, zip(*sampled or [(math.nan, math.nan, math.nan)], strict=True))
        rows.append([*held, slow, max(brief, default=math.nan) * 1000])
    return rows, Counter({name: sum(map(len, it)) for name, it in taken.items()})


def growing(rows: list[list[float]]) -> list[str]:
    """Return the measures that have not levelled off."""
    third = len(rows) // 3
    return [
        name
        for (name, factor), column in zip(_LEVEL.items(), zip(*rows, strict=True), strict=True)
        if not median(column[-third:]) <= factor * median(column[third:-third])
    ]


def run(options: argparse.Namespace) -> bool:
    minutes, size, work = options.minutes, options.records, options.work
    prepare_to_supervise()
    with scratch(work) as folder, Lodestore(folder) as side:
        for dataset in (GEO, ORDERS):
            side.load(dataset, size, work / "data")
        side.call("POST", "orders/indexes", {"keys": {"customer": 1}})
        side.call(
            "POST", "events/indexes", {"keys": {"at": 1}, "expire_after_seconds": EXPIRY_SECONDS}
        )
        plan = Plan(side.url, side.headers, side.wire_url, size, time.monotonic(), 60 * minutes)
        rows, steps = _endure(side, plan)
    cells = (
        [f"{minutes * number / _WINDOWS:.3g}", *(f"{it:,.0f}" for it in row)]
        for number, row in enumerate(rows, 1)
    )
    counts = ", ".join(f"{name} {count:,}" for name, count in steps.items())
    names = growing(rows)
    verdict = f"These did not level off: {'; '.join(names)}." if names else "All five level off."
    measures = table(["Up to minute", *_LEVEL], cells, words=0)
    keep(work, "soak", f"{measures}\n\n{verdict}\nSteps: {counts}.")
    return not names


if __name__ == "__main__":
    parser = parser_for("soak", __doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--records", type=int, default=200_000, help="in each of two collections")
    finish(run, parser.parse_args(), "A measure did not level off.")
