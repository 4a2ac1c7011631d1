"""How much time and memory the current piece of work may take.

Every loop whose length depends on the data calls `check`, and every kernel with such a loop calls it
through a meter. It raises once the work is over its budget. The server's subclass of `Budget` also uses
that call to let other requests run.

Memory is measured, not estimated: the work is charged with what the process grew by while it ran.
"""

import heapq
import math
import mmap
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import chain, islice
from time import monotonic
from typing import Any, Self, TypeVar

from schemas.errors import Code, Problem
from storage.profile import Profile

T = TypeVar("T")

_MEASURE_SECONDS = 0.005
_PACE_ITEMS = 500
_SORT_ITEMS = 10_000


class Budget:
    """Limits on the work inside a `with` block."""

    #: The bytes that the work has been charged with.
    memory = 0
    #: What the process took when it was last measured. Brief work is never measured.
    _resident = 0

    def __init__(
        self,
        seconds: float,
        code: Code = Code.TIMEOUT,
        work: str = "query",
        memory_bytes: float = math.inf,
    ) -> None:
        self._work = work
        self._memory_bytes = memory_bytes
        self.restart(seconds, code, monotonic())

    def restart(self, seconds: float, code: Code, now: float) -> None:
        self._seconds = seconds
        self._code = code
        self.deadline = now + seconds
        self._due = now + (_MEASURE_SECONDS if seconds > _MEASURE_SECONDS else seconds)
        self.memory = self._resident = 0

    @cached_property
    def profile(self) -> Profile:
        return Profile()

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def check(self) -> None:
        if monotonic() > self._due:
            self._review()

    def pause(self) -> None:
        """Let other work run, if that is due and possible. No limit is enforced."""

    def exceeded(self) -> Problem:
        limit = f"{self._seconds * 1000:.0f} ms"
        return Problem(self._code, f"The {self._work} ran past its time limit of {limit}.")

    def _review(self) -> None:
        self._measure()
        self._enforce(_MEASURE_SECONDS)

    def _measure(self) -> None:
        before, self._resident = self._resident, resident_bytes()
        if before:
            self.memory = max(self.memory + self._resident - before, 0)

    def _enforce(self, seconds: float) -> None:
        """Raise if a limit has been passed, and otherwise set the time of the next review."""
        if (now := monotonic()) > self.deadline:
            raise self.exceeded()
        if self.memory > self._memory_bytes:
            detail = f"The {self._work} needs more than its {self._memory_bytes} bytes of memory."
            raise Problem(Code.LIMIT_EXCEEDED, detail)
        self._due = min(now + seconds, self.deadline)


_current: ContextVar[Budget] = ContextVar("budget", default=Budget(math.inf))  # noqa: B039
current = _current.get


def check() -> None:
    current().check()


def discard(items: list[Any]) -> None:
    """Empty a list in steps, since freeing millions of values at once would hold up other work."""
    step = 1 + len(items) // 256
    while items:
        del items[-step:]
        current().pause()


def paced(items: Collection[T]) -> Iterable[T]:
    """Return items for a loop whose steps are too short to call `check` in each."""
    return items if len(items) <= _PACE_ITEMS else _checked(items)


def paced_sort(items: Collection[T], key: Callable[[T], Any] | None = None) -> Iterable[T]:
    """Sort as `sorted` does, but in steps."""
    runs: list[list[Any]] = [sorted(part, key=key) for part in _parts(items, _SORT_ITEMS)]
    return runs[0] if len(runs) == 1 else _checked(heapq.merge(*runs, key=key))


def resident_bytes() -> int:
    """Return the memory that this process has for itself. Only Linux tells it; elsewhere it is 0."""
    try:
        _, resident, shared, *_ = os.pread(_statm(os.getpid()), 100, 0).split()
    except OSError:
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


@cache
def _statm(process: int) -> int:
    """Open the counters once in each process, since a long query reads them in every time slice."""
    return os.open("/proc/self/statm", os.O_RDONLY)


def _checked(items: Iterable[T]) -> Iterator[T]:
    return chain.from_iterable(_parts(items, _PACE_ITEMS))


def _parts(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while part := list(islice(rest, size)):
        check()
        yield part
