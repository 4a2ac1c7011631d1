"""How long the current piece of work may run.

Every loop whose length depends on the data calls `check`, which raises once the deadline has
passed. The server's subclass of `Budget` also uses that call to let other requests run.
"""

import math
from contextvars import ContextVar
from functools import cached_property
from time import monotonic
from typing import Self

from schemas.errors import Code, Problem
from storage.profile import Profile


class Budget:
    """A deadline for the work inside a `with` block."""

    def __init__(self, seconds: float, code: Code = Code.TIMEOUT, work: str = "query") -> None:
        self._work = work
        self.restart(seconds, code, monotonic())

    def restart(self, seconds: float, code: Code, now: float) -> None:
        self._seconds = seconds
        self._code = code
        self.deadline = now + seconds

    @cached_property
    def profile(self) -> Profile:
        return Profile()

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def check(self) -> None:
        if monotonic() > self.deadline:
            raise self.exceeded()

    def exceeded(self) -> Problem:
        limit = f"{self._seconds * 1000:.0f} ms"
        return Problem(self._code, f"The {self._work} ran past its time limit of {limit}.")


_current: ContextVar[Budget] = ContextVar("budget", default=Budget(math.inf))  # noqa: B039
current = _current.get


def check() -> None:
    current().check()
