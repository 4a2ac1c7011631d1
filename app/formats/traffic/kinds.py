"""The kinds of file that hold traffic."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, Protocol

import orjson

from app.formats.cells import cell_text, guarded
from native.kernels import NetworkError, read_network
from schemas.values import MAX_DOCUMENT_BYTES, Document
from storage.query.paths import MISSING, descend, split

_BARE = re.compile("[0-9.]{7,15}|[0-9a-f:]{2,39}")
_WRAPPED = re.compile(r'[\s"]*(?:\[([^\]]*)\](?::[0-9]+)?|([0-9.]+):[0-9]+|([^\s",]*))[\s",]*')
_MAX_ADDRESS_CHARACTERS = 64
_FEW_NAMES = 100
_COMPACT: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
#: A quote that is not closed within this many lines is taken as an ordinary character.
_MAX_ROW_LINES = 1000


class Batch(NamedTuple):
    """Some records."""

    texts: list[str]
    #: Each record's address, or else "".
    addresses: list[str]
    #: Whatever the kind of file keeps for writing them.
    kept: Any = None

    def part(self, some: slice) -> "Batch":
        kept = self.kept[some] if type(self.kept) is list else self.kept
        return Batch(self.texts[some], self.addresses[some], kept)


class Traffic(Protocol):
    def read(self, lines: list[str]) -> Batch:
        """Read some lines. An empty list ends the file."""

    def write(self, batch: Batch, found: list[str | None]) -> list[str]:
        """Return the text of each record with its fields, if any, which are a JSON object."""


def address_in(value: Any) -> str:
    """Return what may be an address, without the quotes, brackets or port that it has in a log."""
    if type(value) is not str or len(value) > _MAX_ADDRESS_CHARACTERS or not value.isascii():
        return ""
    found = _WRAPPED.fullmatch(value)
    return found[found.lastindex or 0] if found else ""


def addresses_in(values: list[Any]) -> list[str]:
    is_bare = _BARE.fullmatch
    return [it if type(it) is str and is_bare(it) else address_in(it) for it in values]


def is_address(value: Any) -> bool:
    try:
        return "/" not in (text := address_in(value)) and bool(read_network(text))
    except NetworkError:
        return False


def record_in(line: str) -> Document:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        try:  # Programs do log NaN, and bytes that are not UTF-8.
            record = json.loads(line.lstrip("\ufeff"), strict=False)
        except (ValueError, RecursionError):
            return {}
    return record if type(record) is dict else {}


class Ndjson:
    def __init__(self, field: str) -> None:
        self._field = field
        self._parts = split(field)

    def read(self, lines: list[str]) -> Batch:
        field, names, addresses = self._field, set[str](), []
        for record in map(record_in, lines):
            names.update(record)
            value = record[field] if field in record else descend(record, self._parts)[0]
            addresses.append(value)
        return Batch(lines, addresses_in(addresses), names)

    def write(self, batch: Batch, found: list[str | None]) -> list[str]:
        # The fields are parsed only if one of them may have the name of a record's own.
        if len(batch.kept) > _FEW_NAMES or any(map(_name_search(batch.kept), filter(None, found))):
            found = list(map(self._renamed, batch.texts, found))
        cut = zip(map(str.rpartition, batch.texts, repeat("}")), found, strict=True)
        return [f"{a},{fields[1:]}{c}" if fields else a + b + c for (a, b, c), fields in cut]

    def _renamed(self, line: str, text: str | None) -> str | None:
        if not text or (record := record_in(line)).keys().isdisjoint(fields := orjson.loads(text)):
            return text
        names = _apart(fields, record, self._field)
        return json.dumps(dict(zip(names, fields.values(), strict=True)), **_COMPACT)


class AccessLog:
    def __init__(self, place: int) -> None:
        """`place` is that of the address among a line's words, counted from 0."""
        self._place = place

    def read(self, lines: list[str]) -> Batch:
        place = self._place
        each = (line.lstrip("\ufeff").split(None, place + 1) for line in lines)
        return Batch(lines, addresses_in([it[place] if len(it) > place else "" for it in each]))

    def write(self, batch: Batch, found: list[str | None]) -> list[str]:
        pairs = zip(batch.texts, found, strict=True)
        return [_extended(line, "\t" + fields) if fields else line for line, fields in pairs]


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

    def read(self, lines: list[str]) -> Batch:
        """A row that gains cells is kept with the number of those that it lacks."""
        batch = Batch([], [], [])
        for text, cells in self._rows.read(lines):
            address, lacking = "", None
            if len(cells) == self._width + 1 and text.rstrip("\r").endswith(self._rows.delimiter):
                cells, text = cells[:-1], "".join(text.rsplit(self._rows.delimiter, 1))
            if cells == self._header:
                self._is_before_header = False
                names = _apart(self._columns, cells, cells[self._place])
                text = _extended(text, self._cells(map(guarded, names)))
            elif not self._is_before_header and 0 < len(cells) <= self._width:
                address = address_in(cells[self._place]) if len(cells) > self._place else ""
                lacking = self._width - len(cells)
            batch.texts.append(text)
            batch.addresses.append(address)
            batch.kept.append(lacking)
        return batch

    def write(self, batch: Batch, found: list[str | None]) -> list[str]:
        delimiter, added = self._rows.delimiter, {it: self._added(it) for it in set(found)}
        return [
            text if lacking is None else _extended(text, delimiter * lacking + added[fields])
            for text, lacking, fields in zip(batch.texts, batch.kept, found, strict=True)
        ]

    def _added(self, text: str | None) -> str:
        fields = orjson.loads(text or "{}")
        return self._cells(_cell(descend(fields, path)[0]) for path in self._paths)

    def _cells(self, cells: Iterable[str]) -> str:
        """Return cells as text, with a delimiter before each."""
        out = io.StringIO()
        csv.writer(out, delimiter=self._rows.delimiter).writerow(["", *cells])
        return out.getvalue().removesuffix("\r\n") if self._columns else ""


class Rows:
    """Joins lines into the rows of a table, since a quoted cell may hold line ends."""

    def __init__(self, delimiter: str, end: str) -> None:
        self.delimiter = delimiter
        self._end = end
        self._waiting: list[str] = []
        csv.field_size_limit(MAX_DOCUMENT_BYTES)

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


def _name_search(names: set[str]) -> Callable[[str], object]:
    spelt = sorted(re.escape(json.dumps(name, ensure_ascii=False)[1:]) for name in names)
    return re.compile(f'"(?:{"|".join(spelt)}):').search


def _cell(value: Any) -> str:
    if type(value) is dict and type(value.get("$date")) is str:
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
