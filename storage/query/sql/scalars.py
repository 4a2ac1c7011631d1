"""SQL's scalar functions, and its operators of arithmetic and text.

Each declares the kind of each argument with a letter. NULL, or a value of another kind, makes the result
NULL. So does a result that mathematics does not define.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from bson import Decimal128, ObjectId
from bson.datetime_ms import DatetimeMS

from native.kernels import Network
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import INT64
from storage.budget import check, paced
from storage.query import calendar
from storage.query.arguments import Unfit
from storage.query.arithmetic import to_double, to_long
from storage.query.expressions import conversions, maths
from storage.query.expressions.date_text import PARTS, PRINTED, checked_format, format_date
from storage.query.expressions.dates import milliseconds, moved
from storage.query.expressions.values import bounded, limit_length
from storage.query.patterns import MAX_PATTERN_BYTES, BadPattern, Pattern
from storage.query.sql import values
from storage.query.types import type_name

DATE_PARTS: dict[str, Callable[[calendar.Moment], int]] = {
    **{it: PARTS[f"${it}"] for it in ("year", "month", "hour", "minute", "second", "millisecond")},
    "quarter": lambda it: (it.shown.month + 2) // 3,
    "week": PARTS["$isoWeek"],
    "day": PARTS["$dayOfMonth"],
    "dow": lambda it: it.shown.isoweekday() % 7,
    "doy": PARTS["$dayOfYear"],
    "epoch": lambda it: (calendar.count_of(it.shown) - it.offset) // 1000,
}
_MONDAY = 0


def failed(detail: str) -> Problem:
    return Problem(Code.EXPRESSION_FAILED, detail)


def _unit(name: Any) -> str | None:
    if name is not None and (unit := str(name).lower().removesuffix("s")) not in calendar.UNITS:
        raise failed(f"{show(name)} is not a unit of time, which are {', '.join(calendar.UNITS)}.")
    return name and unit


#: Each of these reads an argument of one kind, and gives None for any other.
_KINDS: dict[str, Callable[[Any], Any]] = {
    "a": lambda it: it,
    "d": values.date,
    "i": lambda it: to_long(values.number(it)),
    "l": lambda it: it if type(it) is list else None,
    "n": values.number,
    "p": values.network,
    "t": lambda it: it if isinstance(it, str) else None,
    "u": _unit,
}


class Function(NamedTuple):
    apply: Callable[..., Any]
    least: int
    most: float
    readers: tuple[Callable[[Any], Any], ...] = ()


FUNCTIONS: dict[str, Function] = {}


def _declare(names: str, kinds: str, apply: Callable[..., Any]) -> None:
    """In `kinds`, the arguments after a `?` are optional. `*` is any number of values, NULL included."""
    readers = [_KINDS[letter] for letter in kinds if letter in _KINDS]

    def strictly(*given: Any) -> Any:
        read = [reader(value) for reader, value in zip(readers, given)]  # noqa: B905
        for value in read:
            if value is None:
                return None
        try:
            return apply(*read)
        except (ArithmeticError, Unfit, ValueError):
            return None

    function = (
        Function(apply, 1, math.inf)
        if kinds == "*"
        else Function(strictly, len(kinds.partition("?")[0]), len(readers), tuple(readers))
    )
    FUNCTIONS.update(dict.fromkeys(names.split(), function))


# Numbers.


def _add(left: Any, right: Any) -> Any:
    first, second = values.number(left), values.number(right)
    if first is not None and second is not None:
        return maths.add(first, second)
    date, days = (values.date(left), second) if first is None else (values.date(right), first)
    if date is None or days is None:
        return None
    return _later("millisecond", round(to_double(days) * calendar.DAY), date)


def _subtract(left: Any, right: Any) -> Any:
    if (amount := values.number(right)) is not None:
        first = values.number(left)
        return _add(left, -to_double(amount)) if first is None else maths.subtract(first, amount)
    end, start = values.date(left), values.date(right)
    return None if end is None or start is None else (int(end) - int(start)) / calendar.DAY


def _divide(left: Any, right: Any) -> Any:
    if not (isinstance(left, int) and isinstance(right, int)):
        return maths.divide(left, right)
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if quotient in INT64 else float(quotient)


def _round(rounding: str, value: Any, places: int = 0) -> Any:
    """A double is rounded as it is written, so 2.675 gives 2.68."""
    if type(value) is not float:
        return maths.rounded(rounding, value, max(-40, min(places, 30)))
    written = Decimal128(Decimal(repr(value)))
    return (
        to_double(_round(rounding, written, places)) if abs(value) < 2**53 or places < 0 else value
    )


def _real(apply: Callable[..., float], *numbers: Any) -> float:
    return apply(*map(to_double, numbers))


def _log(first: float, second: float | None = None) -> float:
    return math.log10(first) if second is None else math.log(second) / math.log(first)


_declare("+", "aa", _add)
_declare("-", "aa", _subtract)
_declare("*", "nn", maths.multiply)
_declare("/", "nn", _divide)
_declare("% mod", "nn", maths.mod)
_declare("abs", "n", lambda it: maths.subtract(0, it) if order_key(it) < order_key(0) else it)
_declare("sign", "n", lambda it: (to_double(it) > 0) - (to_double(it) < 0))
_declare("round", "n?i", partial(_round, ROUND_HALF_UP))
_declare("trunc", "n?i", partial(_round, ROUND_DOWN))
_declare("ceil ceiling", "n", partial(_round, ROUND_CEILING))
_declare("floor", "n", partial(_round, ROUND_FLOOR))
_declare("power pow", "nn", partial(_real, math.pow))
_declare("log", "n?n", partial(_real, _log))
_declare("ln", "n", partial(_real, math.log))
_declare("pi", "", lambda: math.pi)
for _name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "radians"):
    _declare(_name, "n", partial(_real, getattr(math, _name)))


# Text.


def _joined(separator: Any, *parts: Any) -> str | None:
    if not isinstance(separator, str):
        return None
    texts = [values.text(it) for it in paced(parts) if it is not None]
    limit_length(sum(map(len, texts)) + len(separator) * (len(texts) - 1))
    return separator.join(texts)


def _substring(text: str, start: int, length: int | None = None) -> str:
    """A negative start counts from the end, and a negative length takes what comes before."""
    first = start - 1 if start >= 0 else len(text) + start
    if length is None:
        return text[max(first, 0) :]
    return text[max(min(first, first + length), 0) : max(first, first + length, 0)]


def _replace(text: str, old: str, new: str) -> str:
    limit_length(len(text) + (len(new) - len(old)) * (text.count(old) if old else 0))
    return text.replace(old, new) if old else text


def _repeat(text: str, count: int) -> str:
    limit_length(len(text) * count)
    return text * count


def _pad(is_left: bool, text: str, length: int, filling: str = " ") -> str:
    missing = max(length - len(text), 0) if filling else 0
    padding = _repeat(filling, missing // (len(filling) or 1) + 1)[:missing]
    return (padding + text if is_left else text + padding)[: max(length, 0)]


def _split_part(text: str, separator: str, place: int) -> str:
    parts = text.split(separator) if separator else [text]
    return parts[place - (place > 0)] if 0 < abs(place) <= len(parts) else ""


@lru_cache(maxsize=128)
def regular(source: str, options: str = "") -> Pattern:
    try:
        return Pattern(source, options)
    except BadPattern as reason:
        raise failed(f"The pattern {show(source)} {reason}.") from None


def like(ignores_case: bool, pattern: str, escape: str | None = None) -> Pattern:
    """Return the regular expression of a `LIKE`. It never backtracks past a `%`."""
    if escape is not None and len(escape) != 1:
        raise failed(f"ESCAPE takes one character, not {show(escape)}.")
    if len(pattern) > MAX_PATTERN_BYTES:
        raise failed(f"The pattern {show(pattern)} must have at most {MAX_PATTERN_BYTES:,} bytes.")
    return regular(_like_source(pattern, escape), "is" if ignores_case else "s")


@lru_cache(maxsize=128)
def _like_source(pattern: str, escape: str | None) -> str:
    parts, characters = [""], iter(pattern)
    for character in characters:
        if character == escape:
            if not (escaped := next(characters, "")):
                raise failed(f"The pattern {show(pattern)} ends with its escape character.")
            parts[-1] += re.escape(escaped)
        elif character == "%":
            parts.append("")
        else:
            parts[-1] += "." if character == "_" else re.escape(character)
    first, *others = parts
    last = others.pop() if others else None
    ending = r"\z" if last is None else last and rf".*{last}\z"
    return f"^{first}{''.join(f'(?>.*?{it})' for it in others if it)}{ending}"


_declare("||", "aa", partial(_joined, ""))
_declare("concat", "*", partial(_joined, ""))
_declare("concat_ws", "*", _joined)
_declare("length char_length", "t", len)
_declare("lower", "t", str.lower)
_declare("upper", "t", str.upper)
_declare("trim", "t?t", lambda text, characters=" ": text.strip(characters))
_declare("ltrim", "t?t", lambda text, characters=" ": text.lstrip(characters))
_declare("rtrim", "t?t", lambda text, characters=" ": text.rstrip(characters))
_declare("substr substring", "ti?i", _substring)
_declare("left", "ti", lambda text, count: text[:count])
_declare("right", "ti", lambda text, count: text[-count:] if count else "")
_declare("replace", "ttt", _replace)
_declare("instr strpos", "tt", lambda text, part: text.find(part) + 1)
_declare("starts_with", "tt", str.startswith)
_declare("ends_with", "tt", str.endswith)
_declare("reverse", "t", lambda text: text[::-1])
_declare("repeat", "ti", _repeat)
_declare("lpad", "ti?t", partial(_pad, True))
_declare("rpad", "ti?t", partial(_pad, False))
_declare("split_part", "tti", _split_part)
_declare("regexp_like", "tt", lambda text, source: regular(source).search(text))
_declare("like", "tt?t", lambda text, *pattern: like(False, *pattern).search(text))
_declare("ilike", "tt?t", lambda text, *pattern: like(True, *pattern).search(text))


# Dates, which are all in UTC.


def _part(name: str, date: DatetimeMS) -> int:
    if name.lower() not in DATE_PARTS:
        raise failed(f"{show(name)} is not a part of a date, which are {', '.join(DATE_PARTS)}.")
    return DATE_PARTS[name.lower()](calendar.moment_at(int(date), UTC))


def _bin(unit: str, date: DatetimeMS) -> int:
    return calendar.bin_of(int(date), unit, UTC, _MONDAY)


def _truncated(unit: str, date: DatetimeMS) -> DatetimeMS:
    return DatetimeMS(calendar.bin_start(_bin(unit, date), unit, UTC, _MONDAY))


def _later(unit: str, count: Any, date: DatetimeMS) -> DatetimeMS:
    if (whole := to_long(count)) is None:
        raise failed(f"A date moves by a whole number of {unit}s, not by {show(count)}.")
    return moved(int(date), whole, unit)


def _formatted(format: str, date: DatetimeMS) -> str:
    try:
        checked_format(PRINTED - set("wUZ"), format)
    except Unfit as unfit:
        raise unfit.told(Code.EXPRESSION_FAILED, "strftime") from None
    return format_date(int(date), format)


_declare("date_part", "td", _part)
for _name in ("year", "month", "day", "hour", "minute", "second"):
    _declare(_name, "d", partial(_part, _name))
_declare("date", "d", partial(_truncated, "day"))
_declare("date_trunc", "ud", _truncated)
_declare("date_add", "und", _later)
_declare("date_diff", "udd", lambda unit, start, end: _bin(unit, end) - _bin(unit, start))
_declare(
    "to_timestamp", "n", lambda seconds: moved(0, round(to_double(seconds) * 1000), "millisecond")
)
_declare("strftime", "td", _formatted)


# Arrays, objects and networks.


def _extreme(choose: Callable[..., Any], *given: Any) -> Any:
    return choose((it for it in given if it is not None), key=order_key, default=None)


def _object(*pairs: Any) -> Any:
    if len(pairs) % 2 or not all(isinstance(it, str) and "\0" not in it for it in pairs[::2]):
        raise failed("json_object takes names and values in turn, and each name is text.")
    return bounded(dict(zip(map(str, pairs[::2]), pairs[1::2], strict=True)))


def at(value: Any, *path: Any) -> Any:
    """Follow names into objects, and positions into arrays. Whatever is not there is NULL."""
    for part in path:
        if isinstance(value, dict):
            value = value.get(part) if isinstance(part, str) else None
        elif type(value) is list and isinstance(part, int) and 0 <= part < len(value):
            value = value[part]
        else:
            return None
    return value


_declare("greatest", "*", partial(_extreme, max))
_declare("least", "*", partial(_extreme, min))
_declare("at", "*", at)
_declare("array_length cardinality", "l", len)
_declare("array_to_string", "lt", lambda array, separator: _joined(separator, *array))
_declare("json", "t", lambda text: extjson.loads(text.encode(), Code.EXPRESSION_FAILED))
_declare("json_object", "*", _object)
_declare("ip_within", "pp", lambda inner, outer: Network.contains(outer, inner))
FUNCTIONS["typeof"] = Function(type_name, 1, 1)
FUNCTIONS["array"] = Function(lambda *items: bounded(list(items)), 0, math.inf)


# Casts.


def _to_number(value: Any) -> Any:
    return (
        conversions.to_decimal128(value.strip()) if isinstance(value, str) else values.number(value)
    )


def _to_boolean(value: Any) -> bool | None:
    words = {"true": True, "1": True, "false": False, "0": False}
    return words.get(value.strip().lower()) if isinstance(value, str) else values.truth(value)


def _to_timestamp(value: Any) -> DatetimeMS | None:
    return DatetimeMS(milliseconds(0, value)) if type(value) is ObjectId else values.date(value)


_CASTS: dict[str, Callable[[Any], Any]] = {
    "integer": lambda it: int(conversions.to_int64(_to_number(it))),
    "double": lambda it: conversions.to_float(_to_number(it)),
    "decimal": lambda it: conversions.to_decimal128(
        repr(it) if type(it) is float else _to_number(it)
    ),
    "text": values.text,
    "boolean": _to_boolean,
    "timestamp": _to_timestamp,
    "objectid": conversions.to_object_id,
}


def _cast(may_fail: bool, value: Any, kind: str) -> Any:
    check()
    try:
        result = _CASTS[kind](value)
    except (ArithmeticError, Unfit, ValueError):
        result = None
    if result is None and may_fail:
        raise failed(f"{show(value)} cannot be cast to {kind}. TRY_CAST would give NULL.")
    return result


_declare("cast", "at", partial(_cast, True))
_declare("try_cast", "at", partial(_cast, False))
