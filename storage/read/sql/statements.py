"""Preparing a statement, and running a query.

A prepared statement is kept for the next request with the same text, unless its plan depends on the
data, as the order of a join does.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

import orjson
from bson.datetime_ms import DatetimeMS
from msgspec import Struct

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import Document, check_depth, now_ms
from storage.budget import check
from storage.engine.catalog import Catalog
from storage.engine.store import Snapshot
from storage.query.expressions.accumulators import size_of
from storage.query.sql.plan import NOW, Output, Statement, nodes_in
from storage.read.pipeline import context_for
from storage.read.sql.explanation import explained
from storage.read.sql.stages import Execution
from storage.read.sql.statistics import Statistics
from storage.spill import Room, Spool, spooled

T = TypeVar("T")

_MAX_KEPT, _MAX_KEPT_CHARACTERS = 256, 4096
_MAX_COLUMNS = 10_000
_SMALL_BYTES, _HELD_BYTES = 64 << 10, 8 << 20


class Query(Struct):
    text: str
    database: str
    parameters: list[Any] | dict[str, Any]


class Answer(Struct):
    #: The columns' names, and each row, are JSON arrays. The rows of a small answer are a list.
    columns: bytes
    rows: list[bytes] | Spool[bytes]


class Prepared:
    def __init__(self, snapshot: Snapshot, room: Room, query: Query) -> None:
        # Importing sqlglot takes time and memory, which a server that gets no SQL is spared.
        from storage.query.sql.translation.statements import parameters_of, translate

        self._names, self._reads_clock = parameters_of(query.text), True
        self.execution = Execution(context_for(snapshot, query.database, room))
        self.start(snapshot, room, query)
        statistics = Statistics(self.execution)
        self.statement: Statement = translate(query.text, query.database, statistics)
        self.is_reusable = not statistics.has_varied and len(query.text) <= _MAX_KEPT_CHARACTERS
        self._reads_clock = NOW in nodes_in(self.statement.plan)
        self._rows = self.execution.rows(self.statement.plan, {})
        names = [it.name for it in self.statement.outputs]
        self._columns = None if None in names else orjson.dumps(names)

    def start(self, snapshot: Snapshot, room: Room, query: Query) -> None:
        execution, given = self.execution, query.parameters
        values: dict[Any, Any] = dict(enumerate(given)) if type(given) is list else given  # type: ignore[assignment]
        if values.keys() != self._names:
            raise _mismatch(self._names, set(values))
        execution.context.snapshot, execution.context.room = snapshot, room
        execution.parameters.update(values)
        if self._reads_clock:
            execution.parameters[NOW.name] = DatetimeMS(now_ms())

    def explanation(self) -> Answer:
        return self._answer(b'["plan"]', ([it] for it in explained(self.execution, self.statement)))

    def answer(self, max_rows: int | None) -> Answer:
        rows = islice(self._rows(), max_rows) if max_rows else self._rows()
        if self._columns:
            return self._answer(self._columns, rows)
        columns, spread = _spread(self.execution.context.room, self.statement.outputs, rows)
        return self._answer(orjson.dumps(columns), spread)

    def _answer(self, columns: bytes, rows: Iterable[list[Any]]) -> Answer:
        encoded, first, size = map(_encoded, rows), [], 0
        for row in encoded:
            first.append(row)
            if (size := size + len(row)) > _SMALL_BYTES:
                return Answer(columns, spooled(self.execution.context.room, chain(first, encoded)))
        return Answer(columns, first)


_kept: dict[tuple[str, str, Catalog], Prepared] = {}


def with_prepared(snapshot: Snapshot, room: Room, query: Query, use: Callable[[Prepared], T]) -> T:
    key = query.text, query.database, snapshot.catalog
    try:
        if found := _kept.pop(key, None):  # While it is in use, no other request can find it.
            found.start(snapshot, room, query)
        else:
            found = Prepared(snapshot, room, query)
        result = use(found)
    except RecursionError:
        raise Problem(
            Code.BAD_SQL, "The statement, or a value in it, is nested too deeply."
        ) from None
    finally:
        if found:
            found.execution.memos.clear()
            found.execution.parameters.clear()
    if found.is_reusable:
        _kept[key] = found
        if len(_kept) > _MAX_KEPT:
            del _kept[next(iter(_kept))]
    return result


def _encoded(row: list[Any]) -> bytes:
    try:
        return extjson.dumps(row)
    except TypeError:
        check_depth({"": row})
        raise


def _spread(
    room: Room, outputs: list[Output], rows: Iterator[list[Any]]
) -> tuple[list[str], Iterable[list[Any]]]:
    """Give each star a column for every field that its documents have, which takes all the rows."""
    first = list(islice(rows, 2))
    if len(first) == len(outputs) == 1 and not outputs[0].without and (whole := first[0][0]):
        return [*whole], [[*whole.values()]]
    fields: dict[int, Document] = {at: {} for at, it in enumerate(outputs) if it.name is None}
    held = Spool[list[Any]](room, _HELD_BYTES)
    for row in chain(first, rows):
        check()
        held.add(row, size_of(row))
        for at, names in fields.items():
            names.update(dict.fromkeys(row[at] or ()))
            if len(names) > _MAX_COLUMNS:
                detail = f"A * may stand for at most {_MAX_COLUMNS} columns."
                raise Problem(Code.LIMIT_EXCEEDED, detail)
    layout = [
        (at, name)
        for at, it in enumerate(outputs)
        for name in ([None] if it.name is not None else fields[at] or ["_id"])
        if name not in it.without
    ]
    columns = [outputs[at].name or "" if name is None else name for at, name in layout]
    return columns, (
        [row[at] if name is None else (row[at] or {}).get(name) for at, name in layout]
        for row in held
    )


def _mismatch(wanted: set[str | int], given: set[str | int]) -> Problem:
    def listed(names: set[str | int]) -> str:
        marks = sum(type(it) is int for it in names)
        named = sorted(f":{it}" for it in names if type(it) is str)
        return extjson.show(", ".join([f"{marks} ?"] * bool(marks) + named)) if names else "none"

    detail = (
        f"The statement has the parameters {listed(wanted)}, and the request gives {listed(given)}."
    )
    return Problem(Code.BAD_SQL, detail, path="parameters")
