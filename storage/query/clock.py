"""The clock and the random numbers that queries and updates use.

An interactive transaction runs its statements again at each step. It pins both with `fixed`, so
that every run gives the same results.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_fixed: ContextVar[tuple[int, random.Random] | None] = ContextVar("moment", default=None)


def now() -> int:
    """Return the milliseconds since 1970."""
    moment = _fixed.get()
    return moment[0] if moment else time.time_ns() // 1_000_000


def draw() -> float:
    moment = _fixed.get()
    return moment[1].random() if moment else random.random()


@contextmanager
def fixed(milliseconds: int) -> Iterator[None]:
    token = _fixed.set((milliseconds, random.Random(milliseconds)))
    try:
        yield
    finally:
        _fixed.reset(token)
