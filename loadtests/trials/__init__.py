"""The ways in which a workload can be tried. Each is a declaration that knows how to run itself."""

from typing import Protocol

from loadtests.rounds import Result
from loadtests.stage import Stage


class Trial(Protocol):
    def run(self, stage: Stage) -> Result: ...
