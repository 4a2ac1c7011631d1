"""Kill a leader with SIGKILL, and print the longest stall that a steady writer then sees.

The writer is the same pymongo code for each database, inserting one document after another. It is
a client of a node that survives, or of the whole replica set. Each run has a new cluster, with its
default timeouts, and ends by checking that every acknowledged document is there.
"""

import argparse
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from threading import Timer

from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from loadtests import HarnessError
from loadtests.command import finish, parser_for, scratch
from loadtests.harness.processes import Program, prepare_to_supervise
from loadtests.harness.replicated import LodestoreCluster, ReplicaSet
from loadtests.peer.store import Document
from loadtests.reporting.tables import keep, table

PAUSE_SECONDS = 0.01
GIVE_UP_SECONDS = 90


@dataclass(frozen=True)
class Scene:
    url: str
    """The writer connects to this URL."""
    victim: Program


@dataclass(frozen=True)
class Stall:
    seconds: float
    """The stall is the longest time from one acknowledged write to the next."""
    errors: int
    """This counts the writes that the driver reported as failed."""


@contextmanager
def log_leader(folder: Path) -> Iterator[Scene]:
    with LodestoreCluster(folder) as side:
        yield Scene(_follower(side), side.log_leader())


@contextmanager
def leading_node(folder: Path) -> Iterator[Scene]:
    with LodestoreCluster(folder) as side:
        yield Scene(_follower(side), side.cluster.nodes[side.leading_node()])


@contextmanager
def mongodb_primary(folder: Path) -> Iterator[Scene]:
    with ReplicaSet(folder) as side:
        yield Scene(side.wire_url, side.primary())


def _follower(side: LodestoreCluster) -> str:
    return side.wire_urls[min(side.wire_urls.keys() - {side.leading_node()})]


CASES: dict[str, Callable[[Path], AbstractContextManager[Scene]]] = {
    "log-leader": log_leader,
    "leading-node": leading_node,
    "mongodb-primary": mongodb_primary,
}


def measure(collection: Collection[Document], kill: Callable[[], None], seconds: float) -> Stall:
    """Write steadily, call `kill` after `seconds`, and stop `seconds` after writes resume."""
    collection.insert_one({"_id": 0})  # This connects, and creates the collection.
    acknowledged = {0: time.monotonic()}
    killed = resumed = float("inf")
    errors = 0

    def strike() -> None:
        nonlocal killed
        kill()
        killed = time.monotonic()

    timer = Timer(seconds, strike)
    timer.start()
    try:
        for number in count(1):
            started = time.monotonic()
            try:
                collection.insert_one({"_id": number})
            except PyMongoError as error:
                errors += 1
                if started - max(acknowledged.values()) > GIVE_UP_SECONDS:
                    raise HarnessError(f"Writes did not resume: {error}") from None
            else:
                acknowledged[number] = now = time.monotonic()
                if started > killed:
                    resumed = min(resumed, now)
                if now > resumed + seconds:
                    break
            time.sleep(PAUSE_SECONDS)
    finally:
        timer.cancel()

    if lost := acknowledged.keys() - {document["_id"] for document in collection.find()}:
        raise HarnessError(f"Acknowledged writes were lost: {len(lost)} of {len(acknowledged)}.")
    return Stall(max(after - before for before, after in pairwise(acknowledged.values())), errors)


def run_once(case: str, work: Path, seconds: float) -> Stall:
    with (
        scratch(work) as folder,
        CASES[case](folder) as scene,
        MongoClient[Document](scene.url, socketTimeoutMS=1000 * GIVE_UP_SECONDS) as client,
    ):
        collection = client["default"]["failover"]
        return measure(collection, lambda: scene.victim.send(signal.SIGKILL), seconds)


def row(case: str, stalls: list[Stall]) -> list[str]:
    seconds = [stall.seconds for stall in stalls]
    summary = (f"{figure(seconds):.1f}" for figure in (statistics.median, min, max))
    return [f"`{case}`", *summary, str(sum(stall.errors for stall in stalls))]


def parse_options() -> argparse.Namespace:
    parser = parser_for("failover", __doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    add("--runs", type=int, default=5, help="runs of each case (default: 5)")
    add("--seconds", type=float, default=3, help="writing on each side of the stall (default: 3)")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(CASES)}")
    if min(options.runs, options.seconds) <= 0:
        parser.error("--runs and --seconds must be positive")
    return options


def run(options: argparse.Namespace) -> None:
    prepare_to_supervise()
    work: Path = options.work
    rows = [
        row(case, [run_once(case, work, options.seconds) for _ in range(options.runs)])
        for case in options.cases or CASES
    ]
    keep(work, "failover", table(["Killed", "Median stall, s", "Least", "Most", "Errors"], rows))


if __name__ == "__main__":
    finish(run, parse_options())
