"""The stages that pair each row with those of another source."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from storage.budget import check
from storage.query.expressions.accumulators import size_of
from storage.query.sql.evaluation import Evaluator, Read
from storage.query.sql.plan import (
    Column,
    Expression,
    Join,
    Plan,
    Unnest,
    Where,
    as_equality,
    free_columns,
)
from storage.query.sql.values import equality_key
from storage.read.pipeline.stage import Context, Memory, Stage, checked

_ENTRY_BYTES = 150


class _Table:
    """What a join knows of its right side during one run."""

    def __init__(self, probes: int | None) -> None:
        self.probes = math.inf if probes is None else probes
        self.rows: dict[Any, list[Any]] | None = None


def join(
    context: Context, left: Evaluator, step: Join, needed: list[Column]
) -> tuple[Stage, Evaluator]:
    right, source = step.right, step.right.source
    equalities = {it: pair for it in step.conditions if (pair := as_equality(it, source))}
    own_key = _key(
        Evaluator(left.run, left.cells, (source,)), [it for it, _ in equalities.values()]
    )
    left_key = _key(left, [it for _, it in equalities.values()])
    everything = left.correlated(right, needed)
    own = tuple(it for where in right.steps if type(where) is Where for it in where.conditions)
    narrowed = Plan(source, right.origin, (Where((*own, *step.conditions)),))
    probe = (
        everything
        if step.probes == 0 and not step.is_indexed
        else left.correlated(narrowed, needed)
    )
    # A subquery's join is run for many rows. Its table lasts through them all, unless it depends on them.
    is_lasting, memos = not free_columns(right), left.run.memos

    def hashed(row: Any) -> dict[Any, list[Any]] | None:
        memory, table = Memory(context, "A join"), dict[Any, list[Any]]()
        for it in checked(everything(row)):
            if (key := own_key(it)) is not None:
                table.setdefault(key, []).append(it)
                if not step.is_indexed:
                    memory.take(size_of(it) + _ENTRY_BYTES)
                elif not memory.try_take(size_of(it) + _ENTRY_BYTES):
                    return None
        return table

    def start() -> Callable[[Any], Iterable[Any]]:
        table = memos.setdefault(start, _Table(step.probes)) if is_lasting else _Table(step.probes)

        def partners(row: Any) -> Iterable[Any]:
            if table.rows is None:
                if not table.probes:
                    table.rows, table.probes = hashed(row), math.inf
                if table.rows is None:
                    table.probes -= 1
                    return probe(row)
            return table.rows.get(left_key(row), ())

        return partners

    others = tuple(it for it in step.conditions if it not in equalities)
    return _pairing(left, source, step, start, others)


def unnest(left: Evaluator, step: Unnest) -> tuple[Stage, Evaluator]:
    array = left.compile(step.array)

    def elements(row: Any) -> Iterable[Any]:
        return map(list, zip(found, count(1))) if type(found := array(row)) is list else ()

    return _pairing(left, step.source, step, lambda: elements, step.conditions)


def _pairing(
    left: Evaluator,
    source: int,
    step: Join | Unnest,
    start: Callable[[], Callable[[Any], Iterable[Any]]],
    conditions: tuple[Expression, ...],
) -> tuple[Stage, Evaluator]:
    both, is_bare = left.beside(source), len(left.sources) == 1
    test = both.test(conditions) if conditions else None

    def run(rows: Iterator[Any]) -> Iterator[Any]:
        partners, is_outer, pairs = start(), step.is_outer, 0
        for row in rows:
            is_alone = is_outer
            if not (pairs := pairs + 1) & 63:
                check()
            for partner in partners(row):
                if not (pairs := pairs + 1) & 63:
                    check()
                pair = (row, partner) if is_bare else (*row, partner)
                if test is None or test(pair):
                    is_alone = False
                    yield pair
            if is_alone:
                yield (row, None) if is_bare else (*row, None)

    return Stage("$join", step, run), both


def _key(evaluator: Evaluator, parts: Sequence[Expression]) -> Read:
    """Return a function that gives a row's key in a hash table, or None if a part of it is NULL."""
    reads = list(map(evaluator.compile, parts))
    if len(reads) == 1:
        [read] = reads
        return lambda row: equality_key(read(row))
    return lambda row: (
        None if None in (key := tuple(equality_key(it(row)) for it in reads)) else key
    )
