"""The operators that take a value as a whole. Each checks its operand, and returns its Change."""

import operator
from collections.abc import Callable
from typing import Any

from bson import Decimal128, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.extjson import show
from storage.query import arithmetic
from storage.query.arithmetic import INTEGERS, NUMBERS, Number
from storage.query.collation import collated_key
from storage.query.paths import MISSING, Parts, descend
from storage.query.update.context import Cast, Change, Run, UpdateError
from storage.query.update.slots import Blocked, child

_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def assign(operand: Any, cast: Cast) -> Change:
    return lambda value, run: run.copy(operand)


def assign_on_insert(operand: Any, cast: Cast) -> Change:
    return lambda value, run: run.copy(operand) if run.inserting else value


def unset(operand: Any, cast: Cast) -> Change:
    return lambda value, run: MISSING


def increment(operand: Any, cast: Cast) -> Change:
    _require_number(operand)
    return lambda value, run: (
        operand if value is MISSING else _calculate(arithmetic.add, value, operand)
    )


def multiply(operand: Any, cast: Cast) -> Change:
    _require_number(operand)
    return lambda value, run: (
        arithmetic.multiply(operand, 0)
        if value is MISSING
        else _calculate(arithmetic.multiply, value, operand)
    )


def divide(operand: Any, cast: Cast) -> Change:
    _require_number(operand)
    if arithmetic.to_long(operand) == 0:
        raise UpdateError.expected("a divisor other than zero", operand)

    def change(value: Any, run: Run) -> float:
        if value is MISSING:
            return 0.0
        _require_number(value)
        return arithmetic.to_double(arithmetic.divide(value, operand))

    return change


def extreme(beats: Callable[[bytes, bytes], bool], operand: Any, cast: Cast) -> Change:
    if cast:
        operand = cast(operand)
    key = collated_key(operand)
    return lambda value, run: (
        run.copy(operand) if value is MISSING or beats(key, collated_key(value)) else value
    )


def current_date(operand: Any, cast: Cast) -> Change:
    if type(operand) is bool or operand == {"$type": "date"}:
        return lambda value, run: DatetimeMS(run.now)
    if operand == {"$type": "timestamp"}:
        return lambda value, run: Timestamp(run.now // 1000, run.now % 1000 + 1)
    raise UpdateError.expected('true, {"$type": "date"} or {"$type": "timestamp"}', operand)


def bit(operand: Any, cast: Cast) -> Change:
    if not isinstance(operand, dict) or not operand or operand.keys() - _BITWISE:
        raise UpdateError.expected('an object of "and", "or" or "xor"', operand)
    for mask in operand.values():
        _require_integer(mask)

    def change(value: Any, run: Run) -> Any:
        if value is MISSING:
            value = 0
        _require_integer(value)
        for name, mask in operand.items():
            value = arithmetic.combine_integers(_BITWISE[name], value, mask)
        return value

    return change


def reserve(operand: Any, cast: Cast) -> Change:
    """Return the Change at a $rename's source. It only keeps other operators off that path."""
    if type(operand) is not str:
        raise UpdateError.expected("the new name as a string", operand)
    return lambda value, run: value


def move(source: Parts, target: Parts) -> Change:
    """Return the Change at a $rename's target, which takes the value away from its source."""

    def change(value: Any, run: Run) -> Any:
        parent = _parent(run.document, source)
        if parent is MISSING:
            return value
        if descend(run.document, source)[1] or descend(run.document, target)[1]:
            raise UpdateError(f"{show('.'.join(source))} cannot be moved into or out of an array")
        run.moved.append(list(source))
        return parent.pop(source[-1])

    return change


def _parent(value: Any, source: Parts) -> Any:
    """Return the object or array that holds `source`, or MISSING if none does."""
    for part in source:
        parent, value = value, child(value, part)
        if type(value) is Blocked:
            raise UpdateError(
                f"{show('.'.join(source))} cannot be reached, as {value.reason}",
                Mongo.PathNotViable,
            )
        if value is MISSING:
            return MISSING
    return parent


def _calculate(operation: Callable[[Number, Number], Number], value: Any, operand: Any) -> Any:
    _require_number(value)
    try:
        result = operation(value, operand)
    except OverflowError:
        raise UpdateError(
            f"the result for {show(value)} and {show(operand)} overflows 64 bits"
        ) from None
    # An equal result keeps the old value, so 0.0 keeps its sign and a decimal keeps its digits.
    if type(value) is type(result) is Decimal128:
        return value if arithmetic.to_decimal(result) == value.to_decimal() else result
    return value if type(value) is type(result) and result == value else result


def _require_number(value: Any) -> None:
    if type(value) not in NUMBERS:
        raise UpdateError.expected("a number", value, Mongo.TypeMismatch)


def _require_integer(value: Any) -> None:
    if type(value) not in INTEGERS:
        raise UpdateError.expected("an integer", value)
