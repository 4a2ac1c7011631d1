"""What the translator may ask about a snapshot."""

from typing import Any

from storage.codec.rows import RowCodec
from storage.query.sql.evaluation import Evaluator
from storage.query.sql.plan import (
    Column,
    Expression,
    Parameter,
    Plan,
    Subquery,
    Table,
    Where,
    dotted,
    nodes_in,
)
from storage.read.pipeline import check_view
from storage.read.pipeline.access import Access
from storage.read.selection import select
from storage.read.sql.stages import Execution

#: A view is assumed to have this many rows.
_VIEW_ROWS = 10_000


class Statistics:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._snapshot = execution.context.snapshot
        self._known_fields: dict[tuple[str, str], bool] = {}
        #: Whether an answer has depended on the data or on a parameter, so that the plan cannot be kept.
        self.has_varied = False

    def fields(self, table: str) -> list[str] | None:
        collection = self._snapshot.catalog.live.get(table) or self._snapshot.catalog.named(table)
        if collection.is_view:
            # This refuses a view that reads outside the key's scope.
            check_view(self._snapshot, collection.definition)
            return None
        codec = self._snapshot.named(table).collection.codec
        return ["_id", *codec.layout.schema.fields] if isinstance(codec, RowCodec) else None

    def has_field(self, table: str, name: str) -> bool:
        if (table, name) not in self._known_fields:
            self.has_varied = True
            if dotted(Column(0, (name,)), 0) and not self._snapshot.catalog.is_view(table):
                filter = {name: {"$exists": True}}
                found: Any = select(
                    self._snapshot.named(table), filter, None, frozenset()
                ).unordered(1)
            else:
                rows = self._execution.rows(Plan(0, Table(table)), {}, [Column(0, (name,))])
                found = (it for it in rows() if name in it)
            self._known_fields[table, name] = any(True for _ in found)
        return self._known_fields[table, name]

    def size(self, table: str, source: int, conditions: tuple[Expression, ...]) -> float:
        self.has_varied = True
        if self._snapshot.catalog.is_view(table):
            return _VIEW_ROWS
        cheap = tuple(it for it in conditions if Subquery not in map(type, nodes_in(it)))
        stages = self._execution.stages(
            Plan(source, Table(table), (Where(cheap),) if cheap else ()), {}
        )
        access = Access(self._execution.context_of(table), table, stages)
        return access.selection.estimate(len(access.stages) - 1 + len(conditions) - len(cheap))

    def indexed(self, table: str) -> dict[str, bool]:
        if self._snapshot.catalog.is_view(table):
            return {}
        collection = self._snapshot.named(table).collection
        paths: dict[str, bool] = {}
        for it in collection.definition.live_indexes:
            path, kind = it.keys[0]
            if kind in (1, -1, "hashed", "cidr") and not (
                it.hidden or it.partial_filter or it.collation
            ):
                paths[path] = paths.get(path) or (it.unique and len(it.keys) == 1)
        return paths | dict.fromkeys(filter(None, ("_id", collection.codec.key)), True)

    def value(self, constant: Expression) -> Any:
        self.has_varied |= Parameter in map(type, nodes_in(constant))
        return Evaluator(self._execution, {}, ()).compile(constant)(None)
