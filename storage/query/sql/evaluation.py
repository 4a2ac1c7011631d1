"""Compiling a plan's expressions into functions of a row.

The row of one source is its document, or else the array of its columns. The row of several sources is a
tuple of theirs, with None for one that an outer join did not find.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Protocol, Self, TypeAlias

from storage.budget import paced
from storage.query.expressions.summaries import Summary
from storage.query.sql import values
from storage.query.sql.aggregates import summary_of
from storage.query.sql.plan import (
    Aggregate,
    Call,
    Column,
    Constant,
    Expression,
    Key,
    Parameter,
    Plan,
    Subquery,
    free_columns,
    is_constant,
)
from storage.query.sql.scalars import FUNCTIONS, at, failed
from storage.query.sql.values import equality_key, read_like, related, truth

Read: TypeAlias = Callable[[Any], Any]
#: A *cell* is a list of one item: the value that a column of an enclosing query has just now.
Cells: TypeAlias = Mapping[Column, list[Any]]


class Run(Protocol):
    """What the expressions of one statement share."""

    parameters: dict[str | int, Any]
    #: This holds whatever is computed once each time that the statement runs.
    memos: dict[object, Any]

    def rows(
        self, plan: Plan, cells: Cells, needed: Iterable[Column] = ()
    ) -> Callable[[], Iterator[Any]]: ...

    def held(self, values: Iterator[Any]) -> list[Any]:
        """Return values as a list, within the limit on memory."""


@dataclass
class Evaluator:
    """Compiles expressions for the rows at one point of a plan."""

    run: Run
    cells: Cells
    sources: tuple[int, ...]
    #: These expressions have been computed by earlier steps, and are now in these columns.
    computed: Mapping[Expression, Column] = field(default_factory=dict)
    #: This counts the uses of columns, to tell which expressions have none.
    _varying: int = 0
    _compiled: dict[Expression, tuple[Read, bool]] = field(default_factory=dict)

    def beside(self, source: int, computed: Mapping[Expression, Column] | None = None) -> Self:
        """Return the evaluator of rows that have one more source."""
        known = {**self.computed, **(computed or {})}
        return type(self)(self.run, self.cells, (*self.sources, source), known)

    def compile(self, expression: Expression) -> Read:
        # A subquery is compiled once, since compiling it for each use would double at each level.
        if expression not in self._compiled:
            before = self._varying
            self._compiled[expression] = self._compile(expression), self._varying != before
        read, varies = self._compiled[expression]
        self._varying += varies
        return read

    def _compile(self, expression: Expression) -> Read:
        match self.computed.get(expression, expression):
            case Constant() as constant:
                value = constant.value
                return lambda _: value
            case Parameter(name):
                parameters = self.run.parameters
                return lambda _: parameters[name]
            case Column() as column:
                self._varying += 1
                return self._column(column)
            case Call() | Subquery() as whole:
                before = self._varying
                read = self._call(whole) if type(whole) is Call else self._subquery(whole)  # type: ignore[arg-type]
                return read if self._varying != before else self._once(read)
        raise AssertionError(expression)

    def test(self, conditions: tuple[Expression, ...]) -> Callable[[Any], Any]:
        """Return a function that is true of the rows for which all the conditions are."""
        return _junction(False, list(map(self.compile, conditions)))

    def array(self, expressions: tuple[Expression, ...]) -> Callable[[Any], list[Any]]:
        reads = list(map(self.compile, expressions))
        return lambda row: [read(row) for read in reads]

    def order(self, keys: tuple[Key, ...]) -> Callable[[Any], bytes]:
        terms = [(self.compile(it.value), it.descends, it.nulls_first) for it in keys]
        return lambda row: b"".join([values.sort_key(read(row), *how) for read, *how in terms])

    def summary(self, aggregate: Aggregate) -> Summary:
        return summary_of(aggregate, self.compile(aggregate.argument), self.order(aggregate.order))

    def correlated(
        self, plan: Plan, needed: Iterable[Column] = ()
    ) -> Callable[[Any], Iterator[Any]]:
        """Return a function that runs a plan for a row, whose columns the plan may read."""
        cells: Cells = {column: [None] for column in free_columns(plan)}
        arguments = [(cell, self.compile(column)) for column, cell in cells.items()]
        rows = self.run.rows(plan, cells, needed)

        def run(row: Any) -> Iterator[Any]:
            for cell, read in arguments:
                cell[0] = read(row)
            return rows()

        return run

    def _once(self, read: Read) -> Read:
        memos = self.run.memos

        def once(row: Any) -> Any:
            if read not in memos:
                memos[read] = read(row)
            return memos[read]

        return once

    def _column(self, column: Column) -> Read:
        if column.source not in self.sources:
            cell = self.cells[column]
            return lambda _: cell[0]
        place, path = self.sources.index(column.source), column.path
        is_field = len(path) == 1 and type(name := path[0]) is str
        if len(self.sources) == 1:
            if not path or (len(path) == 1 and not is_field):
                return operator.itemgetter(*path) if path else lambda row: row
            return (lambda row: row.get(name)) if is_field else lambda row: at(row, *path)
        if is_field:
            return lambda row: None if (part := row[place]) is None else part.get(name)
        return lambda row: at(row[place], *path)

    def _subquery(self, subquery: Subquery) -> Read:
        run = self.correlated(subquery.plan)
        if subquery.gives == "exists":
            return lambda row: next(run(row), None) is not None
        if subquery.gives == "array":
            return lambda row: self.run.held(it[0] for it in run(row))

        def value(row: Any) -> Any:
            if len(found := list(islice(run(row), 2))) > 1:
                raise failed("A subquery that stands for one value gave several rows.")
            return found[0][0] if found else None

        return value

    def _call(self, call: Call) -> Read:
        name, reads = call.name, list(map(self.compile, call.arguments))
        if name in ("=", *values.ORDERINGS):
            return _comparison(name, reads, list(map(is_constant, call.arguments)))
        if name == "in":
            return _Membership(reads[0], reads[1], is_constant(call.arguments[1]), self.run.memos)
        if name in FORMS:
            return FORMS[name](reads)
        apply = FUNCTIONS[name].apply
        return lambda row: apply(*[read(row) for read in reads])


def _comparison(name: str, reads: list[Read], are_constant: list[bool]) -> Read:
    left, right = reads
    compare = _equal if name == "=" else partial(related, values.ORDERINGS[name])
    if are_constant == [False, False]:
        return lambda row: compare(left(row), right(row))

    def with_constant(row: Any) -> bool | None:
        first, second = left(row), right(row)
        return compare(
            read_like(second, first) if are_constant[0] else first,
            read_like(first, second) if are_constant[1] else second,
        )

    return with_constant


def _equal(left: Any, right: Any) -> bool | None:
    return (
        None if left is None or right is None else bool(equality_key(left) == equality_key(right))
    )


class _Membership:
    """`IN`. It keeps the keys of the last array that it saw, which is mostly the same one."""

    def __init__(
        self, subject: Read, array: Read, is_constant: bool, memos: dict[object, Any]
    ) -> None:
        self._subject, self._array, self._is_constant, self._memos = (
            subject,
            array,
            is_constant,
            memos,
        )

    def __call__(self, row: Any) -> bool | None:
        value, array = self._subject(row), self._array(row)
        if type(array) is not list:
            return None
        if value is None:
            return None if array else False
        kind = self._is_constant and type(value) in values.READINGS and type(value)
        seen, keys = self._memos.get((self, kind), (None, None))
        if seen is not array:
            keys = {equality_key(read_like(value, it) if kind else it) for it in paced(array)}
            self._memos[self, kind] = array, keys
        return equality_key(value) in keys or (None if None in keys else False)


def _junction(decisive: bool, terms: list[Read]) -> Read:
    """`OR` if true decides it, and `AND` if false does."""

    def evaluate(row: Any) -> bool | None:
        result: bool | None = not decisive
        for term in terms:
            if (value := truth(term(row))) is decisive:
                return decisive
            if value is None:
                result = None
        return result

    return evaluate


def _case(reads: list[Read]) -> Read:
    branches, otherwise = list(zip(reads[:-1:2], reads[1::2], strict=True)), reads[-1]

    def evaluate(row: Any) -> Any:
        for test, result in branches:
            if truth(test(row)):
                return result(row)
        return otherwise(row)

    return evaluate


def _coalesce(reads: list[Read]) -> Read:
    return lambda row: next((value for read in reads if (value := read(row)) is not None), None)


#: These operators take NULL, and may leave some operands unevaluated.
FORMS: dict[str, Callable[[list[Read]], Read]] = {
    "and": partial(_junction, False),
    "or": partial(_junction, True),
    "not": lambda reads: lambda row: None if (it := truth(reads[0](row))) is None else not it,
    "is null": lambda reads: lambda row: reads[0](row) is None,
    "case": _case,
    "coalesce": _coalesce,
}
