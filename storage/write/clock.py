"""The time by which documents, outcomes and the history expire.

It is the machine's time, except that a jump is believed only once it has lasted ten minutes. A clock
that is wrong for a moment would otherwise erase what cannot be brought back.
"""

from time import monotonic, time

_DRIFT_SECONDS = 5
_PATIENCE_SECONDS = 600


class SteadyClock:
    def __init__(self) -> None:
        #: The last reading of the machine's clock that was believed, and the monotonic time of it.
        self._believed, self._at = time(), monotonic()
        #: Since when the machine's clock has disagreed with that reading.
        self._doubted: float | None = None

    def now_ms(self) -> int:
        told, now = time(), monotonic()
        if abs(told - (expected := self._believed + now - self._at)) > _DRIFT_SECONDS:
            self._doubted = self._doubted or now
            if now < self._doubted + _PATIENCE_SECONDS:
                return int(expected * 1000)
        self._believed, self._at, self._doubted = told, now, None
        return int(told * 1000)
