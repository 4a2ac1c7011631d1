"""The calendar of BSON's dates, which reach 292 million years to either side of 1970.

A *time* is in milliseconds since 1970 in UTC, and a *wall time* is the same count on a zone's clocks.
`datetime` holds only the years 1 to 9999. The calendar repeats every 400 years, so any other year is
moved into that span by whole cycles.
"""

import re
from calendar import monthrange
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = 86_400_000
#: The length of each unit in months, or else in milliseconds.
MONTHS = {"year": 12, "quarter": 3, "month": 1}
MILLISECONDS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": 3_600_000,
    "minute": 60_000,
    "second": 1000,
    "millisecond": 1,
}
UNITS = (*MONTHS, *MILLISECONDS)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_CYCLE_YEARS, _CYCLE = 400, 146_097 * DAY
_OFFSET = re.compile(r"([+-])([0-9]{2})(?::?([0-9]{2}))?")
#: Bins are counted from the start of this year.
_ORIGIN_YEAR = 2000


class Moment(NamedTuple):
    """What a zone's calendar and clock show."""

    shown: datetime
    #: This is added to the year of `shown`.
    years: int
    #: The milliseconds by which the zone is ahead of UTC.
    offset: int

    @property
    def year(self) -> int:
        return self.shown.year + self.years

    @property
    def clock(self) -> int:
        """The milliseconds since midnight."""
        return count_of(self.shown) % DAY


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo | None:
    """Find an Olson name, such as `Europe/Paris`, or an offset from UTC."""
    try:
        if found := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        return UTC if name in ("UTC", "GMT", "Z") else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return None


def count_of(shown: datetime) -> int:
    """Return the wall time of a `datetime`."""
    return (shown.replace(tzinfo=None) - _EPOCH) // _MILLISECOND


def moment_at(time: int, zone: tzinfo) -> Moment:
    utc, cycles = _within_range(time)
    shown = utc.replace(tzinfo=UTC).astimezone(zone)
    return Moment(shown, cycles * _CYCLE_YEARS, _offset(shown))


def time_at(wall: int, zone: tzinfo) -> int:
    return wall - _offset(_within_range(wall)[0].replace(tzinfo=zone))


def month_start(year: int, month: int) -> int:
    """Return the wall time at which a month starts. The month may lie outside 1 to 12."""
    cycles, months = divmod((year - _ORIGIN_YEAR) * 12 + month - 1, _CYCLE_YEARS * 12)
    return count_of(datetime(_ORIGIN_YEAR + months // 12, months % 12 + 1, 1)) + cycles * _CYCLE


def iso_year_start(year: int) -> int:
    fourth = month_start(year, 1) + 3 * DAY
    return fourth - _within_range(fourth)[0].weekday() * DAY


def later(time: int, count: int, unit: str, zone: tzinfo = UTC) -> int:
    """Add units to a time. A day that the new month lacks becomes its last."""
    if unit not in MONTHS and MILLISECONDS[unit] < DAY:
        return time + count * MILLISECONDS[unit]
    moment = moment_at(time, zone)
    if unit not in MONTHS:
        return time_at(time + moment.offset + count * MILLISECONDS[unit], zone)
    start = month_start(moment.year, moment.shown.month + count * MONTHS[unit])
    first = _within_range(start)[0]
    day = min(moment.shown.day, monthrange(first.year, first.month)[1])
    return time_at(start + (day - 1) * DAY + moment.clock, zone)


def bin_of(time: int, unit: str, zone: tzinfo, weekday: int) -> int:
    """Return how many whole units after the origin a time is. A week starts on `weekday`."""
    moment = moment_at(time, zone)
    if unit in MONTHS:
        return ((moment.year - _ORIGIN_YEAR) * 12 + moment.shown.month - 1) // MONTHS[unit]
    if MILLISECONDS[unit] >= DAY:
        return (time + moment.offset - _origin(unit, weekday)) // MILLISECONDS[unit]
    return (time - bin_start(0, unit, zone, weekday)) // MILLISECONDS[unit]


def bin_start(number: int, unit: str, zone: tzinfo, weekday: int) -> int:
    if unit in MONTHS:
        return time_at(month_start(_ORIGIN_YEAR, 1 + number * MONTHS[unit]), zone)
    if MILLISECONDS[unit] >= DAY:
        return time_at(_origin(unit, weekday) + number * MILLISECONDS[unit], zone)
    return time_at(_origin(unit, weekday), zone) + number * MILLISECONDS[unit]


def _origin(unit: str, weekday: int) -> int:
    start = datetime(_ORIGIN_YEAR, 1, 1)
    return count_of(start) + ((weekday - start.weekday()) % 7 * DAY if unit == "week" else 0)


def _offset(shown: datetime) -> int:
    return (shown.utcoffset() or timedelta()) // _MILLISECOND


def _within_range(count: int) -> tuple[datetime, int]:
    """Return a count as a `datetime`, and the cycles that were taken off it.

    It stays before or after all of the zones' history, if that is where it was.
    """
    cycles = count // _CYCLE
    cycles -= max(-2, min(cycles, 2))
    return _EPOCH + (count - cycles * _CYCLE) * _MILLISECOND, cycles
