"""This module finds the delimiter, the header and the rows of delimited text such as CSV.

It does not know what the columns mean.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from app.formats.rows import unreadable
from app.formats.text import Text
from schemas.values import MAX_DOCUMENT_BYTES

#: The delimiters are in order of preference. A comma comes late because it may be a decimal mark.
_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 1000
_TITLE_ROWS = 30
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
#: This lone surrogate marks the end of the input, since no decoded text can contain it.
_END = "\ud800"

csv.field_size_limit(MAX_DOCUMENT_BYTES)

#: This is the number of the line on which a row starts, and the row's cells. The cells are stripped
#: of padding, and empty cells at the end are left out.
Line = tuple[int, list[str]]


class Table:
    """Reads a file of delimited text, and detects its delimiter unless one is given."""

    def __init__(self, text: Text, delimiter: str | None) -> None:
        self.text = text
        stated = _SEPARATOR_LINE.fullmatch(text.head[0])  # Excel may state the delimiter here.
        lines = text.head[bool(stated) :]
        content = [line for line in lines if not line.startswith("#")][:_SAMPLE_ROWS]
        self.delimiter = (
            delimiter or (stated and stated[1]) or max(_DELIMITERS, key=lambda d: _fit(content, d))
        )
        #: The sample holds the first rows that are not empty.
        self.sample: list[Line] = []
        with suppress(csv.Error):  # The head of the file may end inside a quoted cell.
            rows = _rows(text.head, self.delimiter, strict=False)
            self.sample += islice(
                (row for row in rows if row[1] and row[0] > bool(stated)), _SAMPLE_ROWS
            )

    def rows(self, after: int) -> Iterator[Line]:
        """Yield the rows that follow line `after`. The earlier lines need not be well formed."""
        number = 0
        lines = islice(self.text.lines(2 * MAX_DOCUMENT_BYTES), after, None)
        try:
            for number, cells in _rows(lines, self.delimiter, strict=True):
                yield number + after, cells
        except csv.Error as error:
            raise unreadable(
                f"A quotation mark opens a cell here, but {error}.", number + after + 1
            ) from None

    def header(self, line: int | None, known: Callable[[str], bool]) -> Line:
        """Find the header row, below any title. `known` says whether a column name is expected."""
        if line is not None:
            found = next((row for row in self.sample if row[0] == line), None)
            if found is None:
                raise unreadable(f"Line {line}, given as the header, holds nothing.", line)
            return found
        top = self.sample[:_TITLE_ROWS]
        best = max(top, key=lambda row: sum(map(known, set(row[1]))), default=(1, []))
        if not top or any(map(known, best[1])):
            return best
        widths = Counter(len(cells) for _, cells in self.sample)
        width = max(widths, key=lambda width: (widths[width] if width > 1 else 0, width))
        for (number, cells), (following, _) in zip(top, [*top[1:], (0, [])], strict=True):
            if len(cells) >= width and not (cells[0].startswith("# ") and following):
                return number, cells
            if (
                sum(map(bool, cells)) > 1
                and following == number + 1
                and not cells[0].startswith("#")
            ):
                detail = (
                    "This line is narrower than the rows. Is it a title? Name the --header-line."
                )
                raise unreadable(detail, number)
        raise unreadable("No header was found; name its line with --header-line.")


def _rows(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[Line]:
    # The csv module's strict mode would refuse padding after a quoted cell. So an unclosed quote is
    # detected by adding `_END` as a last line, and seeing whether a cell swallows it.
    reader = csv.reader(chain(lines, [_END] * strict), delimiter=delimiter, skipinitialspace=True)
    number = 1
    for row in reader:
        if row and row[-1].endswith(_END):
            if row != [_END]:
                raise csv.Error("it is never closed")
            return
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        yield number, cells
        number = reader.line_num + 1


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
