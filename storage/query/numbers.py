"""How the query language reads a number of any type as a flag or an integer."""

import decimal
from typing import Any

from bson import Decimal128, Int64

from schemas.values import INT64


def truthy(value: Any) -> bool:
    """Read a flag as MongoDB does: only false, null and zero are false."""
    if type(value) is Decimal128:
        return not value.to_decimal().is_zero()
    return bool(value) if isinstance(value, int | float) else value is not None


def truncated(value: Any) -> int | None:
    """Return a number without its fraction, or None if it is not a number or exceeds 64 bits."""
    return _rounded(value, decimal.ROUND_DOWN)


def whole(value: Any) -> int | None:
    """Return a whole number as an int, or None for any other value or one beyond 64 bits."""
    if type(value) is int:
        return value
    number = truncated(value)
    return number if number == _rounded(value, decimal.ROUND_UP) else None


def clamped(value: Any) -> int | None:
    """Read a count leniently, as MongoDB does a `$slice` or a sort's direction.

    A double loses its fraction but a decimal is rounded, and NaN is 0. A number beyond 64 bits is
    clamped, and a value that is not a number gives None.
    """
    if type(value) in (int, Int64):
        return int(value)
    if type(value) not in (float, Decimal128):
        return None
    exact = exactly(value)
    if exact.is_nan():
        return 0
    rounding = decimal.ROUND_HALF_EVEN if type(value) is Decimal128 else decimal.ROUND_DOWN
    number = _rounded(value, rounding)
    return number if number is not None else INT64[0] if exact < 0 else INT64[-1]


def _rounded(value: Any, rounding: str) -> int | None:
    if type(value) in (int, Int64):
        return int(value)
    if type(value) not in (float, Decimal128):
        return None
    number = exactly(value).to_integral_value(rounding)
    return int(number) if number.is_finite() and INT64.start <= number < INT64.stop else None


def exactly(number: Any) -> decimal.Decimal:
    """Return a number's exact value. `arithmetic.to_decimal` keeps only 15 digits of a double."""
    return number.to_decimal() if type(number) is Decimal128 else decimal.Decimal(number)
