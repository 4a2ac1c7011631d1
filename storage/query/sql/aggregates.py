"""SQL's aggregate functions, as accumulators. Each leaves NULL out."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, Self

from schemas.ordering import order_key
from storage.budget import paced_sort
from storage.query.arithmetic import to_double
from storage.query.expressions import Evaluate
from storage.query.expressions.accumulators import (
    Accumulator,
    Average,
    Greatest,
    Least,
    Sum,
    size_of,
)
from storage.query.expressions.statistics import Covariance, Deviation
from storage.query.expressions.summaries import Summary
from storage.query.expressions.values import bounded
from storage.query.sql.plan import Aggregate
from storage.query.sql.values import equality_key, number


class Count(Accumulator):
    def __init__(self) -> None:
        self._count = 0

    def add(self, value: Any) -> int:
        self._count += value is not None
        return 0

    def absorb(self, count: int, total: Any) -> None:
        self._count = count

    def merge(self, other: Self) -> None:
        self._count += other._count

    def result(self) -> Any:
        return self._count


class Total(Sum):
    def result(self) -> Any:
        return super().result() if self.count else None


class Collect(Accumulator):
    """Takes pairs of a sort key and a value, and gives the values in order."""

    grows = True

    def __init__(self) -> None:
        self._pairs: list[tuple[bytes, Any]] = []

    def add(self, value: Any) -> int:
        if value is None:
            return 0
        self._pairs.append(value)
        return size_of(value)

    def result(self) -> Any:
        return bounded([value for _, value in paced_sort(self._pairs, itemgetter(0))]) or None


class Median(Collect):
    def result(self) -> Any:
        if not (numbers := super().result()):
            return None
        middle = len(numbers) // 2
        return to_double(numbers[middle]) / 2 + to_double(numbers[~middle]) / 2


def _ranked(value: Any) -> tuple[bytes, Any] | None:
    return None if (value := number(value)) is None else (order_key(value), value)


class Distinct(Accumulator):
    """Takes pairs of a value and what it becomes for another accumulator, which gets each once."""

    grows = True

    def __init__(self, start: Callable[[], Accumulator]) -> None:
        self._inner, self._seen = start(), set[Any]()

    def add(self, value: Any) -> int:
        if (key := equality_key(value[0])) in self._seen:
            return 0
        self._seen.add(key)
        return 2 * size_of(key) + self._inner.add(value[1])

    def result(self) -> Any:
        return self._inner.result()


def _twice(value: Any) -> list[Any]:
    return [number(value)] * 2


#: Each function has an accumulator, what makes a value ready for it, and whether it is of a sample.
AGGREGATES: dict[str, tuple[type[Accumulator], Callable[[Any], Any] | None, bool | None]] = {
    "count": (Count, None, None),
    "sum": (Total, number, None),
    "avg": (Average, number, None),
    "min": (Least, None, None),
    "max": (Greatest, None, None),
    "array_agg": (Collect, None, None),
    "median": (Median, _ranked, None),
    "stddev_pop": (Deviation, number, False),
    "stddev_samp": (Deviation, number, True),
    "var_pop": (Covariance, _twice, False),
    "var_samp": (Covariance, _twice, True),
}


def summary_of(aggregate: Aggregate, argument: Evaluate, order: Callable[[Any], bytes]) -> Summary:
    kind, prepare, is_sample = AGGREGATES[aggregate.name]

    def placed(row: Any) -> Any:
        return None if (value := argument(row)) is None else (order(row), value)

    value = (
        placed if kind is Collect else (lambda row: prepare(argument(row))) if prepare else argument
    )
    summary = Summary(kind, value, None if is_sample is None else lambda _: is_sample)
    if not aggregate.is_distinct:
        return summary
    return Summary(Distinct, lambda row: (argument(row), value(row)), lambda _: summary.start)
