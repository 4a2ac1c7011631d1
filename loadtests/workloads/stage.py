"""A stage holds what the workloads of one data set share: the sides, the method and the data."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from loadtests.clients.traffic import Draw
from loadtests.data.datasets import Dataset
from loadtests.harness.cgroups import Cgroup
from loadtests.harness.sides import Footprint, Side
from loadtests.workloads.rounds import Method


@dataclass(frozen=True)
class Stage:
    sides: Sequence[Side]
    """Each side is paused except during its own turn."""
    method: Method
    cache: Path
    cgroups: Mapping[str, Cgroup] = field(default_factory=dict)
    """Each side has a cgroup, in which it runs for the cases that cap its memory."""
    footprints: dict[str, dict[str, Footprint]] = field(default_factory=dict)
    """A footprint is the disk and memory that a side used when it held only the first data set."""
    _draws: dict[str, Draw] = field(default_factory=dict)

    def load(self, dataset: Dataset, sides: Sequence[Side]) -> Draw:
        """Store a data set, the first time that a workload needs it.

        Loading is not timed, so the sides do it at once, and on every core.
        """
        if dataset.collection not in self._draws:
            size = dataset.size(self.method.scale)
            with ThreadPoolExecutor() as threads:
                loads = {side.name: threads.submit(self._load, side, dataset) for side in sides}
            footprints = {name: load.result() for name, load in loads.items()}
            if not self._draws:
                self.footprints[dataset.collection] = footprints
            self._draws[dataset.collection] = Draw(dataset.collection, size)
        return self._draws[dataset.collection]

    def _load(self, side: Side, dataset: Dataset) -> Footprint:
        size, started = dataset.size(self.method.scale), time.monotonic()
        with side.unpinned(), side.awake():
            side.load(dataset, size, self.cache)
        took = f"{time.monotonic() - started:.0f} s"
        print(f"({size:,} {dataset.collection} into {side.name}: {took})\n", end="", flush=True)
        return side.footprint(size)
