"""A worker answers requests in batches, which are called *rounds*.

A connection does not answer a request as soon as it has read it. It joins the next round, which
begins once the event loop has read every socket that was ready. The point reads of a round share
one snapshot, and the round's answers are sent together at its end. Each system call disturbs the
processor's caches, so grouping the calls apart from the Python code makes both faster. A request
that wakes an idle worker is unlikely to arrive with others, so its round begins at once.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from app.http import routes
from app.http.gateway import Gateway
from app.http.request import Request
from native.kernels import Outboxes, Router

MAX_HEAD_BYTES = 64 << 10
#: A body larger than this is not read until its sender has passed the access check.
_MAX_DIRECT_BODY_BYTES = 64 << 10
#: The worker counts as idle if a request is read more than this long after the last round ended.
_IDLE_SECONDS = 25e-6


class Rounds:
    """Runs the rounds of one worker, and holds what the worker's connections share."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        direct = [(m, r.path, r) for r in routes.ROUTES if r.direct for m in r.methods]
        make_request = partial(Request, gateway.service)
        self.router = Router(direct, make_request, MAX_HEAD_BYTES, _MAX_DIRECT_BODY_BYTES)
        self.outboxes = Outboxes(STATUS_LINE)
        self._loop = asyncio.get_running_loop()
        self._turns: list[Callable[[], None]] = []
        self._due = False
        self._idle_from = 0.0

    def take_turn(self, serve: Callable[[], None], may_begin: bool) -> None:
        """Call `serve` in the next round. With `may_begin`, an idle worker starts it now."""
        self._turns.append(serve)
        if self._due:
            return
        if may_begin and monotonic() > self._idle_from:
            self._due = True
            self._run()
        else:
            self.schedule()

    def schedule(self) -> None:
        """Make sure that a round runs soon, so that the answers in the outboxes are sent."""
        if not self._due:
            self._due = True
            self._loop.call_soon(self._run)

    def _run(self) -> None:
        turns, self._turns = self._turns, []
        try:
            self.gateway.service.begin_round()
            for serve in turns:
                serve()
        finally:
            self._due = False
            if self._turns:
                self.schedule()
            self.gateway.service.end_round()
            self.outboxes.flush()
            self._idle_from = monotonic() + _IDLE_SECONDS
