"""This module times calls through pymongo, as wrk times requests over HTTP."""

import statistics
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import Barrier

from pymongo import MongoClient
from pymongo.collection import Collection
from pymongo.errors import PyMongoError

from loadtests import HarnessError
from loadtests.clients.calls import Call, MissError
from loadtests.clients.wrk import Round
from loadtests.harness.processes import on_core
from loadtests.harness.sides import Side
from loadtests.peer.store import Document


@dataclass(frozen=True)
class Outcome:
    answer: object
    """The answer is what the call returned, or the exception that it raised."""
    started: float
    ended: float
    worked: float = 0
    """This is the processor time that the client's thread spent on the call, in seconds."""

    @property
    def failed(self) -> bool:
        return isinstance(self.answer, Exception)


def drive(
    side: Side, name: str, calls: Sequence[Call], core: int, clients: int = 1
) -> list[Outcome]:
    """Make each call once on a collection, and return the outcomes in the order of the calls.

    Each client is a thread on `core`, with a connection that is open before the first call.
    """
    waiting = deque(enumerate(calls))
    outcomes: dict[int, Outcome] = {}
    gathered = Barrier(clients)

    def work(collection: Collection[Document]) -> None:
        gathered.wait()
        while True:
            try:
                place, call = waiting.popleft()
            except IndexError:
                return
            outcomes[place] = _attempt(call, collection)

    with on_core(core), ExitStack() as stack, ThreadPoolExecutor(clients) as threads:
        collections = [stack.enter_context(_connected(side, name)) for _ in range(clients)]
        list(threads.map(work, collections))
    return [outcomes[place] for place in range(len(calls))]


def as_round(outcomes: Sequence[Outcome]) -> Round:
    milliseconds = sorted(1000 * (each.ended - each.started) for each in outcomes)
    return Round(
        sent=len(outcomes),
        answers=len(outcomes),
        errors=sum(each.failed for each in outcomes),
        seconds=max(each.ended for each in outcomes) - min(each.started for each in outcomes),
        median_ms=statistics.median(milliseconds),
        p99_ms=milliseconds[len(milliseconds) * 99 // 100],
        p999_ms=milliseconds[len(milliseconds) * 999 // 1000],
        slowest_ms=milliseconds[-1],
        load_seconds=sum(each.worked for each in outcomes),
    )


def _attempt(call: Call, collection: Collection[Document]) -> Outcome:
    worked, started = time.thread_time(), time.perf_counter()
    try:
        answer = call(collection)
    except (PyMongoError, MissError) as error:
        answer = error
    return Outcome(answer, started, time.perf_counter(), time.thread_time() - worked)


@contextmanager
def _connected(side: Side, name: str) -> Iterator[Collection[Document]]:
    # A client is closed after each turn, or its monitor would take the paused side for a dead one.
    with MongoClient[Document](side.wire_url, journal=True) as client:
        try:
            client.admin.command("ping")
        except PyMongoError as error:
            raise HarnessError(f"pymongo could not connect to {side.name}: {error}") from None
        yield client[side.database][name]
