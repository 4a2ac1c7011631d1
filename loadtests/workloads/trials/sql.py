"""These trials compare SQL with the equal query, and a join with MongoDB's and SQLite's."""

import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import orjson

from loadtests.clients.statements import PairMaker
from loadtests.clients.wrk import Request, Round
from loadtests.data.datasets import CUSTOMERS, ORDERS, Dataset
from loadtests.harness.processes import on_core
from loadtests.harness.sides import Lodestore, Side
from loadtests.workloads.rounds import Result, take_turns
from loadtests.workloads.stage import Stage
from loadtests.workloads.trials.alone import SKIPPED, lodestore_of, turn_of

_SAMPLES = 10
_JOIN = """SELECT c.country, count(*), sum(o.total) FROM orders o JOIN customers c ON c._id = o.customer
GROUP BY 1 ORDER BY 1"""
_LOOKUP = [
    {"$lookup": {"from": "customers", "localField": "customer", "foreignField": "_id", "as": "c"}},
    {"$unwind": "$c"},
    {"$group": {"_id": "$c.country", "count": {"$sum": 1}, "total": {"$sum": "$total"}}},
    {"$sort": {"_id": 1}},
]
_Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class AgainstQuery:
    dataset: Dataset
    pair: PairMaker
    connections: int = 1

    def run(self, stage: Stage) -> Result:
        if (side := lodestore_of(stage)) is None:
            return Result(notes=[SKIPPED])
        draw = stage.load(self.dataset, stage.sides)
        with side.awake():
            for pair in draw.sample(self.pair, _SAMPLES):
                table, answer = (_sent(side, it) for it in pair)
                rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
                if not rows or rows != answer.get("documents", [answer]):
                    return Result(failures=[f"SQL gave {table}, and the query {answer}"])
        turns = [
            turn_of(stage, side, draw, lambda it: self.pair(it).sql, self.connections, "sql"),
            turn_of(stage, side, draw, lambda it: self.pair(it).query, self.connections, "query"),
        ]
        return replace(take_turns(turns, stage.method.rounds), pair=("sql", "query"))


@dataclass(frozen=True)
class JoinByCountry:
    """Each round is one join. SQLite has both tables in memory, as rows with the same fields."""

    dataset: Dataset = ORDERS

    def run(self, stage: Stage) -> Result:
        sizes = {it: stage.load(it, stage.sides).size for it in (ORDERS, CUSTOMERS)}
        answers: dict[str, _Rows] = {}

        def turn(name: str, join: Callable[[], tuple[_Rows, float]], _: float) -> dict[str, Round]:
            answers[name], seconds = join()
            return {name: Round(sent=1, answers=1, errors=0, seconds=seconds)}

        with closing(sqlite3.connect(":memory:")) as database:
            for dataset, size in sizes.items():
                _copy(database, dataset, size, stage)
            joins = {side.name: partial(_served, side) for side in stage.sides}
            joins["sqlite"] = partial(_in_sqlite, database, stage.sides[0].core)
            result = take_turns([partial(turn, *it) for it in joins.items()], stage.method.rounds)
        result.notes.extend(f"{name}: {1 / result.rate(name):.2f} s" for name in joins)
        result.failures.extend(
            f"{name} and SQLite gave different rows"
            for name, rows in answers.items()
            if not _agree(rows, answers["sqlite"])
        )
        return result


def _sent(side: Side, request: Request) -> Any:
    return (
        side.http.request(request.method, request.path, content=request.body)
        .raise_for_status()
        .json()
    )


def _served(side: Side) -> tuple[_Rows, float]:
    with side.awake():
        started = time.perf_counter()
        if isinstance(side, Lodestore):
            rows = (
                side.http.post("/v1/sql", json={"query": _JOIN}).raise_for_status().json()["rows"]
            )
        else:
            found = side.call("POST", "orders/aggregate", {"pipeline": _LOOKUP})["documents"]
            rows = [it.values() for it in found]
        return list(map(tuple, rows)), time.perf_counter() - started


def _in_sqlite(database: sqlite3.Connection, core: int | None) -> tuple[_Rows, float]:
    with on_core(core):
        started = time.perf_counter()
        return database.execute(_JOIN).fetchall(), time.perf_counter() - started


def _copy(database: sqlite3.Connection, dataset: Dataset, size: int, stage: Stage) -> None:
    names = list(
        {name: None for number in range(size // 100 + 20) for name in dataset.record(number)}
    )

    def row(line: bytes) -> list[Any]:
        values = map(orjson.loads(line).get, names)
        return [orjson.dumps(it).decode() if isinstance(it, dict | list) else it for it in values]

    columns = ", ".join(["_id PRIMARY KEY", *names[1:]])
    database.execute(f"CREATE TABLE {dataset.collection} ({columns})")
    with dataset.ndjson(size, stage.cache).open("rb") as file:
        marks = ", ".join("?" * len(names))
        database.executemany(f"INSERT INTO {dataset.collection} VALUES ({marks})", map(row, file))


def _agree(rows: _Rows, others: _Rows) -> bool:
    return len(rows) == len(others) > 0 and all(
        one[:2] == other[:2] and math.isclose(one[2], other[2])
        for one, other in zip(rows, others, strict=True)
    )
