"""This module bounds what a worker's long snapshots cost.

LMDB reuses no page that was freed after the oldest open snapshot was taken. So while a snapshot is open,
every commit takes fresh room: the snapshot *pins* what the commit replaced.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from app.metrics import Gauge, Metrics
from schemas.errors import Code, Problem
from storage.engine.store import Store

_WATCH_SECONDS = 0.02
_MAX_PINNED_BYTES = 4 << 30


@dataclass
class _Pin:
    end: Callable[[Problem], None]
    since: float
    #: The bytes that commits had written, less those in use, when the pin was first reviewed.
    replaced: float | None = None


class Pins:
    """Ends the holder of a snapshot that is too old, or that pins half of the room that is left."""

    def __init__(self, store: Store, metrics: Metrics, max_seconds: float) -> None:
        self._store = store
        self._metrics = metrics
        self._max_seconds = max_seconds
        self._pins: dict[object, _Pin] = {}
        self._is_watching = False

    def hold(self, holder: object, end: Callable[[Problem], None]) -> None:
        self._pins[holder] = _Pin(end, monotonic())
        if not self._is_watching:
            self._is_watching = True
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)

    def release(self, holder: object) -> None:
        self._pins.pop(holder, None)

    def _watch(self) -> None:
        age = pinned = 0.0
        if self._pins:
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)
            with suppress(Problem):  # No snapshot may be free just now.
                age, pinned = self._review()
        else:
            self._is_watching = False
        self._metrics.set(Gauge.SNAPSHOT_AGE_SECONDS, age)
        self._metrics.set(Gauge.PINNED_BYTES, pinned)

    def _review(self) -> tuple[float, float]:
        """End the pins that are over a limit. Return the greatest age, and the most that is pinned."""
        with self._store.snapshot() as snapshot:
            used, free = self._store.space.measure(snapshot.txn)
        replaced, now = self._metrics.written_bytes - used, monotonic()
        # A delete may use the reserve, so a full disk does not end every read at once.
        allowed = min(_MAX_PINNED_BYTES, max(free // 2, self._store.space.reserve // 4))
        oldest = most = 0.0
        for pin in list(self._pins.values()):
            if pin.replaced is None:
                pin.replaced = replaced
            age, pinned = now - pin.since, replaced - pin.replaced
            oldest, most = max(oldest, age), max(most, pinned)
            if age > self._max_seconds:
                detail = f"A query may run for {self._max_seconds:g} seconds (snapshot_seconds)."
                pin.end(Problem(Code.TIMEOUT, detail))
            elif pinned > allowed:
                detail = (
                    "The query was ended, since it kept too much room from the writes meanwhile."
                )
                pin.end(Problem(Code.TIMEOUT, detail))
        return oldest, most
