"""This trial measures peak throughput for one kind of HTTP request, alone or beside a writer."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import tee

from loadtests.clients.answers import check_answers
from loadtests.clients.client import Client
from loadtests.clients.traffic import Draw, Maker
from loadtests.clients.wrk import GATHER_SECONDS, Round
from loadtests.data.datasets import Dataset
from loadtests.harness.sides import Side
from loadtests.peer import SOLE_CLIENT
from loadtests.workloads.meter import metered
from loadtests.workloads.rounds import WARM_UP_SHARE, Method, Result, Turn, take_turns
from loadtests.workloads.stage import Stage

FEW_CONNECTIONS = 64  # A small scale cuts the connections down to this many, and no further.


@dataclass(frozen=True)
class Replay:
    dataset: Dataset
    request: Maker
    connections: int = 1
    quota: int | None = None
    """If set, the rounds share this many requests and have no time limit.

    Every side then does the same writes, and so ends with the same data.
    """
    writer: Maker | None = None
    """If set, `writers` more clients send these requests without pause during the rounds."""
    writers: int = 1
    minimal: bool = False
    """If true, writes ask not to have the document sent back."""
    scoped: bool = False
    """If true, the rounds send a stored key that may read only the data set."""
    samples: int = 100
    """The sides' answers to this many requests are compared before the rounds."""
    tolerance: float = 0
    """Doubles in the compared answers may differ by this share."""
    audit: Maker | None = None
    """If set, the sides must give equal answers to these requests after the rounds."""
    probe: Maker | None = None
    """If set, the samples are drawn from this, because answers to `request` may rightly differ."""
    warm_up: float = WARM_UP_SHARE
    """The warm-up lasts this many rounds, which may be a fraction."""
    meter: bool = False
    """If true, the bytes that each side writes to disk are counted."""

    def run(self, stage: Stage) -> Result:
        sides = stage.sides
        draw = stage.load(self.dataset, sides)
        samples = draw.sample(self.probe or self.request, self.samples)
        if failures := check_answers(sides, samples, self._headers(), self.tolerance):
            return Result(failures=failures)

        turns = self._turns(stage, draw)
        take = partial(take_turns, rounds=stage.method.rounds, warm_up=self.warm_up)
        result = metered(sides, turns, take) if self.meter else take(turns)
        if self.audit:
            audits = draw.sample(self.audit, self.samples)
            result.failures.extend(check_answers(sides, audits, self._headers()))
        if self.writer and not result.failures:
            result.notes.extend(_describe_sharing(result, side.name) for side in sides)
        return result

    def _headers(self) -> dict[str, str]:
        headers = {"Prefer": "return=minimal"} if self.minimal else {}
        if self.connections == 1 and not self.writer:
            headers[SOLE_CLIENT] = "true"
        return headers

    def _turns(self, stage: Stage, draw: Draw) -> list[Turn]:
        method = stage.method
        scaled = max(FEW_CONNECTIONS, round(self.connections * method.scale))

        def headers(side: Side) -> dict[str, str]:
            return self._headers() | (side.scoped_headers(draw.collection) if self.scoped else {})

        def clients(make: Maker, connections: int) -> list[Client]:
            # Each side gets its own copy of the requests, and goes through it at its own pace.
            streams = tee(draw.stream(make), len(stage.sides))
            return [
                Client(side, stream, method.load_core, connections, headers(side))
                for side, stream in zip(stage.sides, streams, strict=True)
            ]

        main = clients(self.request, min(self.connections, scaled))
        if self.writer:
            casts = zip(stage.sides, main, clients(self.writer, self.writers), strict=True)
            return [partial(_beside_writer, method, *cast) for cast in casts]
        pairs = zip(stage.sides, main, strict=True)
        return [partial(self._alone, method, draw, *pair) for pair in pairs]

    def _alone(
        self, method: Method, draw: Draw, side: Side, client: Client, share: float
    ) -> dict[str, Round]:
        with side.awake():
            if self.quota is None:
                return {side.name: client.send_for(method.seconds * share)}
            draw.acknowledge()
            length = math.ceil(self.quota * method.scale / method.rounds * share)
            return {side.name: client.send_exactly(length)}


def _beside_writer(
    method: Method, side: Side, readers: Client, writer: Client, share: float
) -> dict[str, Round]:
    seconds = method.seconds * share
    with side.awake(), ThreadPoolExecutor(1) as background:
        alone = readers.send_for(seconds)
        while True:
            readers.prepare(seconds)
            writer.prepare(seconds)
            start = time.monotonic() + GATHER_SECONDS
            writing = background.submit(writer.send_prepared, seconds, start)
            read, written = readers.send_prepared(seconds, start), writing.result()
            # If the writer ran out of requests, the readers had part of the round to themselves.
            # The round is then repeated, with more requests for the writer.
            if not writer.ran_dry or read.errors or written.errors:
                return {
                    side.name: read,
                    f"{side.name} alone": alone,
                    f"{side.name} writer": written,
                }


def _describe_sharing(result: Result, side: str) -> str:
    alone = result.rate(f"{side} alone")
    slowest = max(each.slowest_ms for each in result.rounds[side])
    return (
        f"{side}: readers keep {result.rate(side) / alone:.0%} of {alone:,.0f}/s alone;"
        f" p99.9 {result.p999_ms(side):,.1f} ms; slowest read {slowest:,.0f} ms;"
        f" {result.rate(f'{side} writer'):,.1f} writes/s"
    )
