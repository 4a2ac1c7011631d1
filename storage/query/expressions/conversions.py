"""The expression operators that convert between types."""

import base64
import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from bson import Binary, Decimal128, Int64, ObjectId, Timestamp
from bson.binary import UUID_SUBTYPE
from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import INT32, INT64
from storage.query.arguments import (
    ABSENT,
    ANY,
    NOT_NULL,
    Form,
    Unfit,
    expected,
    int32,
    of_type,
    one_of,
)
from storage.query.arithmetic import NUMBERS, to_decimal, to_double, to_long
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.date_text import format_date, parse_date
from storage.query.expressions.dates import milliseconds
from storage.query.expressions.declarations import call, function, named, syntax
from storage.query.expressions.values import is_null, is_true, or_null
from storage.query.hashing import hashed
from storage.query.paths import MISSING
from storage.query.types import type_name, types_named

_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_REAL = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,9})?|inf(inity)?|nan)", re.I)
#: Unlike `arithmetic.DECIMAL128`, this context raises an error on overflow.
_DECIMAL128 = Context(prec=34, Emin=-6143, Emax=6144, clamp=1)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
#: For each format of binary data: how it is read from text, and how it is written.
_FORMATS: dict[str, tuple[Callable[[str], bytes], Callable[[bytes], bytes]]] = {
    "base64": (partial(base64.b64decode, validate=True), base64.b64encode),
    "base64url": (
        lambda it: base64.b64decode(it + "=" * (-len(it) % 4), "-_", validate=True),
        lambda it: base64.urlsafe_b64encode(it).rstrip(b"="),
    ),
    "hex": (partial(base64.b16decode, casefold=True), base64.b16encode),
    "utf8": (str.encode, bytes),
    "uuid": (
        lambda it: UUID(it if _UUID.fullmatch(it) else "").bytes,
        lambda it: str(UUID(bytes=bytes(it))).encode(),
    ),
}
_FORMAT = one_of([*_FORMATS, "auto"], 4341114, 4341125).or_none
_SUBTYPE = int32(4341108, 4341106).that(
    lambda it: it in range(9) or it in range(128, 256), 4341107, "a subtype"
)


class _Target(NamedTuple):
    type: str
    subtype: int = 0


def to_string(value: Any) -> str:
    if type(value) is bool:
        return str(value).lower()
    if type(value) is float:
        return repr(value).removesuffix(".0").replace("inf", "Infinity").replace("nan", "NaN")
    if type(value) is DatetimeMS:
        return format_date(int(value))
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, bytes):
        return _from_binary(value, "auto")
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


def to_int64(value: Any) -> Int64:
    if (whole := int(_numeric(value, _INTEGER))) not in INT64:
        raise ValueError
    return Int64(whole)


def _to_int(value: Any) -> int:
    if type(value) is DatetimeMS or (whole := int(to_int64(value))) not in INT32:
        raise ValueError
    return whole


def to_float(value: Any) -> float:
    exact = _numeric(value, _REAL)
    result = to_double(value) if type(value) in NUMBERS else float(exact)
    if (math.isinf(result) and exact.is_finite()) or (not result and exact):
        raise ValueError
    return result


def to_decimal128(value: Any) -> Decimal128:
    exact = to_decimal(value) if type(value) is float else _numeric(value, _REAL)
    if (result := _DECIMAL128.create_decimal(exact)).is_zero() and exact:
        raise ValueError
    return Decimal128(result)


def _to_date(value: Any) -> DatetimeMS:
    if isinstance(value, str):
        return DatetimeMS(parse_date(value))
    if type_name(value) in ("long", "double", "decimal"):
        return DatetimeMS(int(to_int64(value)))
    return DatetimeMS(milliseconds(Mongo.ConversionFailure, value))


def to_object_id(value: Any) -> ObjectId:
    if not isinstance(value, str | ObjectId) or not ObjectId.is_valid(value):
        raise ValueError
    return ObjectId(value)


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": is_true,
    "int": _to_int,
    "long": to_int64,
    "double": to_float,
    "decimal": to_decimal128,
    "string": to_string,
    "date": _to_date,
    "objectId": to_object_id,
}


def _subtype_of(value: bytes) -> int:
    return value.subtype if type(value) is Binary else 0


def _from_binary(value: bytes, format: str) -> str:
    is_uuid = _subtype_of(value) == UUID_SUBTYPE and len(value) == 16
    if format == "uuid" and not is_uuid:
        raise ValueError
    return _FORMATS[("uuid" if is_uuid else "base64") if format == "auto" else format][1](
        value
    ).decode()


def _to_binary(value: Any, subtype: int, format: str) -> bytes:
    if isinstance(value, bytes) and (_subtype_of(value) < 128) == (subtype < 128):
        data = bytes(value)
    elif isinstance(value, str) and (format == "uuid") == (subtype == UUID_SUBTYPE):
        data = _FORMATS[format][0](value)
    else:
        raise ValueError
    return Binary(data, subtype) if subtype else data


def _convert(to: _Target, format: str | None, value: Any) -> Any:
    needs_format = {type_name(value), to.type} == {"string", "binData"}
    if needs_format and format is None:
        raise Unfit(4341115, "needs a format to convert between text and binary data")
    try:
        if to.type == "binData":
            return _to_binary(value, to.subtype, format or "")
        return _from_binary(value, format or "") if needs_format else _CONVERSIONS[to.type](value)
    except (ArithmeticError, KeyError, ValueError):
        raise Unfit(Mongo.ConversionFailure, f"cannot convert {show(value)} to {to.type}") from None


for _to in _CONVERSIONS:
    function(f"$to{_to[0].upper()}{_to[1:]}", NOT_NULL, arity=50723)(
        partial(_convert, _Target(_to), "auto")
    )
function("$toUUID", NOT_NULL, arity=50723)(
    partial(_convert, _Target("binData", UUID_SUBTYPE), "uuid")
)
function("$type", ANY)(type_name)
function("$isNumber", ANY)(lambda value: type(value) in NUMBERS)
function("$tsSecond", of_type((Timestamp,), 5687301, "a timestamp"))(lambda it: Int64(it.time))
function("$tsIncrement", of_type((Timestamp,), 5687302, "a timestamp"))(lambda it: Int64(it.inc))


@syntax("$toHashedIndexKey")
def _hash(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    return call(name, lambda it: Int64(hashed(or_null(it))), [compiler.compile(operand)], [ANY])


@function(
    "$binarySize",
    NOT_NULL.that(lambda it: isinstance(it, str | bytes), 51276, "text or binary data"),
)
def _size(value: str | bytes) -> int:
    return len(value.encode() if isinstance(value, str) else value)


def _target(to: Any) -> _Target | None:
    subtype = 0
    if isinstance(to, dict):
        to, subtype = to.get("type", MISSING), to.get("subtype", 0)
    elif is_null(to):
        return None
    if len(names := types_named(to)) != 1 and to != "missing" and to_long(to) != 0:
        raise expected(
            Mongo.BadValue if type(to) is str else Mongo.FailedToParse,
            "a type's name or number",
            to,
        )
    return _Target(
        names[0] if names else "missing", _SUBTYPE.read(subtype) if names == ("binData",) else 0
    )


@named(
    "$convert",
    Form(
        Mongo.FailedToParse,
        Mongo.FailedToParse,
        input=ANY.needed(Mongo.FailedToParse),
        to=ANY.then(_target).needed(Mongo.FailedToParse),
        format=ANY.optional(None),
        onError=ANY,
        onNull=ANY.optional(None),
    ),
)
def _convert_or(value: Any, to: _Target | None, format: Any, on_error: Any, on_null: Any) -> Any:
    if is_null(value) or to is None:
        return on_null if is_null(value) else None
    try:
        return _convert(to, _FORMAT.read(format), value)
    except Unfit as unfit:
        if on_error is ABSENT or unfit.number != Mongo.ConversionFailure:
            raise
        return on_error
