"""The kinds of file that hold traffic."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any, Protocol

import orjson

from app.formats.cells import cell_text, guarded
from native.kernels import NetworkError, read_network
from schemas.values import Document
from storage.query.paths import MISSING, descend, split

#: A record's text, its address or else "", and whatever its kind keeps for writing it.
Entry = tuple[str, str, Any]

_WRAPPED = re.compile(r'[\s"]*(?:\[([^\]]*)\](?::[0-9]+)?|([0-9.]+):[0-9]+|([^\s",]*))[\s",]*')
_MAX_ADDRESS_CHARACTERS = 64
#: A quote that is not closed within this many lines is taken as an ordinary character.
_MAX_ROW_LINES = 1000


class Traffic(Protocol):
    def entries(self, lines: list[str]) -> list[Entry]:
        """Read some lines. An empty list ends the file."""

    def written(self, entry: Entry, fields: Document | None) -> str:
        """Return a record's text with the fields of its address."""


def address_in(value: Any) -> str:
    """Return what may be an address, without the quotes, brackets or port that it has in a log."""
    if type(value) is not str or len(value) > _MAX_ADDRESS_CHARACTERS or not value.isascii():
        return ""
    if value.replace(".", "").isdigit():
        return value
    found = _WRAPPED.fullmatch(value)
    return found[found.lastindex or 0] if found else ""


def is_address(value: Any) -> bool:
    try:
        return "/" not in (text := address_in(value)) and bool(read_network(text))
    except NetworkError:
        return False


def record_in(line: str) -> Document:
    try:
        record = orjson.loads(
            line if line.isascii() else line.lstrip("\ufeff").encode(errors="replace")
        )
    except orjson.JSONDecodeError:
        return {}
    return record if type(record) is dict else {}


class Ndjson:
    def __init__(self, field: str) -> None:
        self._field = field
        self._parts = split(field)

    def entries(self, lines: list[str]) -> list[Entry]:
        field, parts = self._field, self._parts
        return [
            (line, address_in(it[field] if field in it else descend(it, parts)[0]), it)
            for line, it in zip(lines, map(record_in, lines), strict=True)
        ]

    def written(self, entry: Entry, fields: Document | None) -> str:
        line, _, record = entry
        if not fields:
            return line
        if not record.keys().isdisjoint(fields):
            fields = dict(zip(_apart(fields, record, self._field), fields.values(), strict=True))
        start, _, rest = line.rpartition("}")
        return f"{start},{orjson.dumps(fields)[1:].decode()}{rest}"


class AccessLog:
    def __init__(self, place: int) -> None:
        """`place` is that of the address among a line's words, counted from 0."""
        self._place = place

    def entries(self, lines: list[str]) -> list[Entry]:
        place = self._place
        each = (line.lstrip("\ufeff").split(None, place + 1) for line in lines)
        return [
            (line, address_in(words[place]) if len(words) > place else "", None)
            for line, words in zip(lines, each, strict=True)
        ]

    def written(self, entry: Entry, fields: Document | None) -> str:
        return _extended(entry[0], "\t" + orjson.dumps(fields).decode()) if fields else entry[0]


class Table:
    def __init__(
        self, rows: "Rows", header: list[str] | None, width: int, place: int, columns: Sequence[str]
    ) -> None:
        """`place` is that of the address among `width` cells. `columns` are the paths to add."""
        self._rows = rows
        self._header = header
        self._is_before_header = header is not None
        self._width = width
        self._place = place
        self._columns = columns
        self._paths = list(map(split, columns))

    def entries(self, lines: list[str]) -> list[Entry]:
        entries: list[Entry] = []
        for text, cells in self._rows.read(lines):
            if cells == self._header:
                self._is_before_header = False
                names = _apart(self._columns, cells, cells[self._place])
                entries.append((self._with(text, list(map(guarded, names))), "", None))
            elif self._is_before_header or not 0 < len(cells) <= self._width:
                entries.append((text, "", None))
            else:
                address = address_in(cells[self._place]) if len(cells) > self._place else ""
                entries.append((text, address, self._width - len(cells)))
        return entries

    def written(self, entry: Entry, fields: Document | None) -> str:
        text, _, lacking = entry
        if lacking is None:
            return text
        values = (descend(fields, path)[0] for path in self._paths)
        return self._with(text, [""] * lacking + list(map(_cell, values)))

    def _with(self, text: str, cells: list[str]) -> str:
        out = io.StringIO()
        csv.writer(out, delimiter=self._rows.delimiter).writerow(["", *cells])
        return _extended(text, out.getvalue().removesuffix("\r\n")) if cells else text


class Rows:
    """Joins lines into the rows of a table, since a quoted cell may hold line ends."""

    def __init__(self, delimiter: str, end: str) -> None:
        self.delimiter = delimiter
        self._end = end
        self._waiting: list[str] = []

    def read(self, lines: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each whole row's text and cells. A line that is no row has no cells."""
        is_last, lines, start = not lines, self._waiting + lines, 0
        while start < len(lines):
            line, count = lines[start].lstrip("\ufeff").rstrip("\r"), 1
            cells = line.split(self.delimiter) if line else []
            if '"' in line:
                parts = (
                    lines[at] + "\n"
                    for at in range(start + 1, min(len(lines), start + _MAX_ROW_LINES))
                )
                reader = csv.reader(
                    chain([line + "\n"], parts), delimiter=self.delimiter, strict=True
                )
                try:
                    cells, count = next(reader), reader.line_num
                except csv.Error:
                    if start + reader.line_num == len(lines) and not is_last:
                        break
            yield self._end.join(lines[start : start + count]), cells
            start += count
        self._waiting = lines[start:]


def _cell(value: Any) -> str:
    if type(value) is dict:
        if list(value) == ["major", "minor", "patch"]:
            return "{major}.{minor}.{patch}".format_map(value)
        if type(value.get("$date")) is str:
            value = value["$date"]
    return "" if value is MISSING else cell_text(value)


def _extended(line: str, more: str) -> str:
    return f"{line[:-1]}{more}\r" if line.endswith("\r") else line + more


def _apart(names: Collection[str], taken: Collection[str], field: str) -> list[str]:
    """Put the address's field before each name that a record already has."""
    renamed, used = [], {*names, *taken}
    for name in names:
        if name in taken:
            while name in used:
                name = f"{field}_{name}"
            used.add(name)
        renamed.append(name)
    return renamed
