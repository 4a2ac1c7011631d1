"""This module sends one stream of requests to one side through wrk, a round at a time."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

from loadtests.clients import wrk
from loadtests.clients.wrk import Request, Round
from loadtests.harness.sides import Side

FIRST_BYTES_A_SECOND = 1_000_000
HEADROOM = 2
UNHURRIED_SECONDS = 300


class Client:
    """A client prepares requests for each round according to the best rate its side has reached.

    Requests that one round leaves unsent start the next, so each is sent once, and in order.
    """

    def __init__(
        self,
        side: Side,
        requests: Iterator[Request],
        core: int,
        connections: int = 1,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._side = side
        self._requests = requests
        self._core = core
        self._connections = connections
        self._headers = {**side.headers, **(headers or {})}
        self._unsent: list[Request] = []
        self._best_rate = 0.0

    @property
    def ran_dry(self) -> bool:
        """Return whether the last round used up all the prepared requests."""
        return not self._unsent

    def prepare(self, seconds: float) -> None:
        self.prepare_exactly(1)
        first = self._unsent[0]
        rate = self._best_rate or FIRST_BYTES_A_SECOND / (len(first.path) + len(first.body))
        self.prepare_exactly(self._connections + math.ceil(HEADROOM * rate * seconds))

    def send_prepared(self, seconds: float, start: float = 0) -> Round:
        timed = wrk.replay(
            self._unsent,
            self._side.url,
            headers=self._headers,
            connections=self._connections,
            seconds=seconds,
            core=self._core,
            start=start,
        )
        del self._unsent[: timed.sent]
        self._best_rate = max(self._best_rate, timed.rate)
        return timed

    def send_for(self, seconds: float) -> Round:
        self.prepare(seconds)
        return self.send_prepared(seconds)

    def send_exactly(self, length: int) -> Round:
        self.prepare_exactly(length)
        return self.send_prepared(UNHURRIED_SECONDS)

    def prepare_exactly(self, length: int) -> None:
        self._unsent += islice(self._requests, max(0, length - len(self._unsent)))
