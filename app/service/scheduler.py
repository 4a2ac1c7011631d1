"""The scheduler lets long reads share a worker's event loop with short requests.

The engine is plain synchronous code. The scheduler runs it in a greenlet, and when its time slice
is up, `budget.check` switches back to the event loop. A thread would be slower: each LMDB call
releases the GIL, so a point read would have to wait several times for a scan to give the GIL back.
"""

import asyncio
import contextvars
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, Protocol, TypeVar

from greenlet import getcurrent, greenlet

from app.service.pins import Pins
from schemas.errors import Code, Problem
from storage.budget import Budget, current, resident_bytes
from storage.profile import Profile

T = TypeVar("T")

_SLICE_SECONDS = 0.001
#: Work that waits for another node looks this often whether it is still wanted.
_WAIT_SECONDS = 0.25
#: Long reads are limited in number because each holds a snapshot and its working memory.
_MAX_LONG_READS = 256
#: Work that has less memory than this is not refused for what other work has.
_MODEST_BYTES = 16 << 20


class Caller(Protocol):
    """The client for which work is done."""

    @property
    def has_left(self) -> bool: ...


class _Sliced(Budget):
    """A budget that pauses its work after each time slice, by switching back to the event loop."""

    #: Something other than the work's own limits may set this, to end it.
    ending: Problem | None = None

    def __init__(
        self, seconds: float, scheduler: "Scheduler", caller: Caller | None, own_bytes: int | None
    ) -> None:
        super().__init__(seconds, Code.TIMEOUT, "query", own_bytes or scheduler.memory_bytes)
        self.shares_memory = own_bytes is None
        self.profile = Profile()
        self._scheduler = scheduler
        self._caller = caller
        self._driver = getcurrent()
        self._due = min(monotonic() + _SLICE_SECONDS, self.deadline)

    def end(self, problem: Problem) -> None:
        self.ending = problem

    def pause(self) -> None:
        if monotonic() > self._due:
            self.profile.timed("waiting", self._driver.switch, self._scheduler.next_turn)

    def wait(self, future: "asyncio.Future[T]") -> T:
        while not future.done():
            self._measure()
            step = partial(
                asyncio.wait, [future], timeout=min(self.deadline - monotonic(), _WAIT_SECONDS)
            )
            self.profile.timed("waiting", self._driver.switch, step)
            self._go_on()
        return future.result()

    def _review(self) -> None:
        self._measure()
        self.pause()
        self._go_on()

    def _go_on(self) -> None:
        self._resident = resident_bytes()  # What others took meanwhile is not this work's.
        if self._caller and self._caller.has_left:
            raise Problem(Code.TIMEOUT, "The query was cancelled, since its client has left.")
        if self.ending:
            raise self.ending
        self._enforce(_SLICE_SECONDS)
        is_large = self.shares_memory and self.memory > _MODEST_BYTES
        if is_large and self._scheduler.memory() > 2 * self._memory_bytes:
            raise Problem(Code.OVERLOADED, "The running queries take too much memory; try again.")


def wait(future: "asyncio.Future[T]") -> T:
    """Wait for a future, within work that the scheduler runs."""
    budget = current()
    assert isinstance(budget, _Sliced)
    return budget.wait(future)


class Scheduler:
    """Runs synchronous work in time slices, between the event loop's other tasks."""

    def __init__(self, memory_bytes: int, pins: Pins) -> None:
        #: One piece of work may take this much memory, and all of them together twice as much.
        self.memory_bytes = memory_bytes
        self._pins = pins
        self._turn = asyncio.Lock()
        self.long_reads: set[_Sliced] = set()
        #: A greenlet is reused, because mapping a new one's stack costs as much as a short query.
        self._idle: list[greenlet] = []

    async def run(
        self,
        work: Callable[[], T],
        seconds: float,
        caller: Caller | None = None,
        has_snapshot: bool = False,
        own_bytes: int | None = None,
    ) -> T:
        budget = _Sliced(seconds, self, caller, own_bytes)
        results: list[T] = []

        def job() -> None:
            with budget:
                results.append(work())

        runner = self._idle.pop() if self._idle else _new_runner()
        if step := runner.switch(job):
            if has_snapshot:
                self._pins.hold(budget, budget.end)
            try:
                await self._finish(runner, step, budget)
            finally:
                self._pins.release(budget)
                self.long_reads.discard(budget)
        self._idle = [runner]
        return results[0]

    def memory(self) -> int:
        return sum(budget.memory for budget in self.long_reads if budget.shares_memory)

    async def next_turn(self) -> None:
        """Wait for a time slice. Only one paused read runs in each pass of the event loop."""
        async with self._turn:
            await asyncio.sleep(0)

    async def _finish(self, runner: greenlet, step: Any, budget: _Sliced) -> None:
        if len(self.long_reads) >= _MAX_LONG_READS:
            detail = "Too many long queries are running; try again."
            step = runner.throw(Problem(Code.OVERLOADED, detail))
        self.long_reads.add(budget)
        while step:
            try:
                value = await step()
            # Cancellation is passed on too, so that the work closes its snapshot.
            except BaseException as error:
                step = runner.throw(error)
            else:
                step = runner.switch(value)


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
