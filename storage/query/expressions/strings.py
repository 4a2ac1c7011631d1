"""The expression operators on strings. As in MongoDB, only ASCII letters have a case."""

from functools import partial
from typing import Any

from bson import Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.values import INT64, JavaScript
from storage.query.arguments import ANY, Form, Unfit, coerced_long, expected, int32, text
from storage.query.arithmetic import NUMBERS
from storage.query.expressions.conversions import to_string
from storage.query.expressions.declarations import function, named
from storage.query.expressions.values import is_null, limit_length
from storage.query.numbers import clamped, truncated

_BLANKS = "\0 \t\n\v\f\r\xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B)))
#: The start and the end of the part in which a search looks.
SPAN = tuple(int32(40096).at_least(0, 40097).strict.optional(it) for it in (0, (1 << 31) - 1))


def _coerced(value: Any) -> str:
    if type(value) is float:
        return f"{value:g}"
    if type(value) in NUMBERS or type(value) is DatetimeMS:
        return to_string(value)
    if type(value) is Timestamp:
        moment = value.as_datetime()
        return f"{moment:%b} {moment.day:2} {moment:%H:%M:%S}:{value.inc}"
    if type(value) is JavaScript:
        return value.source
    if not is_null(value) and not isinstance(value, str):
        raise expected(16007, "a string", value)
    return "" if is_null(value) else str(value)


_COERCED = ANY.then(_coerced)
_BYTES = _COERCED.then(str.encode)

function("$toUpper", _BYTES)(lambda value: value.upper().decode())
function("$toLower", _BYTES)(lambda value: value.lower().decode())
function("$strLenCP", text(34471).strict)(len)
function("$strLenBytes", text(34473).strict)(lambda value: len(value.encode()))


@function("$concat", more=text(16702), in_turn=True)
def _concat(*values: str) -> str:
    limit_length(sum(map(len, values)))
    return "".join(values)


@function("$strcasecmp", _BYTES.then(bytes.upper), _BYTES.then(bytes.upper))
def _compare(first: bytes, second: bytes) -> int:
    return (first > second) - (first < second)


@function(
    "$substrCP", _COERCED, int32(34450, 34451).strict, int32(34452, 34453).at_least(0, 34454).strict
)
def _characters(value: str, start: int, count: int) -> str:
    if start < 0:
        raise expected(34455, "a start that is not negative", start)
    return value[start:][:count]


def _long(value: Any) -> int:
    """A decimal beyond 64 bits becomes the least long, as it does in MongoDB."""
    return INT64.start if truncated(value) is None else clamped(value) or 0


_SUBSTRING = _BYTES, *(coerced_long(number).then(_long).strict for number in (16034, 16035))


@function("$substr", *_SUBSTRING)
@function("$substrBytes", *_SUBSTRING)
def _bytes(value: bytes, start: int, count: int) -> str:
    if start < 0:
        raise expected(50752, "a start that is not negative", start)
    end = start + count if count >= 0 else len(value)
    for at, number in ((start, 28656), (end, 28657)):
        if at < len(value) and value[at] & 0xC0 == 0x80:
            raise Unfit(number, "would cut a character in two")
    return value[start:end].decode()


function("$indexOfCP", text(40093), text(40094).strict, *SPAN)(str.find)
function("$indexOfBytes", text(40091).then(str.encode), text(40092).then(str.encode).strict, *SPAN)(
    bytes.find
)
function("$split", text(40085), text(40086).that(len, 40087, "a separator that is not empty"))(
    str.split
)

_TRIM = Form(50696, 50694, input=text(50699).needed(50695), chars=text(50700).optional(_BLANKS))
named("$trim", _TRIM, in_turn=True)(str.strip)
named("$ltrim", _TRIM, in_turn=True)(str.lstrip)
named("$rtrim", _TRIM, in_turn=True)(str.rstrip)


def _replace(count: int, whole: str | None, old: str | None, new: str | None) -> str | None:
    if whole is None or old is None or new is None:
        return None
    limit_length(len(whole) + (whole.count(old) if count < 0 else 1) * (len(new) - len(old)))
    return whole.replace(old, new, count)


_REPLACE = Form(
    51751,
    51750,
    input=text(51746).or_none.needed(51749),
    find=text(51745).or_none.needed(51748),
    replacement=text(51744).or_none.needed(51747),
)
named("$replaceOne", _REPLACE)(partial(_replace, 1))
named("$replaceAll", _REPLACE)(partial(_replace, -1))
