"""Dates as RFC 3339 text, to and from milliseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
#: The dates that Extended JSON's relaxed form writes as text: the years 1970 to 9999.
PRINTABLE = range(253_402_300_800_000)
# The colon in the offset is optional because mongoexport leaves it out.
_RFC_3339 = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,3}(\d*))?(?:Z|[+-]\d\d:?\d\d)", re.ASCII
)


def parse_date(text: str, *, exact: bool = False) -> int:
    """Read RFC 3339 text. Digits past the millisecond are dropped, or refused when `exact`."""
    text = text.upper()
    found = _RFC_3339.fullmatch(text)
    if not found:
        raise ValueError("Expected an RFC 3339 date with an offset, such as 2021-06-15T16:08:10Z")
    if exact and found[1] and found[1].strip("0"):
        raise ValueError("A date holds whole milliseconds, and this one is finer")
    return (datetime.fromisoformat(text) - EPOCH) // _MILLISECOND


def date_text(milliseconds: int) -> str:
    moment = EPOCH + milliseconds * _MILLISECOND
    return (
        moment.isoformat(timespec="milliseconds" if milliseconds % 1000 else "seconds")[:-6] + "Z"
    )
