"""The accumulators of `$group`, some of which are also expressions over an array."""

import math
from collections import deque
from collections.abc import Iterable
from decimal import Context
from functools import reduce
from operator import itemgetter
from typing import Any, ClassVar, Self

from bson import Decimal128, Int64

from schemas.ordering import invert
from schemas.values import INT32, INT64, Document
from storage.budget import paced_sort
from storage.codec.documents import pack
from storage.query import arithmetic
from storage.query.arguments import expected
from storage.query.expressions.values import is_null, key_of, or_null
from storage.query.paths import MISSING

#: What a held value costs in memory, besides its own bytes.
_OVERHEAD_BYTES = 100


class Accumulator:
    """Folds the values of one group, one at a time, into a single result."""

    #: Whether the result depends on the order of the values.
    ordered: ClassVar[bool] = False
    #: Whether it may hold every value. Such an accumulator cannot be merged.
    grows: ClassVar[bool] = False

    def add(self, value: Any) -> int:
        """Add a value, which may be MISSING, and return how many more bytes are now held."""
        raise NotImplementedError

    def result(self) -> Any:
        raise NotImplementedError

    def merge(self, other: Self) -> None:
        """Add all that another has been given."""
        for value in other.held():
            self.add(value)

    def absorb(self, count: int, total: Any) -> None:
        """Begin with some values that a kernel has summed, or has found the extreme of."""
        self.add(total)

    def held(self) -> Iterable[Any]:
        """Return values that would bring a new accumulator to the same state."""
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

    def absorb(self, count: int, total: Any) -> None:
        self.add(total)
        self.count = count

    def merge(self, other: Self) -> None:
        count = self.count + other.count
        self._integers += other._integers
        self._long |= other._long
        for value in (*other._doubles, other._decimal):
            self.add(value)
        self.count = count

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
        key, held = key_of(value), len(self._key)
        if not held or ((key > self._key) - (key < self._key)) == self._sign:
            self._key, self._value = key, value
        return len(self._key) - held

    def held(self) -> Iterable[Any]:
        return [self._value]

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

    def held(self) -> Iterable[Any]:
        return [self._value] if self._size else []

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
    ordered = grows = True

    def __init__(self) -> None:
        self._values: list[Any] = []

    def add(self, value: Any) -> int:
        if value is MISSING:
            return 0
        self._values.append(value)
        return size_of(value)

    def result(self) -> Any:
        return list(self._values)


class AddToSet(Accumulator):
    grows = True

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}

    def add(self, value: Any) -> int:
        if value is MISSING or (key := key_of(value)) in self._values:
            return 0
        self._values[key] = value
        return 2 * size_of(value)

    def result(self) -> Any:
        return [self._values[key] for key in paced_sort(self._values)]


class MergeObjects(Accumulator):
    ordered = grows = True

    def __init__(self) -> None:
        self._merged: Document = {}

    def add(self, value: Any) -> int:
        if is_null(value):
            return 0
        if not isinstance(value, dict):
            raise expected(40400, "objects", value)
        replaced = [self._merged[name] for name in value if name in self._merged]
        self._merged |= value
        return sum(map(size_of, value.values())) - sum(map(size_of, replaced))

    def result(self) -> Any:
        return dict(self._merged)


class FirstN(Accumulator):
    ordered = True

    def __init__(self, count: int) -> None:
        self._count = count
        self._values: deque[Any] = deque(maxlen=count)

    def add(self, value: Any) -> int:
        return 0 if len(self._values) == self._count else self._keep(value)

    def held(self) -> Iterable[Any]:
        return self._values

    def result(self) -> Any:
        return list(self._values)

    def _keep(self, value: Any) -> int:
        dropped = size_of(self._values[0]) if len(self._values) == self._count else 0
        self._values.append(or_null(value))
        return size_of(value) - dropped


class LastN(FirstN):
    def add(self, value: Any) -> int:
        return self._keep(value)


class Top(Accumulator):
    """Takes pairs of a key and a value, and keeps those of the least keys. No count means one, alone."""

    ordered = True

    def __init__(self, count: int | None = None) -> None:
        self._count = count
        self._pairs: list[tuple[bytes, Any]] = []

    def add(self, value: Any) -> int:
        if value is None:
            return 0
        self._pairs.append(value)
        grown = len(value[0]) + size_of(value[1])
        if len(self._pairs) >= 2 * (self._count or 1):
            self._pairs, dropped = self._divided()
            grown -= sum(len(key) + size_of(it) for key, it in dropped)
        return grown

    def held(self) -> Iterable[Any]:
        return self._pairs

    def result(self) -> Any:
        values = [or_null(value) for _, value in self._divided()[0]]
        return values if self._count else next(iter(values), None)

    def _divided(self) -> tuple[list[tuple[bytes, Any]], list[tuple[bytes, Any]]]:
        """Return the pairs to keep, in order, and the others."""
        pairs, count = list(paced_sort(self._pairs, itemgetter(0))), self._count or 1
        return pairs[:count], pairs[count:]


class Bottom(Top):
    def _divided(self) -> tuple[list[tuple[bytes, Any]], list[tuple[bytes, Any]]]:
        pairs, count = list(paced_sort(self._pairs, itemgetter(0))), self._count or 1
        return pairs[-count:], pairs[:-count]


def ranked(is_falling: bool, value: Any) -> tuple[bytes, Any] | None:
    """Make what `Top` takes, to find the least or the greatest values."""
    return (
        None if is_null(value) else (invert(key_of(value)) if is_falling else key_of(value), value)
    )


def size_of(value: Any) -> int:
    """Estimate the memory that holding a value takes."""
    if isinstance(value, dict | list):
        return _OVERHEAD_BYTES + 3 * len(pack({"": value}))
    if type(value) is tuple:
        return sum(map(size_of, value))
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
