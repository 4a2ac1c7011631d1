"""This trial measures how much longer a page of a query takes on a larger collection.

It runs on Lodestore only.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

from loadtests import HarnessError
from loadtests.clients.client import Client
from loadtests.clients.traffic import Draw, Query
from loadtests.clients.wrk import Request
from loadtests.data.datasets import Dataset
from loadtests.harness.sides import Side
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.alone import SKIPPED, lodestore_of, turn_with


@dataclass(frozen=True)
class Growth:
    small: Dataset
    large: Dataset
    query: Callable[[Draw], Query]
    page: int
    """This is the number of the page to time. A smaller scale reduces it in proportion."""

    @property
    def dataset(self) -> Dataset:
        return self.large

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        method = stage.method
        small, large = (stage.load(dataset, [side]) for dataset in (self.small, self.large))
        baseline = f"{side.name} small"

        turns = []
        for series, draw in ((baseline, small), (side.name, large)):
            requests = self._requests(side, draw, round(self.page * min(1, method.scale)))
            turns.append(turn_with(stage, side, Client(side, requests, method.load_core), series))
        result = take_turns(turns, method.rounds)
        if not result.failures:
            result.notes.append(
                f"{result.rate(baseline) / result.rate(side.name):.2f} times as long on"
                f" {large.size:,} records as on {small.size:,} ({result.rate(baseline):,.0f}/s)"
            )
        return result

    def _requests(self, side: Side, draw: Draw, page: int) -> Iterator[Request]:
        if page <= 1:
            return draw.stream(lambda draw: draw.request("POST", "find", self.query(draw)))
        query = self.query(draw)
        with side.awake():
            for _ in range(page - 1):
                query["cursor"] = side.call("POST", f"{draw.collection}/find", query)["next"]
                if query["cursor"] is None:
                    raise HarnessError(f"A query on {draw.collection} ended before page {page}.")
        return repeat(draw.request("POST", "find", query))
