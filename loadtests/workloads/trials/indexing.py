"""This trial measures how fast each side builds one index on a loaded collection."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from loadtests.clients.traffic import Draw, Query
from loadtests.clients.wrk import Round
from loadtests.data.datasets import Dataset
from loadtests.harness.sides import Side
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage


@dataclass(frozen=True)
class IndexBuild:
    dataset: Dataset
    keys: dict[str, int]
    filter: Callable[[Draw], Query]
    """After each build, the index must give this filter the same count as a scan gave before."""

    def run(self, stage: Stage) -> Result:
        draw = stage.load(self.dataset, stage.sides)
        query = {"filter": self.filter(draw)}
        turns = [partial(self._turn, draw, query, side) for side in stage.sides]
        return take_turns(turns, stage.method.rounds)

    def _turn(self, draw: Draw, query: Query, side: Side, _share: float) -> dict[str, Round]:
        def post(route: str, body: Query) -> Query:
            return dict(side.call("POST", f"{draw.collection}/{route}", body))

        with side.awake():
            scanned, started = post("count", query), time.monotonic()
            name = post("indexes", {"keys": self.keys})["name"]
            seconds = time.monotonic() - started
            is_right = post("explain", query)["index"] == name and post("count", query) == scanned
            side.call("DELETE", f"{draw.collection}/indexes/{name}")
        timed = Round(sent=draw.size, answers=draw.size, errors=not is_right, seconds=seconds)
        return {side.name: timed}
