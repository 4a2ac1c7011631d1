"""The scrubber is the process that verifies all the data in the background.

It makes a *pass* once in each `scrub_seconds`, and soon after each suspicion. Between passes it repeats
the steps that failed, so that damage stops being known once it is mended.
"""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from app.admin.damage import SCRUBBED_FILE, Damage, Report
from app.metrics import Metrics
from app.settings import Settings
from schemas.errors import Problem
from storage.admin import scrub
from storage.admin.scrub import Fault, Spot
from storage.engine.environment import damage_listeners, passing_damage
from storage.engine.store import Store

_DAMAGED, _UNSAFE = b"damaged", b"unsafe"
_POLL_SECONDS, _REVIEW_SECONDS = 0.2, 1
#: The scrubber works for these shares of its time in a routine pass, and in an urgent one.
_ROUTINE_SHARE, _URGENT_SHARE = 0.05, 0.5
_SLICE_SECONDS = 0.005
_MAX_FAULTS = 100
_MAX_PINNED_BYTES = 4 << 30

_logger = logging.getLogger("lodestore")


async def serve(
    settings: Settings, metrics: Metrics, damage: Damage, ready: Callable[[], None]
) -> None:
    damage_listeners.clear()
    scrubber = _Scrubber(settings, metrics, damage)
    ready()
    scrubber.run()


class _Scrubber:
    def __init__(self, settings: Settings, metrics: Metrics, damage: Damage) -> None:
        self._settings = settings
        self._metrics = metrics
        self._damage = damage
        self._store = Store(settings.data, settings.map_bytes, read_ahead=False)
        self._file = settings.data / SCRUBBED_FILE
        self._report = Report(answered=damage.read().answered)
        with suppress(OSError):
            self._report.finished = self._file.stat().st_mtime
            if state := self._file.read_bytes():
                self._report.is_unsafe = state == _UNSAFE
                damage.suspect()
        damage.write(self._report)
        age = abs(time.time() - self._report.finished)
        self._due = monotonic() + settings.scrub_seconds - age
        self._rested, self._share = monotonic(), _ROUTINE_SHARE

    def run(self) -> None:
        report, calm_until = self._report, 0.0
        while True:
            now, is_suspected = monotonic(), self._damage.suspicion != report.answered
            # No snapshot may be free just now, and then the next turn tries again.
            with suppress(Problem):
                # Requests may keep meeting known damage, which is no reason for pass after pass.
                if now > self._due or (is_suspected and (now > calm_until or not report.faults)):
                    self._pass()
                    calm_until = monotonic() + 10 * (monotonic() - now)
                if report.faults:
                    self._review()
            time.sleep(_POLL_SECONDS)

    def _pass(self) -> None:
        report, started, suspicion = self._report, monotonic(), self._damage.suspicion
        self._rested, found = started, self._verify_pages()
        spots: list[Spot] = []
        with passing_damage() as met, self._store.snapshot() as snapshot:
            spots = [] if found else scrub.first_spots(snapshot)[::-1]
        found = found or [Fault(Spot(scrub.PAGES), problem.detail) for problem in met]
        self._publish(found or [it for it in report.faults if it.spot.table != scrub.PAGES])
        reviewed = monotonic()
        while spots and len(report.faults) < _MAX_FAULTS:
            fault, following = self._step(spots.pop())
            spots += [following] if following else []
            if fault and all(old.spot != fault.spot for old in report.faults):
                self._publish([*report.faults, fault])
            if report.faults and monotonic() > reviewed + _REVIEW_SECONDS:
                self._review()
                reviewed = monotonic()
        if spots:  # The rest is verified once these faults are gone.
            self._damage.suspect()
        seconds = self._settings.scrub_seconds
        if monotonic() - started > seconds / 2:
            self._share = min(2 * self._share, _URGENT_SHARE)
        report.answered, report.finished, self._due = suspicion, time.time(), started + seconds
        self._publish(report.faults)

    def _review(self) -> None:
        """Repeat the steps that failed. Most end their part, so a new pass must verify what follows."""
        self._rested, found = monotonic(), []
        for old in self._report.faults:
            fault = old if old.spot.table == scrub.PAGES else self._step(old.spot)[0]
            found += [fault] if fault else []
            if not (fault or old.records):
                self._damage.suspect()
        if found != self._report.faults:
            self._publish(found)

    def _step(self, spot: Spot) -> tuple[Fault | None, Spot | None]:
        is_calm = self._damage.suspicion == self._report.answered and not self._report.faults
        self._rest(self._share if is_calm else _URGENT_SHARE)
        with self._store.snapshot() as snapshot:
            return scrub.step(snapshot, spot)

    def _verify_pages(self) -> list[Fault]:
        """Verify LMDB's pages. That needs one snapshot, which may pin no more than a query's."""
        deadline, space = monotonic() + self._settings.snapshot_seconds, self._store.space
        most = self._metrics.written_bytes + min(_MAX_PINNED_BYTES, space.room_to_grow() // 2)

        def pause() -> None:
            self._rest(_URGENT_SHARE)
            if monotonic() > deadline or self._metrics.written_bytes > most:
                raise TimeoutError

        try:
            faults = self._store.environment.page_faults(pause)
        except TimeoutError:
            _logger.warning(
                "The scrub skips LMDB's pages, since it kept too much room from writes."
            )
            return [fault for fault in self._report.faults if fault.spot.table == scrub.PAGES]
        self._report.is_unsafe = not all(fault.is_disorder for fault in faults)
        return [Fault(Spot(scrub.PAGES), f"The data file is damaged. {it.detail}") for it in faults]

    def _rest(self, share: float) -> None:
        if (worked := monotonic() - self._rested) > _SLICE_SECONDS:
            time.sleep(min(worked, 1) * (1 / share - 1))
            self._rested = monotonic()

    def _publish(self, faults: list[Fault]) -> None:
        report = self._report
        for detail in {it.detail for it in faults} - {it.detail for it in report.faults}:
            _logger.error("%s", detail)
        if report.faults and not faults:
            _logger.warning("The damage that was known is gone.")
        report.faults = faults
        self._damage.write(report)
        is_known = bool(faults) or self._damage.suspicion != report.answered
        with suppress(OSError):
            self._file.write_bytes(_UNSAFE if report.is_unsafe else _DAMAGED * is_known)
            os.utime(self._file, (report.finished, report.finished))
