"""Where a query's time went, for the slow-query log."""

from collections.abc import Callable
from time import monotonic
from typing import Literal, ParamSpec, TypeVar

from schemas.values import Document

P = ParamSpec("P")
T = TypeVar("T")

Phase = Literal["planning", "checksumming", "encoding", "waiting"]

_MAX_PLANS = 4


class Profile:
    """The plans that one request used, and the time that it spent in each phase."""

    def __init__(self) -> None:
        #: One function for each of the first few plans, which describes what that plan did.
        self.plans: list[Callable[[], Document]] = []
        self._started = monotonic()
        self._seconds = {"planning": 0.0, "checksumming": 0.0, "encoding": 0.0, "waiting": 0.0}
        self._accounted = 0.0

    def note_plan(self, describe: Callable[[], Document]) -> None:
        if len(self.plans) < _MAX_PLANS:
            self.plans.append(describe)

    def timed(self, phase: Phase, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `work` and add its time to a phase, excluding the time of phases nested in it."""
        started, before = monotonic(), self._accounted
        try:
            return work(*args, **kwargs)
        finally:
            self.charge(phase, monotonic() - started - (self._accounted - before))

    def charge(self, phase: Phase, seconds: float) -> None:
        self._seconds[phase] += seconds
        self._accounted += seconds

    def elapsed(self) -> float:
        return monotonic() - self._started

    def report(self) -> Document:
        """Return the plans and each phase's time. Time in no other phase counts as scanning."""
        total = self.elapsed()
        seconds = {"total": total, "scanning": total - self._accounted, **self._seconds}
        times = {f"{phase}_ms": round(spent * 1000, 3) for phase, spent in seconds.items()}
        return {"plans": [describe() for describe in self.plans], **times}
