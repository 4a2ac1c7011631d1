"""These sides start the servers in `loadtests.rivals`, for comparison with Lodestore's reads."""

import sys
from pathlib import Path
from typing import ClassVar

from loadtests.data.datasets import Dataset
from loadtests.harness.sides import START_SECONDS, Side


class Rival(Side):
    """A rival is a side that starts only once it is given its data."""

    answers_rightly: ClassVar[bool] = True

    def _start(self) -> None:
        pass

    def _serve(self, module: str, *arguments: str | Path) -> None:
        command = [sys.executable, "-m", f"loadtests.rivals.{module}", *arguments]
        self._run(module, [*command, f"--port={self.port}"])
        self._wait_until(self._is_ready, START_SECONDS, "start")


class Constant(Rival):
    name = "a constant answer"
    answers_rightly = False

    def _store(self, dataset: Dataset, size: int, cache: Path) -> None:
        self._serve("constant", "serve", f"--data={self.folder / 'data'}")


class Maxminddb(Rival):
    name = "maxminddb"

    def _store(self, dataset: Dataset, size: int, cache: Path) -> None:
        self._serve("readonly", dataset.mmdb(size, cache))
