"""This trial measures how fast each side's own import command loads one NDJSON file."""

from dataclasses import dataclass, replace
from functools import partial

from loadtests.clients.wrk import Round
from loadtests.data.datasets import Dataset
from loadtests.harness.sides import Side
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage

COLLECTION = "imported"
WARM_UP_SHARE = 1 / 100


@dataclass(frozen=True)
class Import:
    dataset: Dataset

    def run(self, stage: Stage) -> Result:
        turns = [partial(self._turn, stage, side) for side in stage.sides]
        return take_turns(turns, stage.method.rounds, WARM_UP_SHARE)

    def _turn(self, stage: Stage, side: Side, share: float) -> dict[str, Round]:
        size = self.dataset.size(stage.method.scale * share)
        file = self.dataset.ndjson(size, stage.cache)
        with side.awake():
            seconds = side.time_import(replace(self.dataset, collection=COLLECTION), file)
            stored = side.call("POST", f"{COLLECTION}/count", {"filter": {}})["count"]
            side.call("DELETE", COLLECTION)
        timed = Round(sent=size, answers=stored, errors=abs(size - stored), seconds=seconds)
        return {side.name: timed}
