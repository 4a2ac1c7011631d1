"""This module times contenders in turn, under the same conditions, and sums up their rounds.

A *series* is the timings of one contender over all the rounds, such as a side's reads.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loadtests.clients.wrk import Round
from loadtests.harness.sides import Lodestore, Peer

WARM_UP_SHARE = 1 / 4
SATURATED = 0.9

Turn = Callable[[float], dict[str, Round]]
"""A turn does a given share of one round's work, and returns its timings by series name."""


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: float
    scale: float
    load_core: int
    spare_core: int | None = None
    """The spare core is one that neither the load generator nor the sides use."""


@dataclass(frozen=True)
class Written:
    """This records what a side wrote to disk in the rounds of a case, warm-up included."""

    operations: int
    bytes: int
    checkpointed_bytes: int
    device_bytes: int
    """This is the device's own count, checkpoint included. It is 0 if the device keeps none."""


@dataclass(frozen=True)
class Result:
    rounds: dict[str, list[Round]] = field(default_factory=dict)
    """The measured rounds are keyed by series. A side's main series has that side's name."""
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pair: tuple[str, str] = (Lodestore.name, Peer.name)
    """The ratio is the rate of the first of these series over that of the second."""
    written: dict[str, Written] = field(default_factory=dict)

    def rate(self, series: str) -> float:
        return statistics.median(each.rate for each in self.rounds[series])

    def spread(self, series: str) -> float:
        """Return half the range of a series' rates, as a share of their median."""
        rates = [each.rate for each in self.rounds[series]]
        return (max(rates) - min(rates)) / 2 / (self.rate(series) or 1)

    def p999_ms(self, series: str) -> float:
        return statistics.median(each.p999_ms for each in self.rounds[series])

    def load_share(self, series: str) -> float:
        """Return the share of its core that the load generator used."""
        return statistics.median(r.load_seconds / (r.seconds or 1) for r in self.rounds[series])

    @property
    def ratio(self) -> float | None:
        """Return the first series' rate over the second's, if both ran and nothing failed."""
        if self.failures or not self.rounds.keys() >= set(self.pair):
            return None
        return self.rate(self.pair[0]) / self.rate(self.pair[1])


def take_turns(turns: Sequence[Turn], rounds: int, warm_up: float = WARM_UP_SHARE) -> Result:
    """Warm each contender up, then time them, with the order reversed in every other round."""
    result = Result()
    for number in range(1 + rounds):
        for turn in reversed(turns) if number % 2 else turns:
            for series, timed in turn(1 if number else warm_up).items():
                if timed.errors or not timed.answers:
                    result.failures.append(
                        f"{series}: {timed.errors} errors, {timed.answers} answers"
                    )
                if number:
                    result.rounds.setdefault(series, []).append(timed)
    result.notes.extend(
        f"{series}: limited by the load generator, which took {share:.0%} of its core"
        for series in result.rounds
        if (share := result.load_share(series)) >= SATURATED
    )
    return result
