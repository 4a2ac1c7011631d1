"""Choosing the order of a query's tables, and where each of its conditions is tested.

Each table is tried as the first. The others follow one at a time, the cheapest next, and the cheapest of
these orders wins. A cost is in rows read. A condition is tested as soon as all its sources are there.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from storage.budget import check
from storage.query.sql.filters import column_test
from storage.query.sql.plan import (
    ONE_ROW,
    Call,
    Concatenation,
    Expression,
    Join,
    Plan,
    Step,
    Table,
    Unnest,
    Values,
    Where,
    as_equality,
    dotted,
    nodes_in,
    sources_in,
)
from storage.query.sql.translation.names import Database

#: These are the costs of probing an index, of fetching or hashing a row, and of a kernel's test.
_PROBE, _HASH, _SCAN = 30, 2, 0.1
#: This share of rows is assumed to meet a condition that nothing can count.
_SHARE = 0.3


class Item(NamedTuple):
    """One item of a `FROM`. An expression is the array of an `UNNEST`."""

    source: int
    origin: Table | Values | Concatenation | Expression
    #: An item of a left join has its own conditions.
    outer: tuple[Expression, ...] | None = None


def conjuncts(condition: Expression) -> list[Expression]:
    if type(condition) is Call and condition.name == "and":
        return [it for term in condition.arguments for it in conjuncts(term)]
    return [condition]


def where(conditions: list[Expression]) -> tuple[Step, ...]:
    return (Where(tuple(conditions)),) if conditions else ()


@dataclass
class _Input:
    """An item, and what is known of it."""

    database: Database
    item: Item
    #: These sources of the query must come before it.
    needs: set[int]
    #: These conditions read this item alone.
    own: list[Expression] = field(default_factory=list)

    @property
    def is_unnest(self) -> bool:
        return not isinstance(self.item.origin, Table | Values | Concatenation)

    @property
    def table(self) -> str | None:
        return self.item.origin.name if type(self.item.origin) is Table else None

    @cached_property
    def total(self) -> float:
        if type(self.item.origin) is Values:
            return len(self.item.origin.rows)
        tables = [it.name for it in nodes_in(self.item.origin) if type(it) is Table]
        return max((self.database.size(it, 0, ()) for it in tables), default=1) or 1

    @cached_property
    def size(self) -> float:
        if self.table and self.own:
            return self.database.size(self.table, self.item.source, tuple(self.own))
        return self.total * (1 if self.table or type(self.item.origin) is Values else _SHARE)

    @cached_property
    def indexed(self) -> dict[str, bool]:
        return self.database.indexed(self.table) if self.table else {}

    def plan(self, *more: Expression) -> Plan:
        assert isinstance(self.item.origin, Table | Values | Concatenation)
        return Plan(self.item.source, self.item.origin, where([*self.own, *more]))


class _Partial(NamedTuple):
    """The first few joins of an order."""

    cost: float
    rows: float
    placed: frozenset[int]
    steps: tuple[Step, ...]


class Joins:
    def __init__(self, database: Database, items: list[Item], conditions: list[Expression]) -> None:
        self._sources = local = {item.source for item in items}
        self._inputs = {
            item.source: _Input(
                database, item, sources_in((item.origin, item.outer or ())) & local - {item.source}
            )
            for item in items
        }
        #: These conditions are not an item's own. Each has the query's sources that it reads.
        self._shared: list[tuple[Expression, set[int]]] = []
        for condition in conditions:
            read = sources_in(condition)
            sole = self._inputs.get(min(read)) if len(read) == 1 else None
            if sole and not sole.is_unnest and sole.item.outer is None:
                sole.own.append(condition)
            else:
                self._shared.append((condition, read & local))
        for each in self._inputs.values():
            if not each.is_unnest:
                each.own += [
                    it for it in each.item.outer or () if sources_in(it) <= {each.item.source}
                ]

    def plan(self, spare: int) -> Plan:
        """`spare` is a number for a source of one row, if the plan must start from that."""
        # Such a query is run for many rows of an enclosing one. As a join, it can keep a hash table.
        self._repeats = any(len(read) == 1 and as_equality(it, *read) for it, read in self._shared)
        firsts = [it for it in self._inputs.values() if not it.is_unnest and it.item.outer is None]
        if self._repeats or not firsts:
            start = Plan(spare, ONE_ROW, where(self._ready(frozenset(), None)))
            return self._finished(start, frozenset(), 1)[1]
        plans = []
        for first in firsts:
            placed = frozenset({first.item.source})
            start = first.plan(*self._ready(placed, None))
            if len(self._inputs) == 1:
                return start
            plans.append(self._finished(start, placed, first.size))
        return min(plans, key=lambda it: it[0])[1]

    def _finished(self, start: Plan, placed: frozenset[int], rows: float) -> tuple[float, Plan]:
        best = _Partial(rows, rows, placed, start.steps)
        while len(best.placed) < len(self._inputs):
            check()
            left = (it for source, it in self._inputs.items() if source not in best.placed)
            options = [self._joined(best, it) for it in left if it.needs <= best.placed]
            best = min(options, key=lambda it: it.cost)
        return best.cost, Plan(start.source, start.origin, best.steps)

    def _ready(self, placed: frozenset[int], last: int | None) -> list[Expression]:
        """Return the shared conditions that can first be tested once the source `last` is there."""
        return [
            it for it, read in self._shared if read <= placed and (last is None or last in read)
        ]

    def _joined(self, before: _Partial, right: _Input) -> _Partial:
        source, outer = right.item.source, right.item.outer
        placed = before.placed | {source}
        ready = self._ready(placed, source)
        conditions = tuple(ready if outer is None else (it for it in outer if it not in right.own))
        step: Step
        if right.is_unnest:
            step = Unnest(source, right.item.origin, conditions, outer is not None)  # type: ignore[arg-type]
            cost, rows = before.rows, before.rows / _SHARE
        else:
            step, cost, rows = self._join(before.rows, right, conditions)
        rows = rows if outer is None else max(rows, before.rows)
        steps = (*before.steps, step, *(() if outer is None else where(ready)))
        return _Partial(before.cost + cost + rows, rows, placed, steps)

    def _join(
        self, rows: float, right: _Input, conditions: tuple[Expression, ...]
    ) -> tuple[Join, float, float]:
        """Return a join, its cost, and how many rows it gives."""
        source = right.item.source
        keys = [pair for it in conditions if (pair := as_equality(it, source))]
        tests = [test for it in conditions if right.table and (test := column_test(it, source))]
        is_indexed = any(
            path in right.indexed and (name == "=" or not keys) for name, path, _ in tests
        )
        probe = _PROBE + (0 if is_indexed else right.total * _SCAN)
        hashing = right.size * _HASH + right.total * _SCAN + rows * (1 if keys else right.size)
        is_probed = (
            bool(tests) and rows * probe < hashing and (is_indexed or not keys or self._repeats)
        )
        # If the estimate is wrong, probing stops once it has cost as much as the table would.
        probes = 0 if not is_probed else int(hashing / probe) + 1 if keys else None
        if any(right.indexed.get(dotted(own, source) or "") for own, _ in keys):
            share = 1 / right.total
        elif keys:
            others = (self._inputs[it].total for it in sources_in(keys[0][1]) & self._sources)
            share = 1 / min(right.total, max(others, default=right.total))
        else:
            share = 1 / right.total if is_indexed else _SHARE if conditions else 1
        join = Join(right.plan(), conditions, right.item.outer is not None, probes, is_indexed)
        found = rows * right.size * share
        return join, rows * probe + found * _HASH if is_probed else hashing, found
