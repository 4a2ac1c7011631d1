"""The vendors' tables of address ranges that have no header.

A layout names a file's columns only if the file's first rows all have the shape that it describes.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from app.formats.networks.ranges import ADDRESS, NUMBER

_DEGREES = r"[-\N{MINUS SIGN}]?[0-9]{1,3}([.,][0-9]+)?([eE][-+]?[0-9]+)?|"
_SHAPES = {
    "country_code": r"[A-Za-z]{2}|-|None|Unknown|",
    "country_name": r"[^0-9]{3,}|UK|-",
    "continent": r"AF|AN|AS|EU|NA|OC|SA|ZZ",
    "asn": r"(AS)?[0-9]{1,10}|-",
    "as_name": r"(?![A-Z]{2}$).*",
    "block": rf"{ADDRESS}/[0-9]+",
    "start_number": NUMBER,
    "end_number": NUMBER,
    "latitude": _DEGREES,
    "longitude": _DEGREES,
    "zip_code": r"-?|(?=.*[0-9])[-0-9A-Z ]{2,10}",
    "time_zone": r"[A-Za-z_]+/[-+/\w]+|UTC|[-+][0-9]{1,2}:[0-9]{2}|-|",
    "proxy_type": r"VPN|TOR|DCH|PUB|WEB|SES|RES|CPN|EPN|AIC|-",
}
_TESTS = {name: re.compile(shape).fullmatch for name, shape in _SHAPES.items()}
_IS_ADDRESS, _IS_NUMBER = re.compile(ADDRESS).fullmatch, re.compile(NUMBER).fullmatch


class Layout(NamedTuple):
    name: str
    #: The columns after the range's two.
    columns: str
    #: The least and the most of them that a file has. Any beyond `columns` have no name.
    least: int
    most: int
    #: Whether the vendor writes its addresses as integers, and never as text.
    has_numbers: bool = False


_PROXY = "proxy_type country_code country_name region city isp domain usage_type asn as_name"
_CITY = "country_code country_name region city"
_LAYOUTS = (
    Layout("ranges", "", 0, 0),
    Layout("countries", "country_code", 1, 1),
    Layout("AS numbers", "asn as_name", 2, 2),
    Layout("iptoasn", "asn country_code as_name", 3, 3),
    Layout("GeoLite legacy", "start_number end_number country_code country_name", 4, 4),
    Layout("DB-IP city", "continent country_code region city latitude longitude", 6, 6),
    Layout(
        "ip-location-db city",
        "country_code region state2 city postcode latitude longitude time_zone",
        7,
        8,
    ),
    Layout("IP2Location ASN", "block asn as_name", 3, 6, True),
    Layout("IP2Proxy", _PROXY, 3, 15, True),
    Layout("IP2Location", f"{_CITY} latitude longitude zip_code time_zone", 8, 30, True),
    Layout("IP2Location", f"{_CITY} latitude longitude zip_code", 7, 30, True),
    Layout("IP2Location", f"{_CITY} latitude longitude", 6, 30, True),
    Layout("IP2Location", _CITY, 4, 30, True),
    Layout("IP2Location", "country_code country_name", 2, 3, True),
)


def is_range(cells: list[str], may_be_numbers: bool) -> bool:
    tests = [_IS_ADDRESS, _IS_NUMBER][: 1 + may_be_numbers]
    return len(cells) > 1 and any(test(cells[0]) and test(cells[1]) for test in tests)


def mostly(rows: list[list[str]], fits: Callable[[list[str]], object]) -> bool:
    """Return whether some rows fit a layout, but for a few that are bad."""
    fitting = sum(1 for row in rows if fits(row))
    return fitting >= 0.9 * len(rows) or len(rows) - 1 == fitting > 1


def proven(rows: list[list[str]]) -> tuple[str, list[str]] | None:
    """Return the name of the layout that some rows have, and the names of its columns."""
    widths = sorted(len(row) - 2 for row in rows)
    width = widths[-1 - len(widths) // 200]
    for layout in _LAYOUTS:
        names = layout.columns.split()[:width]

        def fits(row: list[str], names: list[str] = names) -> bool:
            cells = zip(names, [*row[2:], *[""] * len(names)], strict=False)
            shaped = all(_TESTS[name](cell) for name, cell in cells if name in _TESTS)
            return shaped and is_range(row, True)

        is_written_so = not layout.has_numbers or _IS_NUMBER(rows[0][0])
        if layout.least <= width <= layout.most and is_written_so and mostly(rows, fits):
            return layout.name, ["start_ip", "end_ip", *names]
    return None
