"""These trials look up three collections at once: a team's corrections, cities and AS numbers."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from loadtests import HarnessError, tools
from loadtests.clients import traffic
from loadtests.clients.traffic import Draw
from loadtests.clients.wrk import Request, Round
from loadtests.data import geo
from loadtests.data.datasets import ANNOUNCED, CORRECTED, GEO, Dataset
from loadtests.harness.processes import pinned
from loadtests.harness.sides import LODESTORE, Side
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.alone import SKIPPED, lodestore_of, turn_of
from loadtests.workloads.trials.ceilings import ANSWERS, CONNECTIONS

LAYERS = (CORRECTED, GEO, ANNOUNCED)
NAMES = ",".join(layer.collection for layer in LAYERS)
LINES = 1_000_000


@dataclass(frozen=True)
class MergedLookup:
    """Compares a merged lookup with a lookup of the cities alone."""

    dataset: Dataset = GEO

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        draw = _load(stage, side)
        with side.awake():
            for address in draw.sample(_address, ANSWERS):
                said = side.http.get(_merged_path(address)).json().get("document")
                if said != (expected := _merged_by_hand(side, address)):
                    return Result(failures=[f"{address} gave {said}, and not {expected}"])
        makers = {
            "merged": lambda draw: Request("GET", _merged_path(_address(draw)), b""),
            "single": traffic.geo_lookup,
        }
        turns = [
            turn_of(stage, side, draw, make, CONNECTIONS, name) for name, make in makers.items()
        ]
        return replace(take_turns(turns, stage.method.rounds), pair=("merged", "single"))


@dataclass(frozen=True)
class Enrich:
    """Compares `lodestore enrich` with a Python loop over the same collections as `.mmdb` files."""

    dataset: Dataset = GEO

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        draw, log = _load(stage, side), side.folder / "traffic.ndjson"
        count = max(round(LINES * stage.method.scale), ANSWERS)
        with log.open("wb") as file:
            file.writelines(orjson.dumps(_visit(draw)) + b"\n" for _ in range(count))
        files = [_exported(side, layer) for layer in LAYERS]
        commands: dict[str, list[str | Path]] = {
            side.name: [LODESTORE, "enrich", log, "--collections", NAMES, "--url", side.url],
            "maxminddb": [sys.executable, "-m", "loadtests.rivals.enrich", log, *files],
        }
        turns = [partial(_timed, stage, side, *each, count) for each in commands.items()]
        result = replace(take_turns(turns, stage.method.rounds), pair=(side.name, "maxminddb"))
        ours, theirs = ((side.folder / f"{name}.ndjson").open("rb") for name in commands)
        with ours, theirs:
            if any(orjson.loads(a) != orjson.loads(b) for a, b in zip(ours, theirs, strict=True)):
                result.failures.append("The two enriched files differ")
        return result


def _load(stage: Stage, side: Side) -> Draw:
    draw = stage.load(GEO, stage.sides)
    for layer in (CORRECTED, ANNOUNCED):
        stage.load(layer, [side])
    return draw


def _address(draw: Draw) -> str:
    return geo.address(draw.stored())


def _visit(draw: Draw) -> dict[str, Any]:
    path = f"/articles/{draw.stored()}"
    return {"time": "2026-06-15T16:08:10Z", "ip": _address(draw), "path": path, "status": 200}


def _merged_path(address: str) -> str:
    return f"/v1/lookup/{address}?collections={NAMES}&merge=true"


def _merged_by_hand(side: Side, address: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in reversed(LAYERS):
        [record] = side.call("POST", f"{layer.collection}/lookup", {"ips": [address]})["documents"]
        merged |= record or {}
    return {name: value for name, value in merged.items() if name not in ("_id", "cidr", "net")}


def _exported(side: Side, layer: Dataset) -> Path:
    with side.awake():
        response = side.http.get(f"/v1/collections/{layer.collection}/export?format=mmdb")
    (file := side.folder / f"{layer.collection}.mmdb").write_bytes(
        response.raise_for_status().content
    )
    return file


def _timed(
    stage: Stage, side: Side, name: str, command: Sequence[str | Path], lines: int, _share: float
) -> dict[str, Round]:
    environment = {**os.environ, "LODESTORE_KEY": side.key}
    with side.awake(), (side.folder / f"{name}.ndjson").open("wb") as output:
        started = time.monotonic()
        done = subprocess.run(
            pinned(command, stage.method.load_core),
            stdout=output,
            stderr=subprocess.PIPE,
            env=environment,
            cwd=tools.CHECKOUT,
        )
        seconds = time.monotonic() - started
    if done.returncode:
        raise HarnessError(f"{name} failed:\n{done.stderr.decode()[-2000:]}")
    return {name: Round(sent=lines, answers=lines, errors=0, seconds=seconds)}
