"""Geofeeds (RFC 8805): `prefix,country,region,city,postal`, with `#` comments.

The RFC has no header. Where a publisher adds one, it says which column is which.
"""

import csv
import re
from typing import BinaryIO

from app.formats.rows import Location, Row, Rows
from app.formats.text import parse_lines
from schemas.errors import Code, Problem
from schemas.networks import parse_network

_MAX_LINE = 64 << 10
#: The RFC's columns in order, each with the names that headers give it, in letters and digits.
_COLUMNS = {
    "prefix": ("prefix", "ipprefix", "network", "cidr", "subnet", "iprange", "ip"),
    "country": ("country", "countrycode", "alpha2code", "cc"),
    "region": ("region", "regioncode", "state", "subdivision"),
    "city": ("city", "cityname", "nearestcity"),
    "postal": ("postal", "postalcode", "postcode", "zip", "zipcode"),
}
_BY_NAME = {name: column for column, names in _COLUMNS.items() for name in names}
_BEFORE_COMMENT = re.compile(r'(?:"[^"]*"|[^#])*')
_NETWORK = re.compile(r"([0-9]+(\.[0-9]+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)(/[0-9]+)?", re.I)
_REGION_CODE = re.compile(r"[a-z]{2}-[a-z0-9]{1,3}", re.I)


def recognises(lines: list[str]) -> bool:
    rows = [
        [cell.strip(' \t"') for cell in content.split(",")]
        for line in lines
        if (content := line.partition("#")[0])
    ]
    return not rows or any(_NETWORK.fullmatch(row[0]) or _is_header(row) for row in rows[:20])


def read(file: BinaryIO, dropped: set[str]) -> Rows:
    return parse_lines(file, _Feed(dropped).parse, _MAX_LINE)


class _Feed:
    def __init__(self, dropped: set[str]) -> None:
        self._dropped = dropped
        self._columns = list(_COLUMNS)
        self._started = False

    def parse(self, line: str) -> Row:
        cells = _cells(line)
        # A spreadsheet quotes a comment that holds a comma.
        if not any(cells) or cells[0].startswith("#"):
            return None
        if not self._started and _is_header(cells):
            self._columns = _header(cells)
            return None
        values = {}
        for place, cell in enumerate(cells):
            column = self._columns[place] if place < len(self._columns) else ""
            if cell and column in _COLUMNS:
                values[column] = cell
            elif cell:
                self._dropped.add(column or f"column {place + 1}")
        network = parse_network(values.get("prefix", ""))
        self._started = True
        country, region = _code(values.get("country")), _code(values.get("region"))
        return network, Location(country, region, values.get("city"), values.get("postal"))


def _cells(line: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.partition("#")[0].split(",")]
    content = line[: found.end()] if (found := _BEFORE_COMMENT.match(line)) else line
    if content.count('"') % 2:
        raise Problem(Code.INVALID_ROW, "A quotation mark is not closed on its line.")
    return [cell.strip() for cell in next(csv.reader([content], skipinitialspace=True), [])]


def _column(name: str) -> str:
    return _BY_NAME.get("".join(filter(str.isalnum, name)).lower(), name)


def _is_header(cells: list[str]) -> bool:
    return {"prefix", "country"} <= set(map(_column, cells))


def _header(cells: list[str]) -> list[str]:
    """Of two names for one column, such as `country_code` and `country`, the first is used."""
    columns: list[str] = []
    for place, name in enumerate(cells, 1):
        column = _column(name)
        columns.append(f"column {place}" if column in columns else column)
    return columns


def _code(text: str | None) -> str | None:
    if text is None or text.upper() == "ZZ":
        return None
    return text.upper() if _REGION_CODE.fullmatch(text) else text
