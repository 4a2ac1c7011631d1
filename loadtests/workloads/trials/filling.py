"""This trial measures whether inserts keep their rate as a collection outgrows a memory cap.

It runs on Lodestore only, and inside `Capped`.
"""

import math
from dataclasses import dataclass

from loadtests.clients.client import Client
from loadtests.clients.traffic import Maker
from loadtests.clients.wrk import Round
from loadtests.data.datasets import Dataset
from loadtests.workloads.rounds import Result
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.alone import SKIPPED, lodestore_of


@dataclass(frozen=True)
class Filling:
    dataset: Dataset
    request: Maker
    step: int
    """Each step times this many requests. The steps go on until the data is `multiple` caps large."""
    multiple: float

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        method, draw = stage.method, stage.load(self.dataset, [side])
        client = Client(side, draw.stream(self.request), method.load_core)
        goal = self.multiple * stage.cgroups[side.name].limit * method.scale
        length = math.ceil(self.step * method.scale)
        steps: list[Round] = []
        while len(steps) < 2 * method.rounds or side.disk_bytes() < goal:
            # The side is paused while requests are made, so it has no spare time for its merges.
            client.prepare_exactly(length)
            with side.awake(settle=False):
                steps.append(client.send_exactly(length))
            if steps[-1].errors:
                return Result(failures=[f"step {len(steps)}: {steps[-1].errors} errors"])
        late, early = f"{side.name} late", f"{side.name} early"
        rounds = {late: steps[-method.rounds :], early: steps[: method.rounds]}
        note = (
            f"{draw.added:,} records in {side.disk_bytes() / 1e6:,.0f} MB;"
            f" slowest step {min(step.rate for step in steps):,.1f}/s;"
            f" slowest write {max(step.slowest_ms for step in steps):,.0f} ms"
        )
        return Result(rounds, notes=[note], pair=(late, early))
