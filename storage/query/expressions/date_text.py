"""Dates as text, and the parts of a date that a format can show."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from bson import Int64
from dateutil import parser

from schemas.error_numbers import Mongo
from schemas.extjson import show
from storage.query.arguments import Unfit, expected
from storage.query.calendar import Moment, count_of, moment_at, time_at

_SPECIFIER = re.compile("%(.?)", re.DOTALL)
_ISO_FORMAT = "%Y-%m-%dT%H:%M:%S.%L"
_MAX_CHARACTERS = 200
#: MongoDB reads 05/06/2021 as May 6, and these as June 5.
_DAY_FIRST = re.compile(r"\s*\d\d?[.-]\d\d?[.-]\d{4}")
_HOURS_AHEAD = {
    "UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6,
    "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "BST": 1, "JST": 9,
}  # fmt: skip

PARTS: dict[str, Callable[[Moment], int]] = {
    "$year": lambda it: it.year,
    "$month": lambda it: it.shown.month,
    "$dayOfMonth": lambda it: it.shown.day,
    "$hour": lambda it: it.shown.hour,
    "$minute": lambda it: it.shown.minute,
    "$second": lambda it: it.shown.second,
    "$millisecond": lambda it: it.shown.microsecond // 1000,
    "$dayOfYear": lambda it: it.shown.timetuple().tm_yday,
    "$dayOfWeek": lambda it: it.shown.isoweekday() % 7 + 1,
    "$week": lambda it: int(it.shown.strftime("%U")),
    "$isoDayOfWeek": lambda it: it.shown.isoweekday(),
    "$isoWeek": lambda it: it.shown.isocalendar().week,
    "$isoWeekYear": lambda it: Int64(it.shown.isocalendar().year + it.years),
}
#: For each specifier letter of a format: the date part that it prints, and the width in digits.
_SPECIFIERS = {
    "Y": ("$year", 4), "m": ("$month", 2), "d": ("$dayOfMonth", 2), "H": ("$hour", 2),
    "M": ("$minute", 2), "S": ("$second", 2), "L": ("$millisecond", 3), "j": ("$dayOfYear", 3),
    "w": ("$dayOfWeek", 1), "U": ("$week", 2), "u": ("$isoDayOfWeek", 1), "V": ("$isoWeek", 2),
    "G": ("$isoWeekYear", 4),
}  # fmt: skip
PRINTED, PARSED = {*_SPECIFIERS, *"zZbB%"}, set("YmdHMSLzbBGVu%")


def checked_format(letters: set[str], format: str) -> str:
    for letter in _SPECIFIER.findall(format):
        if letter not in letters:
            raise expected(18536 if letter else 18535, "a known format specifier", f"%{letter}")
    return format


def format_date(time: int, format: str | None = None, zone: tzinfo = UTC) -> str:
    moment = moment_at(time, zone)
    if format is None:
        format = _ISO_FORMAT + "Z" * (moment.shown.tzname() == "UTC")
    return _SPECIFIER.sub(partial(_specifier, moment), format)


def _specifier(moment: Moment, found: re.Match[str]) -> str:
    letter = found[1]
    if letter in "YG" and not 0 <= moment.year <= 9999:
        raise expected(18537, "a date in the years 0 to 9999", moment.year)
    if letter in _SPECIFIERS:
        part, width = _SPECIFIERS[letter]
        return f"{int(PARTS[part](moment)):0{width}}"
    minutes = int(moment.offset / 60_000)
    if letter == "z":
        return "{}{:02}{:02}".format("-" if moment.offset < 0 else "+", *divmod(abs(minutes), 60))
    return str(minutes) if letter == "Z" else moment.shown.strftime(found[0])


def parse_date(text: str, format: str | None = None, zone: tzinfo | None = None) -> int:
    """Read a date in a format, or else in any usual spelling. Text with no offset is read in `zone`."""
    try:
        if format is None:
            shown = _in_any_spelling(text)
        elif "%Y" not in format and "%G" not in format:
            raise ValueError
        else:
            shown = datetime.strptime(
                text, _SPECIFIER.sub(lambda it: it[0].replace("L", "f"), format)
            )
        offset = shown.utcoffset()
    except (ArithmeticError, ValueError, re.error):
        spelling = "with a year and a month" if format is None else f"in {show(format)}"
        raise expected(Mongo.ConversionFailure, f"a date {spelling}", text) from None
    if offset is None:
        return time_at(count_of(shown), zone or UTC)
    if zone:
        raise Unfit(Mongo.ConversionFailure, "takes a timezone or text with an offset, not both")
    return count_of(shown) - offset // timedelta(milliseconds=1)


def _in_any_spelling(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    if len(text) > _MAX_CHARACTERS or "\0" in text:
        raise ValueError
    # Two readings differ if the parser took the year or the month from its default.
    parse = partial(
        parser.parse, text, dayfirst=bool(_DAY_FIRST.match(text)), tzinfos=_seconds_ahead
    )
    if (shown := parse(default=datetime(2000, 1, 1))) != parse(default=datetime(2004, 3, 1)):
        raise ValueError
    # It turns to the day first if no month has that number, which would be a guess.
    if (slashed := re.match(r"\s*(\d\d?)/", text)) and int(slashed[1]) != shown.month:
        raise ValueError
    # It reads "GMT+2" as POSIX does, which is two hours behind.
    if (offset := shown.utcoffset()) and re.search(r"(GMT|UTC)[+-]", text):
        return (shown + 2 * offset).replace(tzinfo=shown.tzinfo)
    return shown


def _seconds_ahead(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _HOURS_AHEAD:
        raise ValueError
    return _HOURS_AHEAD[name] * 3600
