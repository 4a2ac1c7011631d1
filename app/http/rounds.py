"""Answering in rounds.

A connection does not answer a request as it reads it. It joins the next round, which begins once the
event loop has read every socket that was ready. The point reads of a round share one snapshot, and
its answers are sent together at its end. Each system call empties the processor's caches, so
keeping the calls apart from the Python makes both faster.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from app.http import routes
from app.http.gateway import Gateway
from app.http.request import Request
from native.kernels import Router

MAX_HEAD_BYTES = 64 << 10
#: A larger body is not read until its sender has passed the access check.
_MAX_DIRECT_BODY_BYTES = 64 << 10


class Rounds:
    """What the connections of one worker share."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        direct = [(m, r.path, r) for r in routes.ROUTES if r.direct for m in r.methods]
        make_request = partial(Request, gateway.service)
        self.router = Router(direct, make_request, MAX_HEAD_BYTES, _MAX_DIRECT_BODY_BYTES)
        self._loop = asyncio.get_running_loop()
        self._turns: list[Callable[[], None]] = []
        self._flushes: list[Callable[[], None]] = []
        self._due = False

    def take_turn(self, serve: Callable[[], None]) -> None:
        """Call `serve` in the next round."""
        self._turns.append(serve)
        if not self._due:
            self._schedule()

    def flush_soon(self, flush: Callable[[], None]) -> None:
        """Call `flush` at the end of the current round, or else of the next."""
        self._flushes.append(flush)
        if not self._due:
            self._schedule()

    def _schedule(self) -> None:
        self._due = True
        self._loop.call_soon(self._run)

    def _run(self) -> None:
        turns, self._turns = self._turns, []
        self.gateway.service.begin_round()
        try:
            for serve in turns:
                serve()
        finally:
            self.gateway.service.end_round()
            flushes, self._flushes, self._due = self._flushes, [], False
            if self._turns:
                self._schedule()
        for flush in flushes:
            flush()
