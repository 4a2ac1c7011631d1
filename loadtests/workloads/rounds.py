"""Timing contenders in turn, under the same conditions, and summing up their rounds."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loadtests.clients.wrk import Round
from loadtests.harness.sides import Lodestore, Peer

WARM_UP_SHARE = 1 / 4
SATURATED = 0.9

Turn = Callable[[float], dict[str, Round]]
"""Does the given share of a round's work, and names the series that each timing belongs to."""


@dataclass(frozen=True)
class Method:
    rounds: int
    seconds: float
    scale: float
    load_core: int
    spare_core: int | None = None
    """One that neither the load nor the sides use."""


@dataclass(frozen=True)
class Written:
    """What a side sent to its disk in the rounds of a case, warm-up included."""

    operations: int
    bytes: int
    checkpointed_bytes: int
    device_bytes: int
    """By the disk's own count, the checkpoint included; 0 if it keeps none."""


@dataclass(frozen=True)
class Result:
    rounds: dict[str, list[Round]] = field(default_factory=dict)
    """The measured rounds of each series. A side's main series has that side's name."""
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pair: tuple[str, str] = (Lodestore.name, Peer.name)
    """The series whose rates make the ratio."""
    written: dict[str, Written] = field(default_factory=dict)

    def rate(self, series: str) -> float:
        return statistics.median(each.rate for each in self.rounds[series])

    def spread(self, series: str) -> float:
        """Half the range of a series' rounds, as a share of their median."""
        rates = [each.rate for each in self.rounds[series]]
        return (max(rates) - min(rates)) / 2 / (self.rate(series) or 1)

    def p999_ms(self, series: str) -> float:
        return statistics.median(each.p999_ms for each in self.rounds[series])

    def load_share(self, series: str) -> float:
        """How much of its core the load generator took."""
        return statistics.median(r.load_seconds / (r.seconds or 1) for r in self.rounds[series])

    @property
    def ratio(self) -> float | None:
        """The first series' throughput over the second's, if both ran and nothing failed."""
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
