"""The accumulators that describe the spread of numbers. They skip other types."""

import math
from array import array
from collections.abc import Sequence
from decimal import Decimal, localcontext
from typing import Any, Self

from bson import Decimal128

from storage.budget import paced_sort
from storage.query.arithmetic import DECIMAL128, NUMBERS, to_double
from storage.query.expressions.accumulators import Accumulator


class Covariance(Accumulator):
    """Takes pairs of numbers, and keeps Welford's running moments. A decimal makes them decimals."""

    ordered = True  # The order decides the last digit.

    def __init__(self, is_sample: bool) -> None:
        self._is_sample = is_sample
        self._count = 0
        #: The two means, and the sum of the products of the distances from them.
        self._moments: Sequence[Any] = 0.0, 0.0, 0.0
        #: The sum of the values that are not finite. Their pairs are not counted.
        self._wild = 0.0

    def add(self, value: Any) -> int:
        if type(value) is list and len(value) == 2 and all(type(it) in NUMBERS for it in value):
            if wild := [to_double(it) for it in value if not _is_finite(it)]:
                self._wild += sum(wild)
            else:
                self._join(
                    1,
                    [
                        *(it.to_decimal() if type(it) is Decimal128 else float(it) for it in value),
                        0.0,
                    ],
                )
        return 0

    def merge(self, other: Self) -> None:
        self._wild += other._wild
        if other._count:
            self._join(other._count, other._moments)

    def result(self) -> Any:
        count, moment = self._count - self._is_sample, self._moments[2]
        if count <= 0:
            return None
        if self._count == 1:
            return 0.0
        if type(moment) is Decimal:
            return Decimal128(Decimal(self._wild) or DECIMAL128.divide(moment, count))
        return self._wild or moment / count

    def _join(self, count: int, moments: Sequence[Any]) -> None:
        both, self._count = [*self._moments, *moments], self._count + count
        if Decimal not in map(type, both):
            self._moments = _joined(count, self._count, *both)
            return
        with localcontext(DECIMAL128):
            self._moments = _joined(count, self._count, *map(Decimal, both))


def _is_finite(number: Any) -> bool:
    return number.to_decimal().is_finite() if type(number) is Decimal128 else math.isfinite(number)


def _joined(count: int, total: int, *moments: Any) -> Sequence[Any]:
    x, y, moment, other_x, other_y, other_moment = moments
    new_y = y + (other_y - y) * count / total
    moment += other_moment + (other_x - x) * (other_y - new_y) * count
    return x + (other_x - x) * count / total, new_y, moment


class Deviation(Covariance):
    """It works in doubles, whatever it is given."""

    def add(self, value: Any) -> int:
        if type(value) not in NUMBERS:
            return 0
        if not math.isfinite(double := to_double(value)):
            self._wild, double = math.nan, 0
        return super().add([double, double])

    def result(self) -> Any:
        variance = super().result()
        return (
            None
            if variance is None
            else math.sqrt(variance)
            if variance >= 0 and not self._wild
            else math.nan
        )


class Percentiles(Accumulator):
    """Finds the values at some shares of the way through all. With None, it finds the median alone."""

    grows = True

    def __init__(self, shares: Sequence[float] | None) -> None:
        self._shares = shares
        self._values = array("d")

    def add(self, value: Any) -> int:
        if type(value) not in NUMBERS or math.isnan(double := to_double(value)):
            return 0
        self._values.append(double)
        return self._values.itemsize

    def result(self) -> Any:
        values = list(paced_sort(self._values))
        ranks = (max(math.ceil(share * len(values)) - 1, 0) for share in self._shares or [0.5])
        found = [values[rank] if values else None for rank in ranks]
        return found if self._shares else found[0]
