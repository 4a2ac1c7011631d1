"""Arithmetic on BSON's numbers. A result has the wider operand's type: int, long, double, decimal.

An int that outgrows 32 bits becomes a long. A long that outgrows 64 raises OverflowError, because
each caller handles that case differently. Doubles and decimals overflow to infinity.
"""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any, TypeAlias

from bson import Decimal128, Int64

from schemas.values import INT32, INT64

Number: TypeAlias = int | float | Decimal128

#: These sets are tested against `type(value)`, because `isinstance` counts a bool as an int.
INTEGERS = frozenset({int, Int64})
NUMBERS = INTEGERS | {float, Decimal128}

DECIMAL128 = Context(prec=34, Emin=-6143, Emax=6144, clamp=1, traps=[])
#: This context has enough digits for the whole quotient of any two decimals.
WIDE = Context(prec=12_400, traps=[])
_DOUBLE_DIGITS = Context(prec=15)


def add(left: Number, right: Number) -> Number:
    return _combine(operator.add, DECIMAL128.add, left, right)


def multiply(left: Number, right: Number) -> Number:
    return _combine(operator.mul, DECIMAL128.multiply, left, right)


def divide(left: Number, right: Number) -> float | Decimal128:
    """Divide by a number that is not zero. Integers give a double."""
    if isinstance(left, Decimal128) or isinstance(right, Decimal128):
        return Decimal128(DECIMAL128.divide(to_decimal(left), to_decimal(right)))
    return left / right


def combine_integers(operation: Callable[[int, int], int], left: int, right: int) -> int:
    """Return an int if both operands are ints and the result fits one, else a long."""
    result = operation(left, right)
    if result not in INT64:
        raise OverflowError
    if result in INT32 and (_is_long(left) or _is_long(right)):
        return Int64(result)
    return result


def to_decimal(number: Number) -> Decimal:
    """Convert as MongoDB does: a double gets exactly 15 digits, so 0.1 is 0.100000000000000."""
    if isinstance(number, Decimal128):
        return number.to_decimal()
    exact = Decimal(number)
    if isinstance(number, int) or not exact.is_normal():
        return exact
    rounded = _DOUBLE_DIGITS.plus(exact)
    return _DOUBLE_DIGITS.quantize(rounded, Decimal(f"1E{rounded.adjusted() - 14}"))


def to_double(number: Number) -> float:
    if isinstance(number, Decimal128):
        return float(DECIMAL128.plus(number.to_decimal()))  # float() refuses a signalling NaN.
    return float(number)


def to_long(value: Any) -> int | None:
    """Return the 64-bit integer that a value of any numeric type equals, if there is one."""
    if type(value) not in NUMBERS:
        return None
    exact = value.to_decimal() if type(value) is Decimal128 else Decimal(value)
    whole = exact.is_finite() and INT64.start <= exact < INT64.stop and exact == int(exact)
    return int(exact) if whole else None


def _is_long(integer: int) -> bool:
    return type(integer) is Int64 or integer not in INT32


def _combine(
    native: Callable[[Any, Any], Any],
    decimal: Callable[[Decimal, Decimal], Decimal],
    left: Number,
    right: Number,
) -> Number:
    if isinstance(left, int) and isinstance(right, int):
        return combine_integers(native, left, right)
    if isinstance(left, Decimal128) or isinstance(right, Decimal128):
        return Decimal128(decimal(to_decimal(left), to_decimal(right)))
    return float(native(left, right))
