"""What all the workloads of a run share: the sides, the method and the data loaded so far."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loadtests.datasets import Dataset
from loadtests.rounds import Method
from loadtests.sides import Side
from loadtests.traffic import Draw


@dataclass(frozen=True)
class Stage:
    sides: Sequence[Side]
    """Each is paused except during its own turn."""
    method: Method
    cache: Path
    _draws: dict[str, Draw] = field(default_factory=dict)

    def load(self, dataset: Dataset, sides: Sequence[Side]) -> Draw:
        """Store a data set, the first time that a workload needs it."""
        if dataset.collection not in self._draws:
            size = dataset.size(self.method.scale)
            for side in sides:
                started = time.monotonic()
                with side.awake():
                    side.load(dataset, size, self.cache)
                took = f"{time.monotonic() - started:.0f} s"
                print(f"({size:,} {dataset.collection} into {side.name}: {took})", flush=True)
            self._draws[dataset.collection] = Draw(dataset.collection, size)
        return self._draws[dataset.collection]
