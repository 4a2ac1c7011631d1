"""This module reads geofeeds (RFC 8805): `prefix,country,region,city,postal`, with `#` comments.

The RFC has no header row. If a publisher adds one, that header decides which column is which.
"""

import csv
import re
from itertools import islice

from app.formats import vendors
from app.formats.cells import unguarded
from app.formats.rows import Destination, Location, Row, Rows
from app.formats.table import Table
from app.formats.text import parse_lines
from schemas.errors import Code, Problem
from schemas.networks import read_network

_MAX_LINE = 64 << 10
_COLUMNS = (vendors.KEY, "country_code", "region", "nearest_city", "postal_code")
_BY_NAME = {name: column for column in _COLUMNS for name in vendors.ALIASES[column]}
_BEFORE_COMMENT = re.compile(r'(?:"[^"]*"|[^#])*')
_NETWORK = re.compile(
    r"([0-9]+(\.[0-9]+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)(/[0-9]+)?\s*(#.*)?", re.I
)
_REGION_CODE = re.compile(r"[a-z]{2}-[a-z0-9]{1,3}", re.I)


def recognises(table: Table, destination: Destination) -> bool:
    """Return whether a table is a geofeed. It is not if its header names any other column."""
    options = destination.options
    if options.map or options.header_line or vendors.implied_header(table):
        return False
    rows = [cells for _, cells in table.sample if not cells[0].startswith("#")]
    for cells in rows[:20]:
        if _NETWORK.fullmatch(cells[0]):
            return cells is rows[0] or destination.network_key is not None
        names, key = set(map(vendors.plain, cells)), destination.network_key
        if key and not names.isdisjoint({*vendors.NAMES, "id", vendors.plain(key)}):
            return _is_header(cells) and names <= _BY_NAME.keys()
    return not rows


def read(table: Table, dropped: set[str]) -> Rows:
    # Skip any title. A title is whatever stands above the header. Without a header, it is a line
    # that has only one cell, or that a blank line separates from the rows.
    start = 1
    for (number, cells), (following, _) in zip(table.sample[:20], table.sample[1:], strict=False):
        if _is_header(cells) or _NETWORK.fullmatch(cells[0]):
            start = number if _is_header(cells) else start
            break
        if (
            not cells[0].startswith("#")
            and not cells[0][:1].isdigit()
            and (len(cells) == 1 or following > number + 1)
        ):
            start = following
    lines = islice(table.text.lines(_MAX_LINE), start - 1, None)
    return parse_lines(lines, _Feed(table.delimiter, dropped).parse, start)


class _Feed:
    def __init__(self, delimiter: str, dropped: set[str]) -> None:
        self._delimiter = delimiter
        self._dropped = dropped
        self._columns = list(_COLUMNS)

    def parse(self, line: str) -> Row:
        cells = self._cells(line)
        # A comment can get this far, because a spreadsheet quotes any comment that holds a comma.
        if not any(cells) or cells[0].startswith(("#", "sep=")):
            return None
        if not cells[0][:1].isdigit() and _is_header(cells):
            self._columns = _header(cells)
            return None
        values = {}
        for place, cell in enumerate(cells):
            column = self._columns[place] if place < len(self._columns) else ""
            if cell and column in _COLUMNS:
                values[column] = unguarded(cell)
            elif cell:
                self._dropped.add(column or f"column {place + 1}")
        network, country, region, city, postal = map(values.get, _COLUMNS)
        return [read_network(network or "")], Location(_code(country), _code(region), city, postal)

    def _cells(self, line: str) -> list[str]:
        if '"' not in line:
            return [cell.strip() for cell in line.partition("#")[0].split(self._delimiter)]
        content = line[: found.end()] if (found := _BEFORE_COMMENT.match(line)) else line
        if content.count('"') % 2:
            raise Problem(Code.INVALID_ROW, "A quotation mark is not closed on its line.")
        rows = csv.reader([content.rstrip()], delimiter=self._delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(rows, [])]


def _column(name: str) -> str:
    return _BY_NAME.get(vendors.plain(name), name)


def _is_header(cells: list[str]) -> bool:
    return set(_COLUMNS[:2]) <= set(map(_column, cells))


def _header(cells: list[str]) -> list[str]:
    """Return the meaning of each column in a header.

    If two names mean the same, as `country_code` and `country` do, the first column is used.
    """
    columns: list[str] = []
    for place, name in enumerate(cells, 1):
        column = _column(name)
        columns.append(f"column {place}" if column in columns else column)
    return columns


def _code(text: str | None) -> str | None:
    if text is None or text.upper() == "ZZ":
        return None
    return text.upper() if _REGION_CODE.fullmatch(text) else text
