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
    def __init__(self) -> None:
        #: For the first few selections, a function that describes what each did.
        self.plans: list[Callable[[], Document]] = []
        self._started = monotonic()
        self._seconds = {"planning": 0.0, "checksumming": 0.0, "encoding": 0.0, "waiting": 0.0}
        self._accounted = 0.0

    def note_plan(self, describe: Callable[[], Document]) -> None:
        if len(self.plans) < _MAX_PLANS:
            self.plans.append(describe)

    def timed(self, phase: Phase, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Charge a call to a phase, less what the phases inside it take."""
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
        """Scanning is whatever no other phase took."""
        total = self.elapsed()
        seconds = {"total": total, "scanning": total - self._accounted, **self._seconds}
        times = {f"{phase}_ms": round(spent * 1000, 3) for phase, spent in seconds.items()}
        return {"plans": [describe() for describe in self.plans], **times}
