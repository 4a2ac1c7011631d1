"""This module splits delimited text, such as CSV, into rows of cells. It knows no column's meaning."""

import csv
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from app.formats.rows import unreadable
from app.formats.text import Text
from schemas.errors import Problem
from schemas.values import MAX_DOCUMENT_BYTES

#: The delimiters are in order of preference. A comma comes late because it may be a decimal mark.
_DELIMITERS = "\t;,|"
SAMPLE_ROWS = 1000
_MAX_ROW = 2 * MAX_DOCUMENT_BYTES
_MAX_LINE = 64 << 10
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)(")? *')
_BEFORE_COMMENT = re.compile(r'(?:"[^"]*"|[^#])*')

csv.field_size_limit(MAX_DOCUMENT_BYTES)

#: This is the number of the line on which a row starts, and the row's cells. The cells are stripped
#: of padding, and empty cells at the end are left out.
Line = tuple[int, list[Any]]


class Grid(ABC):
    """Rows of cells, from text or from a workbook."""

    format: str
    encoding: str | None = None
    delimiter = ","
    #: The first rows that are not empty, as text.
    sample: list[Line]

    @abstractmethod
    def rows(self, after: int) -> Iterator[Line]:
        """Yield the rows that follow line `after`. The earlier lines need not be well formed."""

    def lines(self, after: int, has_comments: bool = False) -> Iterator[Line]:
        """Do as `rows` does, in a layout whose rows never span lines, and may end in a `#` comment."""
        return self.rows(after)


class Table(Grid):
    """Reads a file of delimited text, and detects its delimiter unless one is given."""

    def __init__(self, text: Text, delimiter: str | None) -> None:
        self.text, self.encoding = text, text.encoding
        stated = _SEPARATOR_LINE.fullmatch(text.head[0])  # Excel may state the delimiter here.
        lines = text.head[bool(stated) :]
        content = [line for line in lines if not line.startswith("#")][:SAMPLE_ROWS]
        self.delimiter = (
            delimiter or (stated and stated[1]) or max(_DELIMITERS, key=lambda d: _fit(content, d))
        )
        self.format = "tsv" if self.delimiter == "\t" else "csv"
        self.sample = []
        with suppress(Problem):  # The head of the file may end inside a quoted cell.
            rows = self._rows(lines, 1 + bool(stated), is_sample=True)
            for row in islice((row for row in rows if row[1]), SAMPLE_ROWS):
                self.sample.append(row)

    def rows(self, after: int) -> Iterator[Line]:
        return self._rows(islice(self.text.lines(_MAX_ROW), after, None), after + 1)

    def lines(self, after: int, has_comments: bool = False) -> Iterator[Line]:
        for number, line in islice(enumerate(self.text.lines(_MAX_LINE), 1), after, None):
            if has_comments and "#" in line and (kept := _BEFORE_COMMENT.match(line)):
                line = kept[0]
            yield number, _trimmed(self._split(line) if '"' in line else line.split(self.delimiter))

    def _rows(self, lines: Iterable[str], number: int, is_sample: bool = False) -> Iterator[Line]:
        rest, taken = iter(lines), list[str]()

        def noted() -> Iterator[str]:
            for line in rest:
                taken.append(line)
                yield line

        source = noted()
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            try:
                cells = next(reader, None)
            except csv.Error:  # The row has padding or other text after a closing quotation mark.
                cells = self._split_spanning(taken, source, number, is_sample)
            if cells is None:
                return
            yield number, _trimmed(cells)
            number += len(taken)
            taken.clear()

    def _split_spanning(
        self, taken: list[str], source: Iterator[str], number: int, is_sample: bool
    ) -> list[str]:
        """Split a row that the csv module refuses. `source` adds to `taken` each line that it gives."""
        size, text = sum(map(len, taken)), "".join(taken)
        is_open = self._is_open(text)
        while is_open and size <= _MAX_ROW and (line := next(source, "")):
            size += len(line)
            is_open = self._is_open('"' + line)  # The line goes on with a quoted cell.
        text = "".join(taken)
        cells = self._split(text)
        spans = (cell for cell in cells if cell.lstrip().startswith('"') and "\n" in cell.strip())
        if not is_sample and (is_open or (len(taken) > 1 and any(spans))):
            raise unreadable("A quotation mark opens a cell here, but it is never closed.", number)
        return cells

    def _is_open(self, text: str) -> bool:
        return any(quoted and not quoted[2] for _, quoted in self._cells(text))

    def _split(self, text: str) -> list[str]:
        return [cell for cell, _ in self._cells(text)]

    def _cells(self, text: str) -> Iterator[tuple[str, re.Match[str] | None]]:
        """Yield each cell, and its quoted part. One that is not wholly quoted is kept as written."""
        at, text = 0, text.rstrip("\r\n")
        while at <= len(text):
            quoted = _QUOTED.match(text, at)
            closed = quoted.end() if quoted and quoted[2] else at
            end = len(text) if (found := text.find(self.delimiter, closed)) < 0 else found
            is_whole = quoted is not None and quoted[2] is not None and end == closed
            yield quoted[1].replace('""', '"') if quoted and is_whole else text[at:end], quoted
            at = end + 1


def _trimmed(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return how many rows a delimiter splits, and how many of them have the commonest width."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(
            len(row)
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            if len(row) > 1
        )
    return widths.total(), max(widths.values(), default=0)
