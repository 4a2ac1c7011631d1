"""Answering in rounds.

A connection does not answer a request as it reads it. It joins the next round, which begins once the
event loop has read every socket that was ready. The point reads of a round share one snapshot, and
its answers are sent together at its end. Each system call empties the processor's caches, so
keeping the calls apart from the Python makes both faster.
"""

import asyncio
from collections.abc import Callable

from app.http import routes
from app.http.gateway import Gateway
from app.http.routing import direct_routers


class Rounds:
    """What the connections of one worker share."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.routers = direct_routers(routes.ROUTES)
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
        try:
            for serve in turns:
                serve()
        finally:
            self.gateway.release_snapshot()
            flushes, self._flushes, self._due = self._flushes, [], False
            if self._turns:
                self._schedule()
        for flush in flushes:
            flush()
