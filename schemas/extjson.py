"""Parsing and printing JSON, including MongoDB's Extended JSON v2.

orjson does the parsing and printing. This module corrects what orjson would get wrong (it rounds
large integers, prints NaN as null and refuses a BOM), and walks a value only when a search of the
raw bytes shows that a correction may be needed. bson's own `json_util` is not used: it reads
`{"$regex": …}` and `{"$ref": …}` as types, but a filter needs the first to be an operator, and a
document needs the second to be a plain object.
"""

import base64
import json
import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from typing import Any

import orjson
from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS
from bson.errors import BSONError

from native.kernels import date_text, json_hazards, parse_date
from schemas.errors import Code, Problem
from schemas.values import (
    INT32,
    INT64,
    MAX_DEPTH,
    MAX_REQUEST_DEPTH,
    JavaScript,
    check_depth,
    too_deep,
)

_INTEGER = re.compile(r"-?[0-9]{1,19}")
_REGEX_FLAGS = {"i": re.I, "l": re.L, "m": re.M, "s": re.S, "u": re.U, "x": re.X}


def loads(text: bytes, malformed: Code = Code.INVALID_DOCUMENT) -> Any:
    """Parse canonical or relaxed Extended JSON.

    A bad type wrapper, such as an invalid `{"$oid": …}`, raises a Problem with the code
    `malformed`.
    """
    text = text.removeprefix(b"\xef\xbb\xbf")
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise too_deep() from None
        if "infinity" in error.msg:
            detail = f"The number at character {error.pos} does not fit in 64 bits."
            raise Problem(Code.LIMIT_EXCEEDED, detail) from None
        raise Problem(Code.MALFORMED_JSON, f"This is not valid JSON: {error}.") from None
    hazards = json_hazards(text, MAX_DEPTH)
    if hazards is None:
        return value
    is_deep, has_long_number, has_dollar = hazards
    if is_deep:
        check_depth(value, MAX_REQUEST_DEPTH)
    if has_long_number:
        value = json.loads(text, parse_int=_exact_integer)
    elif not has_dollar:
        return value
    try:
        return _revive(value)
    except _Unreadable as error:
        raise error.problem(malformed) from None


def loads_each(texts: list[bytes]) -> list[Any]:
    """Parse many texts as `loads` does, and faster where all of them are plain JSON."""
    if not any(map(json_hazards, texts, repeat(MAX_DEPTH))):
        with suppress(orjson.JSONDecodeError):  # `loads`, below, reports the error.
            return list(map(orjson.loads, texts))
    return list(map(loads, texts))


def dumps(value: Any) -> bytes:
    """Print the relaxed form, which does not tell a small long from an int."""
    text = _print(value)
    return _print(_spell(value, False)) if b"null" in text else text


def dumps_exact(value: Any) -> bytes:
    """Print the relaxed form, but with `$numberLong` where a type would otherwise be lost."""
    return _print(_spell(value, True))


def documents_answer(documents: list[bytes], **others: Any) -> bytes:
    """Build a `{"documents": [...]}` response body from documents that are already JSON."""
    rest = b"," + orjson.dumps(others)[1:] if others else b"}"
    parts = documents.copy() or [b""]
    parts[0] = b'{"documents":[' + parts[0]
    parts[-1] += b"]" + rest
    return b",".join(parts)


def show(value: Any, limit: int = 100) -> str:
    """Quote a value in a message."""
    try:
        text = dumps(value).decode()
    except TypeError:
        text = ascii(value)
    return text if len(text) <= limit else text[:limit] + "…"


def regex_options(regex: Regex[Any]) -> str:
    return "".join(letter for letter, flag in _REGEX_FLAGS.items() if regex.flags & flag)


class _Oversized(str):
    """An integer beyond 64 bits, kept as text until `_revive` can report its path in an error."""


class _Unreadable(Exception):
    def __init__(self, detail: str, code: Code | None = None) -> None:
        self.detail = detail
        self.code = code
        self.path: list[str | int] = []

    def problem(self, malformed: Code) -> Problem:
        problem = Problem(self.code or malformed, self.detail)
        if self.path and isinstance(self.path[0], int):
            problem.at(index=self.path.pop(0))
        return problem.at(path=".".join(map(str, self.path))) if self.path else problem


def _exact_integer(text: str) -> int | _Oversized:
    return int(text) if len(text) <= 20 and int(text) in INT64 else _Oversized(text)


def _revive(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        if not _READERS.keys().isdisjoint(value):
            return _unwrap(value)
        children = value.items()
    elif kind is list:
        children = enumerate(value)
    elif kind is _Oversized:
        detail = f"The integer {value[:60]} does not fit in a signed 64 bits."
        raise _Unreadable(detail, Code.LIMIT_EXCEEDED)
    else:
        return value
    for name, child in children:
        if type(child) in (dict, list, _Oversized):
            try:
                value[name] = _revive(child)
            except _Unreadable as error:
                error.path.insert(0, name)
                raise
    return value


def _unwrap(wrapper: dict[str, Any]) -> Any:
    name = next(name for name in wrapper if name in _READERS)
    read, expected = _READERS[name]
    try:
        match wrapper:
            case {"$binary": str(data), "$type": str(subtype)} if len(wrapper) == 2:
                return _binary({"base64": data, "subType": subtype})
        if len(wrapper) == 1:
            return read(wrapper[name])
    except (ArithmeticError, AttributeError, BSONError, LookupError, TypeError, ValueError):
        pass
    raise _Unreadable(f"{show(wrapper)} is not valid: {name} stands alone and takes {expected}.")


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _integer(text: Any, bounds: range) -> int:
    _require(_INTEGER.fullmatch(text) is not None and int(text) in bounds)
    return int(text)


def _double(text: Any) -> float:
    number = float(_string(text))
    _require(math.isfinite(number) or text in ("NaN", "Infinity", "-Infinity"))
    return number


def _string(text: Any) -> str:
    _require(type(text) is str)
    return str(text)


def _date(value: Any) -> DatetimeMS:
    if type(value) is str:
        return DatetimeMS(parse_date(value))
    milliseconds = _revive(value)
    _require(type(milliseconds) in (int, Int64))
    return DatetimeMS(int(milliseconds))


def _binary(value: Any) -> bytes:
    _require(len(value) == 2)
    data, subtype = base64.b64decode(value["base64"], validate=True), int(value["subType"], 16)
    _require(subtype not in (3, 4) or len(data) == 16)
    return Binary(data, subtype) if subtype else data


def _regex(value: Any) -> Regex[str]:
    pattern, options = _string(value["pattern"]), _string(value["options"])
    _require(len(value) == 2 and "\0" not in pattern and set(options) <= _REGEX_FLAGS.keys())
    return Regex(pattern, options)


def _timestamp(value: Any) -> Timestamp:
    _require(len(value) == 2 and type(value["t"]) is type(value["i"]) is int)
    return Timestamp(value["t"], value["i"])


_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "$oid": (lambda text: ObjectId(_string(text)), "24 hexadecimal digits"),
    "$date": (_date, 'RFC 3339 text or {"$numberLong": milliseconds}'),
    "$numberInt": (lambda text: _integer(text, INT32), "a 32-bit integer as text"),
    "$numberLong": (lambda text: Int64(_integer(text, INT64)), "a 64-bit integer as text"),
    "$numberDouble": (_double, "a number as text"),
    "$numberDecimal": (lambda text: Decimal128(_string(text)), "up to 34 digits as text"),
    "$binary": (_binary, '{"base64", "subType"}'),
    "$uuid": (lambda text: Binary(uuid.UUID(text).bytes, 4), "a UUID as text"),
    "$regularExpression": (_regex, '{"pattern", "options"}'),
    "$timestamp": (_timestamp, '{"t", "i"}'),
    "$code": (lambda text: JavaScript(_string(text)), "text"),
    "$symbol": (_string, "text"),
    "$undefined": (lambda true: _require(true is True), "true"),
    "$minKey": (lambda one: {1: MinKey()}[one], "1"),
    "$maxKey": (lambda one: {1: MaxKey()}[one], "1"),
}


def _print(value: Any) -> bytes:
    return orjson.dumps(value, _wrap, orjson.OPT_PASSTHROUGH_DATACLASS)


def _wrap(value: Any) -> dict[str, Any]:
    match value:
        case ObjectId():
            return {"$oid": str(value)}
        case DatetimeMS():
            time = int(value)
            return {"$date": date_text(time) or {"$numberLong": str(time)}}
        case Decimal128():
            return {"$numberDecimal": str(value)}
        case bytes():
            subtype = value.subtype if isinstance(value, Binary) else 0
            data = base64.b64encode(value).decode()
            return {"$binary": {"base64": data, "subType": f"{subtype:02x}"}}
        case Regex():
            options = regex_options(value)
            return {"$regularExpression": {"pattern": value.pattern, "options": options}}
        case Timestamp():
            return {"$timestamp": {"t": value.time, "i": value.inc}}
        case JavaScript():
            return {"$code": value.source}
        case MinKey():
            return {"$minKey": 1}
        case MaxKey():
            return {"$maxKey": 1}
    raise TypeError(type(value))


def _spell(value: Any, longs: bool) -> Any:
    """Put Extended JSON wrappers on NaN, the infinities and, if `longs`, small longs.

    orjson prints these values without calling `_wrap`, and would lose their value or their type.
    """
    if isinstance(value, dict):
        return {name: _spell(child, longs) for name, child in value.items()}
    kind = type(value)
    if kind is list:
        return [_spell(child, longs) for child in value]
    if kind is float and not math.isfinite(value):
        return {"$numberDouble": json.dumps(value)}
    if kind is Int64 and longs and int(value) in INT32:
        return {"$numberLong": str(int(value))}
    return value
