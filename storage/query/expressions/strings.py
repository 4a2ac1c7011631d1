"""The expression operators on strings. As in MongoDB, only ASCII letters have a case."""

import math
from functools import partial
from typing import Any

from bson import Regex
from bson.datetime_ms import DatetimeMS

from schemas.extjson import regex_options, show
from storage.query.arithmetic import NUMBERS
from storage.query.expressions.compiler import ABSENT, function, named
from storage.query.expressions.conversions import to_string
from storage.query.expressions.values import (
    ExpressionError,
    expected,
    integer,
    is_null,
    limit_length,
    number,
    text,
)
from storage.query.numbers import truncated
from storage.query.patterns import BadPattern, Pattern

_BLANKS = "\0 \t\n\v\f\r\xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B)))


def _coerced(value: Any) -> str:
    if type(value) is float:
        return f"{value:g}"
    if type(value) in NUMBERS or type(value) is DatetimeMS:
        return to_string(value)
    return "" if is_null(value) else text(value)


function("$toUpper", 1, nulls=True)(lambda value: _coerced(value).encode().upper().decode())
function("$toLower", 1, nulls=True)(lambda value: _coerced(value).encode().lower().decode())
function("$strLenCP", 1, nulls=True)(lambda value: len(text(value)))
function("$strLenBytes", 1, nulls=True)(lambda value: len(text(value).encode()))


@function("$concat", 0, math.inf)
def _concat(*values: Any) -> str:
    limit_length(sum(len(text(value)) for value in values))
    return "".join(values)


@function("$strcasecmp", 2, nulls=True)
def _compare(left: Any, right: Any) -> int:
    first, second = _coerced(left).encode().upper(), _coerced(right).encode().upper()
    return (first > second) - (first < second)


@function("$substrCP", 3, nulls=True)
def _characters(value: Any, start: Any, count: Any) -> str:
    return _coerced(value)[integer(start, 0) :][: integer(count, 0)]


@function("$substr", 3, nulls=True)
@function("$substrBytes", 3, nulls=True)
def _bytes(value: Any, start: Any, count: Any) -> str:
    at, length = truncated(number(start)), truncated(number(count))
    if at is None or length is None or at < 0:
        raise expected("a start that is not negative", start)
    try:
        rest = _coerced(value).encode()[at:].decode()
        return rest.encode()[:length].decode() if length >= 0 else rest
    except UnicodeError:
        raise ExpressionError("would cut a character in two") from None


def _index_of(
    as_bytes: bool, value: Any, part: Any, start: Any = 0, end: Any = (1 << 31) - 1
) -> int | None:
    if is_null(value):
        return None
    span = integer(start, 0), integer(end, 0)
    if as_bytes:
        return text(value).encode().find(text(part).encode(), *span)
    return text(value).find(text(part), *span)


function("$indexOfCP", 2, 4, nulls=True)(partial(_index_of, False))
function("$indexOfBytes", 2, 4, nulls=True)(partial(_index_of, True))


@function("$split", 2)
def _split(value: Any, separator: Any) -> list[str]:
    if not text(separator):
        raise ExpressionError("needs a separator that is not empty")
    return text(value).split(separator)


def _trim(strip: Any, value: Any, characters: Any) -> str | None:
    if is_null(value) or (text(value) is not None and is_null(characters)):
        return None
    return str(strip(text(value), _BLANKS if characters is ABSENT else text(characters)))


named("$trim", ["input"], ["chars"])(partial(_trim, str.strip))
named("$ltrim", ["input"], ["chars"])(partial(_trim, str.lstrip))
named("$rtrim", ["input"], ["chars"])(partial(_trim, str.rstrip))


def _replace(count: int, *values: Any) -> str | None:
    strings = [text(value) for value in values if not is_null(value)]
    if len(strings) < len(values):
        return None
    whole, old, new = strings
    limit_length(len(whole) + (whole.count(old) if count < 0 else 1) * (len(new) - len(old)))
    return whole.replace(old, new, count)


named("$replaceOne", ("input", "find", "replacement"))(partial(_replace, 1))
named("$replaceAll", ("input", "find", "replacement"))(partial(_replace, -1))


@named("$regexMatch", ("input", "regex"), ["options"])
def _regex_match(value: Any, regex: Any, options: Any) -> bool:
    options = "" if options is ABSENT or is_null(options) else text(options)
    if type(regex) is Regex:
        if options and regex_options(regex):
            raise ExpressionError("takes options in its regex or beside it, not both")
        regex, options = regex.pattern, options or regex_options(regex)
    subject = None if is_null(value) else text(value)
    try:
        pattern = None if is_null(regex) else Pattern(text(regex), options)
    except BadPattern as reason:
        raise ExpressionError(f"was given the pattern {show(regex)}, which {reason}") from None
    return subject is not None and pattern is not None and pattern.search(subject)
