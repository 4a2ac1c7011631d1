"""This package holds the trials, each of which is one way to measure a workload.

A trial is a frozen dataclass of settings with a `run` method. It may import the rest of `workloads`
except `catalogue`, and whatever `workloads` may import.
"""

from typing import Protocol

from loadtests.data.datasets import Dataset
from loadtests.workloads.rounds import Result
from loadtests.workloads.stage import Stage


class Trial(Protocol):
    @property
    def dataset(self) -> Dataset:
        """Return the trial's data set. Adjacent trials with the same one share their servers."""

    def run(self, stage: Stage) -> Result: ...
