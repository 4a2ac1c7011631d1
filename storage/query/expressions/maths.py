"""The arithmetic expression operators. A long that overflows becomes a double, as in MongoDB."""

import math
from collections.abc import Callable
from decimal import (
    ROUND_CEILING,
    ROUND_DOWN,
    ROUND_FLOOR,
    ROUND_HALF_EVEN,
    ROUND_HALF_UP,
    Context,
    Decimal,
)
from functools import partial, reduce
from typing import Any

from bson import Decimal128, Int64
from bson.datetime_ms import DatetimeMS

from schemas.values import INT64
from storage.budget import paced
from storage.query import arithmetic
from storage.query.arithmetic import combine_integers, to_decimal, to_double
from storage.query.expressions.accumulators import ACCUMULATORS
from storage.query.expressions.compiler import function
from storage.query.expressions.values import ExpressionError, expected, integer, number

#: This context has enough digits for the whole quotient of any two decimals.
_WIDE = Context(prec=12_400, traps=[])


def _widening(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    try:
        return combine(left, number(right))
    except OverflowError:
        return combine(float(left), right)


def _negated(value: Any) -> Any:
    return _widening(arithmetic.multiply, -1, value)


def _shifted(date: DatetimeMS, milliseconds: Any) -> DatetimeMS:
    exact = Decimal(milliseconds) if type(milliseconds) is float else to_decimal(milliseconds)
    rounding = ROUND_HALF_UP if type(milliseconds) is float else ROUND_HALF_EVEN
    time = int(date) + int(exact.to_integral_value(rounding))
    if time not in INT64:
        raise OverflowError
    return DatetimeMS(time)


@function("$add", 0, math.inf)
def _add(*values: Any) -> Any:
    dates = [value for value in values if type(value) is DatetimeMS]
    if len(dates) > 1:
        raise ExpressionError("takes at most one date")
    numbers = (value for value in values if type(value) is not DatetimeMS)
    total = reduce(partial(_widening, arithmetic.add), numbers, 0)
    return _shifted(dates[0], total) if dates else total


@function("$subtract", 2)
def _subtract(left: Any, right: Any) -> Any:
    if type(left) is not DatetimeMS:
        if type(left) in arithmetic.INTEGERS and type(right) in arithmetic.INTEGERS:
            return _widening(_difference, left, right)
        return arithmetic.add(number(left), _negated(right))
    if type(right) is DatetimeMS:
        return Int64(combine_integers(int.__sub__, int(left), int(right)))
    return _shifted(left, _negated(right))


def _difference(left: Any, right: int) -> Any:
    return left - right if type(left) is float else combine_integers(int.__sub__, left, right)


@function("$multiply", 0, math.inf)
def _multiply(*values: Any) -> Any:
    return reduce(partial(_widening, arithmetic.multiply), values, 1)


def _divisor(value: Any) -> Any:
    if to_decimal(number(value)).is_zero():
        raise ExpressionError("cannot divide by zero")
    return value


@function("$divide", 2)
def _divide(left: Any, right: Any) -> Any:
    return arithmetic.divide(number(left), _divisor(right))


@function("$mod", 2)
def _mod(left: Any, right: Any) -> Any:
    kinds = {type(number(left)), type(_divisor(right))}
    if Decimal128 in kinds:
        return Decimal128(_WIDE.remainder(to_decimal(left), to_decimal(right)))
    if float in kinds:
        return math.nan if math.isinf(left) else math.fmod(left, right)
    return combine_integers(lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1), left, right)


@function("$abs", 1)
def _abs(value: Any) -> Any:
    if type(number(value)) is Decimal128:
        return Decimal128(value.to_decimal().copy_abs())
    return abs(value) if type(value) is float else combine_integers(lambda a, _: abs(a), value, 0)


def _rounded(rounding: str, value: Any, places: Any = 0) -> Any:
    kind = type(number(value))
    if not -20 <= (places := integer(places)) <= 100:
        raise expected("from -20 to 100 places", places)
    exact = value.to_decimal() if kind is Decimal128 else arithmetic.DECIMAL128.plus(Decimal(value))
    if not exact.is_finite():
        return value
    result = exact.quantize(Decimal(1).scaleb(-places), rounding, _WIDE)
    if kind is Decimal128:
        return Decimal128(arithmetic.DECIMAL128.create_decimal(result))
    if kind is float:
        return math.copysign(float(result), value)
    return combine_integers(lambda *_: int(result), value, 0)


function("$round", 1, 2)(partial(_rounded, ROUND_HALF_EVEN))
function("$trunc", 1, 2)(partial(_rounded, ROUND_DOWN))
function("$ceil", 1)(partial(_rounded, ROUND_CEILING))
function("$floor", 1)(partial(_rounded, ROUND_FLOOR))


@function("$pow", 2)
def _pow(base: Any, exponent: Any) -> Any:
    kinds = {type(number(base)), type(number(exponent))}
    x, y = to_double(base), to_double(exponent)
    if x == 0 and y < 0:
        raise ExpressionError("cannot raise 0 to a negative power")
    if Decimal128 in kinds:
        return Decimal128(arithmetic.DECIMAL128.power(to_decimal(base), to_decimal(exponent)))
    if float not in kinds and (abs(x) <= 1 or 0 <= y < 64) and base ** abs(exponent) in INT64:
        return combine_integers(lambda a, b: int(a ** abs(b)), base, exponent)
    try:
        return math.pow(x, y)
    except OverflowError:
        return -math.inf if x < 0 and y % 2 == 1 else math.inf
    except ValueError:
        return math.nan


def _real(
    double: Callable[[float], float], decimal: Callable[[Decimal], Decimal], value: Any
) -> Any:
    try:
        # This call runs for a decimal too, because it refuses a value outside the domain.
        result = double(to_double(number(value)))
    except OverflowError:
        result = math.inf
    return Decimal128(decimal(value.to_decimal())) if type(value) is Decimal128 else result


function("$sqrt", 1)(partial(_real, math.sqrt, arithmetic.DECIMAL128.sqrt))
function("$exp", 1)(partial(_real, math.exp, arithmetic.DECIMAL128.exp))
function("$ln", 1)(partial(_real, math.log, arithmetic.DECIMAL128.ln))
function("$log10", 1)(partial(_real, math.log10, arithmetic.DECIMAL128.log10))


@function("$log", 2)
def _log(value: Any, base: Any) -> Any:
    result = math.log(to_double(number(value))) / math.log(to_double(number(base)))
    if Decimal128 not in (type(value), type(base)):
        return result
    return Decimal128(
        arithmetic.DECIMAL128.divide(
            *(arithmetic.DECIMAL128.ln(to_decimal(n)) for n in (value, base))
        )
    )


def _accumulated(name: str, *values: Any) -> Any:
    accumulator = ACCUMULATORS[name]()
    for value in paced(values[0]) if len(values) == 1 and type(values[0]) is list else values:
        accumulator.add(value)
    return accumulator.result()


for _name in ("$sum", "$avg", "$min", "$max"):
    function(_name, 0, math.inf, nulls=True)(partial(_accumulated, _name))
