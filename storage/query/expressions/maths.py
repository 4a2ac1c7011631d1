"""The arithmetic expression operators. A long that overflows becomes a double, as in MongoDB."""

import math
import operator
from collections.abc import Callable
from decimal import (
    ROUND_CEILING,
    ROUND_DOWN,
    ROUND_FLOOR,
    ROUND_HALF_EVEN,
    ROUND_HALF_UP,
    Decimal,
)
from functools import partial, reduce
from typing import Any

from bson import Decimal128, Int64
from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.values import INT64
from storage.query import arithmetic
from storage.query.arguments import Argument, Unfit, coerced_long, expected, int32, numeric, of_type
from storage.query.arithmetic import (
    DECIMAL128,
    INTEGERS,
    NUMBERS,
    WIDE,
    combine_integers,
    to_decimal,
    to_double,
)
from storage.query.expressions.declarations import function

NUMBER = numeric(28765)
NUMBER_OR_DATE = of_type((*NUMBERS, DatetimeMS), Mongo.TypeMismatch, "a number or a date")
_INTEGER = of_type(INTEGERS, Mongo.TypeMismatch, "an int or a long")
_PLACES = (
    coerced_long(16004)
    .then(int32(51082).read)
    .that(lambda places: -20 <= places <= 100, 51083, "from -20 to 100 places")
    .optional(0)
)


def _positive(argument: Argument, number: int) -> Argument:
    return argument.that(lambda it: _is_nan(it) or to_decimal(it) > 0, number, "a positive number")


def _is_nan(value: Any) -> bool:
    return to_decimal(value).is_nan()


def _widening(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    try:
        return combine(left, right)
    except OverflowError:
        return combine(float(left), right)


def _negated(value: Any) -> Any:
    if type(value) is Decimal128:
        return Decimal128(value.to_decimal().copy_negate())
    return _widening(arithmetic.multiply, -1, value)


def _shifted(date: DatetimeMS, milliseconds: Any) -> DatetimeMS:
    exact = Decimal(milliseconds) if type(milliseconds) is float else to_decimal(milliseconds)
    rounding = ROUND_HALF_UP if type(milliseconds) is float else ROUND_HALF_EVEN
    time = int(date) + int(exact.to_integral_value(rounding))
    if time not in INT64 or abs(exact) >= INT64.stop:
        raise OverflowError
    return DatetimeMS(time)


@function("$add", more=NUMBER_OR_DATE, in_turn=True)
def add(*values: Any) -> Any:
    dates = [value for value in values if type(value) is DatetimeMS]
    if len(dates) > 1:
        raise Unfit(16612, "takes at most one date")
    numbers = [value for value in values if type(value) is not DatetimeMS]
    total = reduce(partial(_widening, arithmetic.add), numbers, 0)
    return _shifted(dates[0], total) if dates else total


@function("$subtract", NUMBER_OR_DATE, NUMBER_OR_DATE)
def subtract(left: Any, right: Any) -> Any:
    if type(left) is not DatetimeMS:
        if type(right) is DatetimeMS:
            raise Unfit(Mongo.TypeMismatch, "cannot take a date from a number")
        if type(left) in INTEGERS and type(right) in INTEGERS:
            return _widening(_difference, left, right)
        if Decimal128 in (type(left), type(right)):
            return Decimal128(DECIMAL128.subtract(to_decimal(left), to_decimal(right)))
        return float(left) - float(right)
    if type(right) is DatetimeMS:
        return Int64(combine_integers(int.__sub__, int(left), int(right)))
    return _shifted(left, _negated(right))


def _difference(left: Any, right: int) -> Any:
    return left - right if type(left) is float else combine_integers(int.__sub__, left, right)


@function("$multiply", more=numeric(), in_turn=True)
def multiply(*values: Any) -> Any:
    return reduce(partial(_widening, arithmetic.multiply), values, 1)


@function("$divide", numeric(), numeric())
def divide(left: Any, right: Any) -> Any:
    if to_decimal(right).is_zero():
        raise Unfit(Mongo.BadValue, "cannot divide by zero")
    return arithmetic.divide(left, right)


@function("$mod", numeric(16611), numeric(16611))
def mod(left: Any, right: Any) -> Any:
    kinds = {type(left), type(right)}
    if to_decimal(right).is_zero():
        raise Unfit(5733415 if Decimal128 in kinds else 16610, "cannot divide by zero")
    if Decimal128 in kinds:
        return Decimal128(WIDE.remainder(to_decimal(left), to_decimal(right)))
    if float in kinds:
        return math.nan if math.isinf(left) else math.fmod(left, right)
    return combine_integers(lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1), left, right)


@function("$abs", NUMBER)
def _abs(value: Any) -> Any:
    if type(value) is Decimal128:
        return Decimal128(value.to_decimal().copy_abs())
    if type(value) in INTEGERS and value == INT64.start:
        raise expected(28680, "any long but the least", value)
    return abs(value) if type(value) is float else combine_integers(lambda a, _: abs(a), value, 0)


def rounded(rounding: str, value: Any, places: int = 0) -> Any:
    kind = type(value)
    exact = value.to_decimal() if kind is Decimal128 else DECIMAL128.plus(Decimal(value))
    if not exact.is_finite():
        return value
    result = exact.quantize(Decimal(1).scaleb(-places), rounding, WIDE)
    if kind is Decimal128:
        return Decimal128(DECIMAL128.create_decimal(result))
    if kind is float:
        return math.copysign(float(result), value)
    if int(result) not in INT64:
        raise expected(51080, "a long that stays one when it is rounded", value)
    return combine_integers(lambda *_: int(result), value, 0)


function("$round", numeric(51081), _PLACES, in_turn=True)(partial(rounded, ROUND_HALF_EVEN))
function("$trunc", numeric(51081), _PLACES, in_turn=True)(partial(rounded, ROUND_DOWN))


def _whole(rounding: str, value: Any) -> Any:
    if type(value) is Decimal128:  # One of more than 34 whole digits gives NaN.
        return Decimal128(value.to_decimal().quantize(Decimal(1), rounding, DECIMAL128))
    return rounded(rounding, value)


function("$ceil", NUMBER)(partial(_whole, ROUND_CEILING))
function("$floor", NUMBER)(partial(_whole, ROUND_FLOOR))


@function("$pow", numeric(28762), numeric(28763))
def _pow(base: Any, exponent: Any) -> Any:
    kinds = {type(base), type(exponent)}
    x, y = to_double(base), to_double(exponent)
    if to_decimal(base).is_zero() and not _is_nan(exponent) and to_decimal(exponent) < 0:
        raise Unfit(28764, "cannot raise 0 to a negative power")
    if Decimal128 in kinds:
        base, exponent = to_decimal(base), to_decimal(exponent)
        if exponent.is_infinite() or (
            base.is_infinite() and exponent != exponent.to_integral_value()
        ):
            base = base.copy_abs()
        is_one = exponent.is_zero() or (base.is_finite() and base == 1)
        return Decimal128(Decimal(1) if is_one else DECIMAL128.power(base, exponent))
    if float not in kinds and (abs(x) <= 1 or 0 <= y < 64) and base ** abs(exponent) in INT64:
        return combine_integers(lambda a, b: int(a ** abs(b)), base, exponent)
    try:
        return math.pow(x, y)
    except OverflowError:
        return -math.inf if x < 0 and y % 2 == 1 else math.inf
    except ValueError:
        return math.nan


def real(
    double: Callable[[float], float], decimal: Callable[[Decimal], Decimal], value: Any
) -> Any:
    """Apply a function that gives a decimal for a decimal, and otherwise a double."""
    if type(value) is Decimal128:
        return Decimal128(decimal(value.to_decimal()))
    try:
        return double(float(value))
    except OverflowError:
        return double(math.copysign(math.inf, value))


_NOT_NEGATIVE = NUMBER.that(
    lambda it: _is_nan(it) or to_decimal(it) >= 0, 28714, "no negative number"
)
function("$sqrt", _NOT_NEGATIVE)(partial(real, math.sqrt, DECIMAL128.sqrt))
function("$exp", NUMBER)(partial(real, math.exp, DECIMAL128.exp))
function("$ln", _positive(NUMBER, 28766))(partial(real, math.log, DECIMAL128.ln))
function("$log10", _positive(NUMBER, 28761))(partial(real, math.log10, DECIMAL128.log10))


@function("$log", numeric(28756), numeric(28757))
def _log(value: Any, base: Any) -> Any:
    x, y = to_decimal(value), to_decimal(base)
    is_decimal = Decimal128 in (type(value), type(base)) and all(
        not it.is_nan() and it > 0 for it in (x, y)
    )
    if not is_decimal or y == 1:
        if to_double(value) <= 0:
            raise expected(28758, "a positive number", value)
        if to_double(base) <= 0 or to_double(base) == 1:
            raise expected(28759, "a positive base other than 1", base)
        return math.log(to_double(value)) / math.log(to_double(base))
    return Decimal128(DECIMAL128.divide(*(DECIMAL128.ln(to_decimal(n)) for n in (value, base))))


def _bits(operation: Callable[[int, int], int], start: int, *values: int) -> int:
    return reduce(partial(combine_integers, operation), values, start)


function("$bitAnd", more=_INTEGER, in_turn=True)(partial(_bits, operator.and_, -1))
function("$bitOr", more=_INTEGER, in_turn=True)(partial(_bits, operator.or_, 0))
function("$bitXor", more=_INTEGER, in_turn=True)(partial(_bits, operator.xor, 0))
function("$bitNot", NUMBER.then(_INTEGER.read))(partial(_bits, operator.xor, -1))
