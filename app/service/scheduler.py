"""The scheduler lets long reads share a worker's event loop with short requests.

The engine is plain synchronous code. The scheduler runs it in a greenlet, and when its time slice
is up, `budget.check` switches back to the event loop. A thread would be slower: each LMDB call
releases the GIL, so a point read would have to wait several times for a scan to give the GIL back.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from schemas.errors import Code, Problem
from storage.budget import Budget
from storage.profile import Profile

T = TypeVar("T")

_SLICE_SECONDS = 0.001
#: Long reads are limited in number because each holds a snapshot and its working memory.
_MAX_LONG_READS = 256


class _Sliced(Budget):
    """A budget that pauses its work after each time slice, by switching back to the event loop."""

    def __init__(self, seconds: float, next_turn: Callable[[], Awaitable[None]]) -> None:
        super().__init__(seconds)
        self.profile = Profile()
        self._next_turn = next_turn
        self._driver = getcurrent()
        self._slice_end = min(monotonic() + _SLICE_SECONDS, self.deadline)

    def check(self) -> None:
        if monotonic() > self._slice_end:
            self.profile.timed("waiting", self._driver.switch, self._next_turn)
            super().check()
            self._slice_end = min(monotonic() + _SLICE_SECONDS, self.deadline)


class Scheduler:
    """Runs synchronous work in time slices, between the event loop's other tasks."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._long_reads = 0
        #: A greenlet is reused, because mapping a new one's stack costs as much as a short query.
        self._idle: list[greenlet] = []

    async def run(self, work: Callable[[], T], seconds: float) -> T:
        budget = _Sliced(seconds, self._next_turn)
        results: list[T] = []

        def job() -> None:
            with budget:
                results.append(work())

        runner = self._idle.pop() if self._idle else _new_runner()
        if step := runner.switch(job):
            await self._finish(runner, step)
        self._idle = [runner]
        return results[0]

    async def _finish(self, runner: greenlet, step: Any) -> None:
        if self._long_reads >= _MAX_LONG_READS:
            detail = "Too many long queries are running; try again."
            step = runner.throw(Problem(Code.OVERLOADED, detail))
        self._long_reads += 1
        try:
            while step:
                try:
                    value = await step()
                except (
                    BaseException
                ) as error:  # Pass on cancellation too, so the work closes its snapshot.
                    step = runner.throw(error)
                else:
                    step = runner.switch(value)
        finally:
            self._long_reads -= 1

    async def _next_turn(self) -> None:
        """Wait for a time slice. Only one paused read runs in each pass of the event loop."""
        async with self._turn:
            await asyncio.sleep(0)


def _new_runner() -> greenlet:
    """Return a greenlet that runs each job it is given, and then switches back with None.

    An error in a job ends the greenlet.
    """
    driver = getcurrent()

    def serve() -> None:
        while True:
            driver.switch(None)()

    runner = greenlet(serve)
    runner.gr_context = contextvars.Context()
    runner.switch()
    return runner
