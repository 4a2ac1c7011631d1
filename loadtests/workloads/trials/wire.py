"""This trial measures throughput for one kind of driver's call, sent straight to each database."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, tee

from loadtests.clients.answers import QUOTED_CHARACTERS
from loadtests.clients.calls import Call, Caller
from loadtests.clients.driver import Outcome, as_round, drive
from loadtests.clients.messages import replay
from loadtests.clients.traffic import Draw
from loadtests.clients.wrk import Round
from loadtests.data.datasets import Dataset
from loadtests.harness.sides import Side
from loadtests.workloads.meter import metered
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage


@dataclass(frozen=True)
class Wire:
    dataset: Dataset
    call: Caller
    quota: int
    """The rounds share this many calls. Both sides get the same ones."""
    clients: int = 1
    samples: int = 100
    """The sides' answers to this many calls are compared before the rounds.

    With a single client, the answers during the rounds are compared too.
    """
    audit: Caller | None = None
    """If set, the sides must give equal answers to these calls after the rounds."""
    probe: Caller | None = None
    """If set, the samples are drawn from this, because answers to `call` may rightly differ."""
    meter: bool = False
    """If true, the bytes that each side writes to disk are counted."""
    replayed: bool = False
    """If true, the rounds send prepared messages, because pymongo would fill the load's core."""

    def run(self, stage: Stage) -> Result:
        draw = stage.load(self.dataset, stage.sides)
        if failures := self._check(stage, draw, self.probe or self.call):
            return Result(failures=failures)

        outcomes: dict[str, list[Outcome]] = {side.name: [] for side in stage.sides}
        streams = tee(draw.stream(self.call), len(stage.sides))
        turns = [
            partial(self._turn, stage, draw, side, stream, outcomes[side.name])
            for side, stream in zip(stage.sides, streams, strict=True)
        ]
        take = partial(take_turns, rounds=stage.method.rounds)
        result = metered(stage.sides, turns, take) if self.meter else take(turns)
        if self.clients == 1:  # With several clients, the answers depend on which comes first.
            result.failures.extend(check_outcomes(outcomes))
        if self.audit:
            result.failures.extend(self._check(stage, draw, self.audit))
        return result

    def _turn(
        self,
        stage: Stage,
        draw: Draw,
        side: Side,
        stream: Iterator[Call],
        kept: list[Outcome],
        share: float,
    ) -> dict[str, Round]:
        draw.acknowledge()
        length = math.ceil(self.quota * stage.method.scale / stage.method.rounds * share)
        calls, send = list(islice(stream, length)), replay if self.replayed else drive
        with side.awake():
            outcomes = send(side, draw.collection, calls, stage.method.load_core, self.clients)
        kept += outcomes
        return {side.name: as_round(outcomes)}

    def _check(self, stage: Stage, draw: Draw, make: Caller) -> list[str]:
        calls = draw.sample(make, self.samples)
        outcomes = {}
        for side in stage.sides:
            with side.awake():
                outcomes[side.name] = drive(side, draw.collection, calls, stage.method.load_core)
        return check_outcomes(outcomes)


def check_outcomes(outcomes: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """Describe the first call that failed on a side or that the sides answered differently."""
    for number, row in enumerate(zip(*outcomes.values(), strict=True), start=1):
        if any(each.failed or each.answer != row[0].answer for each in row):
            said = (
                f"{name} said {repr(each.answer)[:QUOTED_CHARACTERS]}"
                for name, each in zip(outcomes, row, strict=True)
            )
            return [f"call {number}: {'; '.join(said)}"]
    return []
