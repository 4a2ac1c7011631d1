"""The ways in which a workload can be tried. Each is a declaration that knows how to run itself."""

from typing import Protocol

from loadtests.data.datasets import Dataset
from loadtests.workloads.rounds import Result
from loadtests.workloads.stage import Stage


class Trial(Protocol):
    @property
    def dataset(self) -> Dataset:
        """Neighbouring trials of the same data set share their servers."""

    def run(self, stage: Stage) -> Result: ...
