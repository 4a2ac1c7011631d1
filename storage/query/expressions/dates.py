"""The expression operators on dates in the years 1 to 9999.

A time zone is an Olson name, such as `Europe/Paris`, or an offset from UTC.
"""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from bson import Int64, ObjectId, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.extjson import show
from storage.query.arithmetic import to_long
from storage.query.expressions.compiler import ABSENT, Compiler, Evaluate, call, named, syntax
from storage.query.expressions.values import ExpressionError, expected, integer, is_null, text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_OFFSET = re.compile(r"([+-])([0-9]{2})(?::?([0-9]{2}))?")
_SPECIFIER = re.compile("%(.?)", re.DOTALL)
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_MILLISECONDS = {"hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
#: Where `$dateTrunc` counts its bins from.
_REFERENCE = datetime(2000, 1, 1)
ISO_FORMAT = "%Y-%m-%dT%H:%M:%S.%LZ"

_PARTS: dict[str, Callable[[datetime], int]] = {
    "$year": lambda t: t.year,
    "$month": lambda t: t.month,
    "$dayOfMonth": lambda t: t.day,
    "$hour": lambda t: t.hour,
    "$minute": lambda t: t.minute,
    "$second": lambda t: t.second,
    "$millisecond": lambda t: t.microsecond // 1000,
    "$dayOfYear": lambda t: t.timetuple().tm_yday,
    "$dayOfWeek": lambda t: t.isoweekday() % 7 + 1,
    "$week": lambda t: int(t.strftime("%U")),
    "$isoDayOfWeek": lambda t: t.isoweekday(),
    "$isoWeek": lambda t: t.isocalendar().week,
    "$isoWeekYear": lambda t: Int64(t.isocalendar().year),
}
#: For each specifier letter of a format: the date part that it prints, and the width in digits.
_SPECIFIERS = {
    "Y": ("$year", 4), "m": ("$month", 2), "d": ("$dayOfMonth", 2), "H": ("$hour", 2),
    "M": ("$minute", 2), "S": ("$second", 2), "L": ("$millisecond", 3), "j": ("$dayOfYear", 3),
    "w": ("$dayOfWeek", 1), "U": ("$week", 2), "u": ("$isoDayOfWeek", 1), "V": ("$isoWeek", 2),
    "G": ("$isoWeekYear", 4),
}  # fmt: skip


def milliseconds(value: Any) -> int:
    if type(value) is ObjectId:
        return int.from_bytes(value.binary[:4]) * 1000
    if type(value) is Timestamp:
        return value.time * 1000
    if type(value) is not DatetimeMS:
        raise expected("a date", value)
    return int(value)


def parse_text(value: str, zone: Any = ABSENT, format: Any = ABSENT) -> DatetimeMS:
    """Parse a date in `format`, or else in ISO 8601. Text with no offset is read in `zone`."""
    try:
        if format is ABSENT:
            moment = datetime.fromisoformat(value.strip())
        else:
            moment = datetime.strptime(value, _SPECIFIER.sub(_directive, format))
    except (ValueError, re.error):
        spelling = "ISO 8601" if format is ABSENT else show(format)
        raise expected(f"a date in {spelling}", value) from None
    if moment.tzinfo and zone is not ABSENT:
        raise ExpressionError("takes a timezone or text with an offset, not both")
    return _date(moment if moment.tzinfo else moment.replace(tzinfo=_zone(zone)))


def _directive(found: re.Match[str]) -> str:
    """Translate one of MongoDB's format specifiers to the directive that `strptime` uses."""
    if found[1] not in set("YmdHMSLzbBGVu%"):
        raise expected("a format specifier that can be read", found[0])
    return "%f" if found[1] == "L" else found[0]


@named("$dateToString", ["date"], ("format", "timezone", "onNull"))
def format_date(date: Any, format: Any = ABSENT, zone: Any = ABSENT, on_null: Any = ABSENT) -> Any:
    if is_null(date) or is_null(format) or is_null(zone):
        return on_null if is_null(date) and on_null is not ABSENT else None
    moment = _local(date, zone)
    if format is ABSENT:
        format = ISO_FORMAT if zone is ABSENT or moment.tzname() == "UTC" else ISO_FORMAT[:-1]
    return _SPECIFIER.sub(partial(_specifier, moment), text(format))


def _specifier(moment: datetime, found: re.Match[str]) -> str:
    letter = found[1]
    if letter in _SPECIFIERS:
        part, width = _SPECIFIERS[letter]
        return f"{int(_PARTS[part](moment)):0{width}}"
    if letter == "Z":
        return str((moment.utcoffset() or timedelta()) // timedelta(minutes=1))
    if letter not in ("z", "b", "B", "%"):
        raise expected("a known format specifier", found[0])
    return moment.strftime(found[0])


@syntax(*_PARTS)
def _part(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    if type(operand) is dict and not next(iter(operand), "").startswith("$"):
        members = compiler.members(name, operand, ["date"], ["timezone"])
        arguments = [compiler.compile(members.get(key, ABSENT)) for key in ("date", "timezone")]
    else:
        arguments = compiler.arguments(name, operand, 1, 1)
    return call(
        name, lambda date, zone=ABSENT: _PARTS[name](_local(date, zone)), arguments, nulls=False
    )


@named("$dateFromString", ["dateString"], ("format", "timezone", "onError", "onNull"))
def _from_string(value: Any, format: Any, zone: Any, on_error: Any, on_null: Any) -> Any:
    if is_null(value) or is_null(format) or is_null(zone):
        return on_null if is_null(value) and on_null is not ABSENT else None
    _zone(zone)  # A bad zone or format is an error even with `onError`.
    if format is not ABSENT:
        _SPECIFIER.sub(_directive, text(format))
    try:
        return parse_text(text(value), zone, format)
    except ExpressionError:
        if on_error is ABSENT:
            raise
        return on_error


@named(
    "$dateFromParts",
    ["year"],
    ("month", "day", "hour", "minute", "second", "millisecond", "timezone"),
)
def _from_parts(*values: Any) -> DatetimeMS | None:
    if any(map(is_null, values)):
        return None
    defaults = (1, 1, 1, 0, 0, 0, 0)
    year, month, day, *time = (
        d if v is ABSENT else integer(v) for v, d in zip(values, defaults, strict=False)
    )
    offset = timedelta(
        day - 1, hours=time[0], minutes=time[1], seconds=time[2], milliseconds=time[3]
    )
    return _date(_months_later(datetime(year, 1, 1, tzinfo=_zone(values[-1])), month - 1) + offset)


def _add(sign: int, date: Any, unit: Any, amount: Any, zone: Any) -> DatetimeMS | None:
    if any(map(is_null, (date, unit, amount, zone))):
        return None
    if (count := to_long(amount)) is None:
        raise expected("a whole amount", amount)
    moment, count = _local(date, zone), count * sign
    if _unit(unit) in _MONTHS:
        return _date(_months_later(moment, count * _MONTHS[unit]))
    if unit in _DAYS:
        return _date(moment + timedelta(count * _DAYS[unit]))
    return _date(moment.astimezone(UTC) + count * _MILLISECONDS[unit] * _MILLISECOND)


named("$dateAdd", ("startDate", "unit", "amount"), ["timezone"])(partial(_add, 1))
named("$dateSubtract", ("startDate", "unit", "amount"), ["timezone"])(partial(_add, -1))


@named("$dateDiff", ("startDate", "endDate", "unit"), ("timezone", "startOfWeek"))
def _difference(start: Any, end: Any, unit: Any, zone: Any, week: Any) -> Int64 | None:
    if any(map(is_null, (start, end, unit, zone))) or (unit == "week" and is_null(week)):
        return None
    first, last = (_bin(_local(date, zone), _unit(unit), week) for date in (start, end))
    return Int64(last - first)


@named("$dateTrunc", ("date", "unit"), ("binSize", "timezone", "startOfWeek"))
def _truncate(date: Any, unit: Any, size: Any, zone: Any, week: Any) -> DatetimeMS | None:
    if any(map(is_null, (date, unit, size, zone))) or (unit == "week" and is_null(week)):
        return None
    moment, size = _local(date, zone), 1 if size is ABSENT else integer(size, 1)
    count, start = _bin(moment, _unit(unit), week) // size * size, _origin(moment, unit, week)
    if unit in _MONTHS:
        return _date(_months_later(start, count * _MONTHS[unit]))
    if unit in _DAYS:
        return _date(start + timedelta(count * _DAYS[unit]))
    return DatetimeMS(int(_date(start)) + count * _MILLISECONDS[unit])


def _origin(moment: datetime, unit: str, week: Any) -> datetime:
    start = _REFERENCE.replace(tzinfo=moment.tzinfo)
    if unit != "week":
        return start
    name = "sunday" if week is ABSENT else text(week).lower()
    days = [number for number, day in enumerate(_WEEKDAYS) if name in (day, day[:3])]
    if not days:
        raise expected("a day of the week", week)
    return start + timedelta((days[0] - start.weekday()) % 7)


def _bin(moment: datetime, unit: str, week: Any) -> int:
    """Return how many whole units after the origin a moment is."""
    start = _origin(moment, unit, week)
    if unit in _MONTHS:
        return ((moment.year - start.year) * 12 + moment.month - 1) // _MONTHS[unit]
    if unit in _DAYS:
        return (moment.toordinal() - start.toordinal()) // _DAYS[unit]
    return (int(_date(moment)) - int(_date(start))) // _MILLISECONDS[unit]


def _unit(value: Any) -> str:
    if text(value) not in _MONTHS | _DAYS | _MILLISECONDS:
        raise expected("a unit from millisecond to year", value)
    return str(value)


def _months_later(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    first = moment.replace(year, month + 1, 1)
    return first.replace(day=min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _local(date: Any, zone: Any) -> datetime:
    return (_EPOCH + milliseconds(date) * _MILLISECOND).astimezone(_zone(zone))


def _date(moment: datetime) -> DatetimeMS:
    return DatetimeMS((moment - _EPOCH) // _MILLISECOND)


def _zone(value: Any) -> tzinfo:
    return UTC if value is ABSENT else _named_zone(text(value))


@lru_cache(maxsize=64)
def _named_zone(name: str) -> tzinfo:
    try:
        if found := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        return UTC if name in ("UTC", "GMT", "Z") else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise expected("a time zone", name) from None
