"""These trials compare Lodestore with a rival server, numpy, and Lodestore with two workers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from loadtests.clients.answers import check_answers
from loadtests.clients.traffic import Draw, Maker, Query
from loadtests.clients.wrk import Round
from loadtests.data.datasets import Dataset
from loadtests.harness.processes import on_core
from loadtests.harness.rivals import Rival
from loadtests.harness.sides import Side, TwoWorkers
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.alone import SKIPPED, lodestore_of, turn_of

CONNECTIONS = 64
SAMPLES, ANSWERS = 3, 100
# These are the fields of a geo row that the count reads, at the offsets given in docs/schemas.md.
MEMBERS = {"names": ["radius", "timestamp"], "formats": ["<f8", "<i8"], "offsets": [64, 88]}


@dataclass(frozen=True)
class Against:
    rival: type[Rival]
    dataset: Dataset
    request: Maker

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        draw = stage.load(self.dataset, stage.sides)
        with self.rival(side.folder.with_name(self.rival.__name__), side.core) as rival:
            rival.load(self.dataset, draw.size, stage.cache)
            samples = draw.sample(self.request, ANSWERS) if rival.answers_rightly else []
            if failures := check_answers([side, rival], samples):
                return Result(failures=failures, pair=(side.name, rival.name))
            return _compare(stage, draw, self.request, [side, rival])


@dataclass(frozen=True)
class SecondWorker:
    dataset: Dataset
    request: Maker

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        if stage.method.spare_core is None:
            return Result(notes=["no figure: two workers need a third core for the load"])
        draw = stage.load(self.dataset, stage.sides)
        with TwoWorkers(side.folder.with_name("two"), side.core, stage.method.spare_core) as two:
            two.load(self.dataset, draw.size, stage.cache)
            return _compare(stage, draw, self.request, [two, side])


@dataclass(frozen=True)
class AgainstNumpy:
    dataset: Dataset
    filter: Callable[[Draw], Query]

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        draw = stage.load(self.dataset, stage.sides)
        with side.awake():
            record_bytes = side.call("GET", draw.collection)["record_bytes"]
            rows = _rows(self.dataset.ndjson(draw.size, stage.cache), draw.size, record_bytes)
            for filter_ in draw.sample(self.filter, SAMPLES):
                said = side.call("POST", f"{draw.collection}/count", {"filter": filter_})["count"]
                if said != (expected := _count(rows, filter_)):
                    return Result(failures=[f"{side.name} counted {said}, and numpy {expected}"])

        def in_memory(share: float) -> dict[str, Round]:
            with on_core(side.core):
                scans, started = 0, time.perf_counter()
                while (took := time.perf_counter() - started) < stage.method.seconds * share:
                    _count(rows, self.filter(draw))
                    scans += 1
            return {"numpy": Round(sent=scans, answers=scans, errors=0, seconds=took)}

        served = turn_of(
            stage,
            side,
            draw,
            lambda _: draw.request("POST", "count", {"filter": self.filter(draw)}),
        )
        result = take_turns([served, in_memory], stage.method.rounds)
        return replace(result, pair=(side.name, "numpy"))


def _compare(stage: Stage, draw: Draw, make: Maker, pair: Sequence[Side]) -> Result:
    for side in pair:
        side.pause()
    turns = [turn_of(stage, side, draw, make, CONNECTIONS) for side in pair]
    return replace(take_turns(turns, stage.method.rounds), pair=(pair[0].name, pair[1].name))


def _rows(ndjson: Path, size: int, record_bytes: int) -> NDArray[Any]:
    layout: Any = {**MEMBERS, "itemsize": record_bytes}
    with ndjson.open("rb") as file:
        values = ((each["radius"], each["timestamp"]) for each in map(orjson.loads, file))
        return np.fromiter(values, np.dtype(layout), size)


def _count(rows: NDArray[Any], filter_: Query) -> int:
    wide = rows["radius"] > filter_["radius"]["$gt"]
    return int(np.count_nonzero(wide & (rows["timestamp"] < filter_["timestamp"]["$lt"])))
