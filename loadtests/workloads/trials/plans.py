"""This trial checks that the planner picks the index that suits each query's values.

Nothing is timed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from loadtests.clients.traffic import Draw, Query
from loadtests.data.datasets import Dataset
from loadtests.workloads.rounds import Result
from loadtests.workloads.stage import Stage

LAPS = 20


@dataclass(frozen=True)
class Plans:
    dataset: Dataset
    queries: Mapping[str, Callable[[Draw], Query]]
    """These queries alternate. Each is keyed by the name of the index that it should use."""

    def run(self, stage: Stage) -> Result:
        draw = stage.load(self.dataset, stage.sides)
        cases = [(index, make(draw)) for _ in range(LAPS) for index, make in self.queries.items()]
        result = Result()
        for side in stage.sides:
            right = 0
            with side.awake():
                for index, query in cases:
                    # Running the query lets a plan cache learn it, and so mislead the next one.
                    side.call("POST", f"{draw.collection}/find", query)
                    right += (
                        side.call("POST", f"{draw.collection}/explain", query)["index"] == index
                    )
            tally = f"{side.name}: the selective index in {right} of {len(cases)} plans"
            (result.notes if right == len(cases) else result.failures).append(tally)
        return result
