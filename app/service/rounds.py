"""A worker answers requests in batches, which are called *rounds*.

A connection does not answer a request as soon as it has read it. It joins the next round, which
begins once the event loop has read every socket that was ready. The point reads of a round share
one snapshot, and the round's answers are sent together at its end. Each system call disturbs the
processor's caches, so grouping the calls apart from the Python code makes both faster. A request
that wakes an idle worker is unlikely to arrive with others, so its round begins at once.

The writes whose outcomes have come from the writer resume in a round too, and are answered at its end.
"""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

#: The worker counts as idle if a request is read more than this long after the last round ended.
_IDLE_SECONDS = 25e-6

_logger = logging.getLogger("lodestore")


class Rounds:
    """Runs the rounds of one worker, for the connections of both front ends."""

    def __init__(self, begin: Callable[[], None], end: Callable[[], None]) -> None:
        self._begin = begin
        #: These are called at the end of each round. A front end adds one that sends its answers.
        self.endings = [end]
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
        """Make sure that a round runs soon, so that waiting answers are sent."""
        if not self._due:
            self._due = True
            self._loop.call_soon(self._run)

    def _run(self) -> None:
        turns, self._turns = self._turns, []
        try:
            self._begin()
            for serve in turns:
                try:
                    serve()
                except Exception:  # A later turn may be the only one that can answer some writes.
                    _logger.exception("A turn of a round failed.")
        finally:
            self._due = False
            if self._turns:
                self.schedule()
            for end in self.endings:
                end()
            self._idle_from = monotonic() + _IDLE_SECONDS
