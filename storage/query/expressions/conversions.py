"""The expression operators that convert between types."""

import base64
import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any

from bson import Binary, Decimal128, Int64, ObjectId
from bson.binary import UUID_SUBTYPE
from bson.datetime_ms import DatetimeMS

from schemas.extjson import show
from schemas.values import INT32, INT64
from storage.query.arithmetic import NUMBERS, to_decimal, to_double
from storage.query.expressions.compiler import ABSENT, function, named
from storage.query.expressions.dates import format_date, milliseconds, parse_text
from storage.query.expressions.values import ExpressionError, expected, is_null, is_true
from storage.query.types import type_name, types_named

_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_REAL = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,9})?|inf(inity)?|nan)", re.I)
_DECIMAL128 = Context(prec=34, Emin=-6143, Emax=6144, clamp=1)


def to_string(value: Any) -> str:
    if type(value) is bool:
        return str(value).lower()
    if type(value) is float:
        return repr(value).removesuffix(".0").replace("inf", "Infinity").replace("nan", "NaN")
    if type(value) is DatetimeMS:
        return str(format_date(value))
    if isinstance(value, int):
        return str(int(value))
    if type(value) is Binary and value.subtype == UUID_SUBTYPE:
        return str(value.as_uuid())
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not isinstance(value, str | Decimal128 | ObjectId):
        raise ValueError
    return str(value)


def _numeric(value: Any, spelling: re.Pattern[str]) -> Decimal:
    if type(value) is Decimal128:
        return value.to_decimal()
    if isinstance(value, int | float) or (isinstance(value, str) and spelling.fullmatch(value)):
        return Decimal(value)
    if type(value) is not DatetimeMS:
        raise ValueError
    return Decimal(int(value))


def _to_long(value: Any) -> Int64:
    if (whole := int(_numeric(value, _INTEGER))) not in INT64:
        raise ValueError
    return Int64(whole)


def _to_int(value: Any) -> int:
    if type(value) is DatetimeMS or (whole := int(_to_long(value))) not in INT32:
        raise ValueError
    return whole


def _to_double(value: Any) -> float:
    exact = _numeric(value, _REAL)
    result = to_double(value) if type(value) in NUMBERS else float(exact)
    if math.isinf(result) and exact.is_finite():
        raise ValueError
    return result


def _to_decimal(value: Any) -> Decimal128:
    exact = to_decimal(value) if type(value) is float else _numeric(value, _REAL)
    return Decimal128(_DECIMAL128.create_decimal(exact))


def _to_date(value: Any) -> DatetimeMS:
    if isinstance(value, str):
        return parse_text(value)
    if type_name(value) in ("long", "double", "decimal"):
        return DatetimeMS(int(_to_long(value)))
    return DatetimeMS(milliseconds(value))


def _to_object_id(value: Any) -> ObjectId:
    if not isinstance(value, str | ObjectId) or not ObjectId.is_valid(value):
        raise ValueError
    return ObjectId(value)


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": is_true,
    "int": _to_int,
    "long": _to_long,
    "double": _to_double,
    "decimal": _to_decimal,
    "string": to_string,
    "date": _to_date,
    "objectId": _to_object_id,
}


def _convert(to: str, value: Any) -> Any:
    try:
        return _CONVERSIONS[to](value)
    except (ArithmeticError, ExpressionError, KeyError, ValueError):
        raise ExpressionError(f"cannot convert {show(value)} to {to}") from None


for _to in _CONVERSIONS:
    function(f"$to{_to[0].upper()}{_to[1:]}", 1)(partial(_convert, _to))
function("$type", 1, nulls=True)(type_name)


@named("$convert", ("input", "to"), ("onError", "onNull"))
def _convert_or(value: Any, to: Any, on_error: Any, on_null: Any) -> Any:
    if not is_null(to) and len(types_named(to)) != 1:
        raise expected("a type's name or number", to)
    if is_null(value) or is_null(to):
        return on_null if is_null(value) and on_null is not ABSENT else None
    try:
        return _convert(types_named(to)[0], value)
    except ExpressionError:
        if on_error is ABSENT:
            raise
        return on_error
