"""The expression operators on dates."""

from datetime import UTC, tzinfo
from functools import partial
from typing import Any

from bson import Int64, ObjectId, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.values import INT64, Document
from storage.query import calendar
from storage.query.arguments import (
    ABSENT,
    ANY,
    NOT_NULL,
    Argument,
    Form,
    Unfit,
    boolean,
    expected,
    int64,
    one_of,
    text,
)
from storage.query.calendar import DAY, MILLISECONDS, MONTHS, UNITS, WEEKDAYS, moment_at
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.date_text import (
    PARSED,
    PARTS,
    PRINTED,
    checked_format,
    format_date,
    parse_date,
)
from storage.query.expressions.declarations import call, call_with, named, syntax
from storage.query.expressions.values import is_null

#: No two dates are more years apart than this.
_MAX_YEARS = 584_942_417
_TIME_PARTS = ("hour", "minute", "second", "millisecond")


def milliseconds(number: int, value: Any) -> int:
    """Return the time in a date, a timestamp or an object id."""
    if type(value) is ObjectId:
        return int.from_bytes(value.binary[:4]) * 1000
    if type(value) is Timestamp:
        return value.time * 1000
    if type(value) is not DatetimeMS:
        raise expected(number, "a date", value)
    return int(value)


def _date(number: int = 16006) -> Argument:
    return Argument(partial(milliseconds, number))


def _zone(not_text: int) -> Argument:
    return text(not_text).then(calendar.zone_named).that(bool, 40485, "a time zone").optional(UTC)


def _as_date(time: int, overflow: int = Mongo.DurationOverflow) -> DatetimeMS:
    if time not in INT64:
        raise Unfit(overflow, "would make a date that 64 bits cannot hold")
    return DatetimeMS(time)


_ZONE = _zone(40517)
_UNIT = one_of(UNITS, 5439013, Mongo.FailedToParse)
_IN_A_ZONE = Form(0, 40535, date=_date().needed(40539), timezone=_zone(40533))


@syntax(*PARTS)
def _part(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    def part(time: int, zone: tzinfo = UTC) -> int:
        return PARTS[name](moment_at(time, zone))

    if type(operand) is dict and not next(iter(operand), "").startswith("$"):
        return call_with(compiler, name, part, _IN_A_ZONE, operand, in_turn=True)
    return call(name, part, compiler.arguments(operand, 1, 1, 40536), [_date()])


@named(
    "$dateToParts",
    Form(
        40524,
        40520,
        timezone=_ZONE,
        iso8601=boolean(40521).optional(False),
        date=_date().needed(40522),
    ),
    in_turn=True,
)
def _to_parts(zone: tzinfo, is_iso: bool, time: int) -> Document:
    moment = moment_at(time, zone)
    names = ("isoWeekYear", "isoWeek", "isoDayOfWeek") if is_iso else ("year", "month", "day")
    parts = {
        name: "$dayOfMonth" if name == "day" else f"${name}" for name in (*names, *_TIME_PARTS)
    }
    return {name: int(PARTS[part](moment)) for name, part in parts.items()}


def _year(number: int) -> Argument:
    return (
        int64(40515)
        .that(range(1, 10_000).__contains__, number, "a year from 1 to 9999")
        .needed(40516)
    )


_SHORT = int64(40515).that(range(-32_768, 32_768).__contains__, 31034, "a part within 16 bits")
_CLOCK = {
    name: (_SHORT if name in _TIME_PARTS[:2] else int64(40515)).optional(0) for name in _TIME_PARTS
}
_CLOCK["timezone"] = _ZONE
_FROM_ONE = _SHORT.optional(1)
_PARTS = Form(40519, 40518, **_CLOCK, year=_year(40523), month=_FROM_ONE, day=_FROM_ONE)
_ISO_PARTS = Form(
    40519, 40518, **_CLOCK, isoWeekYear=_year(31095), isoWeek=_FROM_ONE, isoDayOfWeek=_FROM_ONE
)


@syntax("$dateFromParts")
def _from_parts(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    given = operand.keys() if type(operand) is dict else set()
    is_iso = "year" not in given and not given.isdisjoint(_ISO_PARTS.arguments.keys() - _CLOCK)
    form, other = (_ISO_PARTS, _PARTS) if is_iso else (_PARTS, _ISO_PARTS)
    if given & (other.arguments.keys() - _CLOCK) and given & {"year", "isoWeekYear"}:
        raise Unfit(
            40525 if is_iso else 40489, "cannot mix the parts of ISO dates with the usual ones"
        )

    def assemble(*values: Any) -> DatetimeMS:
        *clock, zone, year, period, day = values
        if is_iso:
            start = calendar.iso_year_start(year) + (period - 1) * 7 * DAY
        else:
            start = calendar.month_start(year, period)
        since = sum(
            count * MILLISECONDS[unit] for count, unit in zip(clock, _TIME_PARTS, strict=True)
        )
        return _as_date(calendar.time_at(start + (day - 1) * DAY + since, zone))

    return call_with(compiler, name, assemble, form, operand, in_turn=True)


def _format(not_text: int, letters: set[str]) -> Argument:
    return text(not_text).then(partial(checked_format, letters)).or_none


@named(
    "$dateToString",
    Form(
        18629,
        18534,
        format=_format(18533, PRINTED),
        timezone=_ZONE.or_none,
        date=ANY.needed(18628),
        onNull=ANY.optional(None),
    ),
)
def _to_string(format: str | None, zone: tzinfo | None, date: Any, on_null: Any) -> Any:
    if is_null(date) or format is None or zone is None:
        return on_null if is_null(date) else None
    return format_date(milliseconds(16006, date), None if format is ABSENT else format, zone)


@named(
    "$dateFromString",
    Form(
        40540,
        40541,
        format=_format(40684, PARSED),
        timezone=_ZONE.or_none.optional(),
        dateString=ANY.needed(40542),
        onError=ANY,
        onNull=ANY.optional(None),
    ),
)
def _from_string(format: Any, zone: Any, value: Any, on_error: Any, on_null: Any) -> Any:
    if is_null(value):
        return on_null
    try:
        if not isinstance(value, str):
            raise expected(Mongo.ConversionFailure, "a string", value)
        if format is None or zone is None:
            return None
        return DatetimeMS(
            parse_date(value, *(None if it is ABSENT else it for it in (format, zone)))
        )
    except Unfit:
        if on_error is ABSENT:
            raise
        return on_error


def moved(time: int, count: int, unit: str, zone: tzinfo = UTC) -> DatetimeMS:
    per_year = 12 // MONTHS[unit] if unit in MONTHS else -(-366 * DAY // MILLISECONDS[unit])
    if abs(count) >= _MAX_YEARS * per_year:
        raise expected(5976500, f"fewer {unit}s", count)
    return _as_date(calendar.later(time, count, unit, zone))


def _add(sign: int, date: Any, unit: str, amount: Any, zone: tzinfo) -> DatetimeMS | None:
    if is_null(amount):
        return None
    time, count = milliseconds(5166403, date), _AMOUNT.read(amount) * sign
    if count not in INT64:
        raise expected(6045000, "an amount that can be negated", amount)
    return moved(time, count, unit, zone)


_AMOUNT = int64(5166405)
_ADD = Form(
    5166400,
    5166401,
    startDate=NOT_NULL.needed(5166402),
    unit=_UNIT.needed(5166402),
    amount=ANY.needed(5166402),
    timezone=_ZONE,
)
named("$dateAdd", _ADD, in_turn=True)(partial(_add, 1))
named("$dateSubtract", _ADD, in_turn=True)(partial(_add, -1))

_WEEKDAYS = {name: number for number, day in enumerate(WEEKDAYS) for name in (day, day[:3])}
_WEEKDAY = text(5439015).then(str.lower).that(_WEEKDAYS.__contains__, 5439016, "a day of the week")


def _weekday(unit: str, value: Any) -> int | None:
    """Read `startOfWeek`, which only weeks look at."""
    if unit != "week" or value is ABSENT:
        return _WEEKDAYS["sunday"]
    return None if is_null(value) else _WEEKDAYS[_WEEKDAY.read(value)]


@named(
    "$dateDiff",
    Form(
        5166301,
        5166302,
        startDate=NOT_NULL.needed(5166303),
        endDate=NOT_NULL.needed(5166304),
        unit=_UNIT.needed(5166305),
        timezone=_ZONE,
        startOfWeek=ANY,
    ),
    in_turn=True,
)
def _difference(start: Any, end: Any, unit: str, zone: tzinfo, week: Any) -> Int64 | None:
    if (weekday := _weekday(unit, week)) is None:
        return None
    first, last = (
        calendar.bin_of(milliseconds(5166307, it), unit, zone, weekday) for it in (start, end)
    )
    if last - first not in INT64:
        raise Unfit(5166308, "would make a count that 64 bits cannot hold")
    return Int64(last - first)


@named(
    "$dateTrunc",
    Form(
        5439007,
        5439008,
        date=NOT_NULL.needed(5439009),
        binSize=int64(5439017).at_least(1, 5439018).optional(1),
        unit=_UNIT.needed(5439010),
        timezone=_ZONE,
        startOfWeek=ANY,
    ),
    in_turn=True,
)
def _truncate(date: Any, size: int, unit: str, zone: tzinfo, week: Any) -> DatetimeMS | None:
    if (weekday := _weekday(unit, week)) is None:
        return None
    if size * MILLISECONDS.get(unit, 1) not in INT64 or (unit in MONTHS and size > 100_000_000_000):
        raise expected(
            5439002 if MILLISECONDS.get(unit, DAY) < DAY else 5439006, "a smaller bin", size
        )
    number = calendar.bin_of(milliseconds(5439012, date), unit, zone, weekday) // size * size
    return _as_date(calendar.bin_start(number, unit, zone, weekday), 5439004)
