"""The accumulators of `$group`, some of which are also expressions over an array."""

import math
from decimal import Context
from functools import reduce
from typing import Any, ClassVar

from bson import Decimal128, Int64

from schemas.ordering import order_key
from schemas.values import INT32, INT64
from storage.budget import paced_sort
from storage.codec.documents import pack
from storage.query import arithmetic
from storage.query.paths import MISSING

#: What a held value costs in memory, besides its own bytes.
_OVERHEAD_BYTES = 100


class Accumulator:
    """Folds the values of one group, one at a time, into a single result."""

    #: Whether the result depends on the order of the values.
    ordered: ClassVar[bool] = False

    def add(self, value: Any) -> int:
        """Add a value, which may be MISSING, and return how many more bytes are now held."""
        raise NotImplementedError

    def result(self) -> Any:
        raise NotImplementedError


class Sum(Accumulator):
    """Sums doubles without intermediate rounding, so the result does not depend on their order."""

    def __init__(self) -> None:
        self.count = 0
        self._integers = 0
        self._long = False
        self._doubles: list[float] = []
        self._decimal: Any = None

    def add(self, value: Any) -> int:
        kind = type(value)
        if kind is float:
            self._doubles.append(value)
            if len(self._doubles) > 16:
                self._doubles = _condensed(self._doubles)
        elif kind is int or kind is Int64:
            self._integers += value
            self._long = self._long or kind is Int64 or value not in INT32
        elif kind is Decimal128:
            self._decimal = value if self._decimal is None else arithmetic.add(self._decimal, value)
        else:
            return 0
        self.count += 1
        return 0

    def result(self) -> Any:
        total: Any = self._integers
        if self._doubles or total not in INT64:
            high = float(total)
            parts = _condensed([*self._doubles, high, float(total - int(high))])
            if self._decimal is None:
                return parts[0]
            decimals: list[Any] = list(map(_as_decimal, parts))
            total = reduce(arithmetic.add, decimals)
        elif self._long:
            total = Int64(total)
        return total if self._decimal is None else arithmetic.add(self._decimal, total)


class Average(Sum):
    def result(self) -> Any:
        return arithmetic.divide(super().result(), self.count) if self.count else None


class Least(Accumulator):
    _sign = -1

    def __init__(self) -> None:
        self._key, self._value = b"", None

    def add(self, value: Any) -> int:
        if value is None or value is MISSING:
            return 0
        key, held = order_key(value), len(self._key)
        if not held or ((key > self._key) - (key < self._key)) == self._sign:
            self._key, self._value = key, value
        return len(self._key) - held

    def result(self) -> Any:
        return self._value


class Greatest(Least):
    _sign = 1


class First(Accumulator):
    ordered = True

    def __init__(self) -> None:
        self._value: Any = None
        self._size = 0

    def add(self, value: Any) -> int:
        return 0 if self._size else self._hold(value)

    def result(self) -> Any:
        return self._value

    def _hold(self, value: Any) -> int:
        held, self._value = self._size, None if value is MISSING else value
        self._size = size_of(self._value)
        return self._size - held


class Last(First):
    def add(self, value: Any) -> int:
        return self._hold(value)


class Push(Accumulator):
    ordered = True

    def __init__(self) -> None:
        self._values: list[Any] = []

    def add(self, value: Any) -> int:
        if value is MISSING:
            return 0
        self._values.append(value)
        return size_of(value)

    def result(self) -> Any:
        return self._values


class AddToSet(Accumulator):
    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}

    def add(self, value: Any) -> int:
        if value is MISSING or (key := order_key(value)) in self._values:
            return 0
        self._values[key] = value
        return 2 * size_of(value)

    def result(self) -> Any:
        return [self._values[key] for key in paced_sort(self._values)]


ACCUMULATORS: dict[str, type[Accumulator]] = {
    "$sum": Sum,
    "$avg": Average,
    "$min": Least,
    "$max": Greatest,
    "$first": First,
    "$last": Last,
    "$push": Push,
    "$addToSet": AddToSet,
}


def size_of(value: Any) -> int:
    """Estimate the memory that holding a value takes."""
    if isinstance(value, dict | list):
        return _OVERHEAD_BYTES + 3 * len(pack({"": value}))
    return 40 + (len(value) if isinstance(value, str | bytes) else 0)


def _as_decimal(double: float) -> Decimal128:
    """Convert a double with 34 digits. The usual conversion, `to_decimal`, keeps only 15."""
    return Decimal128(Context(prec=34).create_decimal_from_float(double))


def _condensed(doubles: list[float]) -> list[float]:
    """Reduce doubles to at most two: their rounded sum, and the error of that rounding."""
    try:
        total = math.fsum(doubles)
        return [total, math.fsum([*doubles, -total])] if math.isfinite(total) else [total]
    except (OverflowError, ValueError):  # fsum raises where plain addition gives infinity or NaN.
        return [sum(doubles)]
