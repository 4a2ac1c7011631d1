"""This module reads one sheet of an `.xlsx` workbook, a row at a time."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

from app.formats.rows import unreadable
from app.formats.table import SAMPLE_ROWS, Grid, Line
from schemas.errors import Code, Problem
from schemas.extjson import show

#: A workbook's distinct texts and its styles are all held in memory.
_MAX_HELD_BYTES = 64 << 20
_STREAMED = ("xl/worksheets/", "xl/media/")
_MAX_COLUMNS = 16_384
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")
_SAMPLED_LINES = 100_000


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


class Sheet(Grid):
    format = "xlsx"

    def __init__(self, file: BinaryIO, name: str | None) -> None:
        import openpyxl  # It takes a while to import, and most servers never need it.

        # openpyxl would warn of each feature of the workbook that it leaves out.
        warnings.filterwarnings("ignore", module="openpyxl")
        with _reading(), zipfile.ZipFile(file) as archive:
            held = (part for part in archive.infolist() if not part.filename.startswith(_STREAMED))
            if sum(part.file_size for part in held) > _MAX_HELD_BYTES:
                detail = f"A workbook's texts may take {_MAX_HELD_BYTES} bytes; save it as CSV."
                raise Problem(Code.TOO_LARGE, detail)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
        shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
        if (name or next(iter(shown), None)) not in sheets:
            detail = f"The workbook has no sheet {show(name or '')}, only {show(list(sheets))}."
            raise Problem(Code.BAD_PARAMETER, detail, path="sheet")
        self._sheet = sheets[name or shown[0]]
        filled = (row for row in islice(self.rows(0), _SAMPLED_LINES) if row[1])
        self.sample = [(n, list(map(str, cells))) for n, cells in islice(filled, SAMPLE_ROWS)]

    def rows(self, after: int) -> Iterator[Line]:
        """Drive openpyxl's parser directly, since its own reader keeps the height of every row."""
        from openpyxl.cell.read_only import ReadOnlyCell
        from openpyxl.worksheet._reader import WorkSheetParser

        sheet, book = self._sheet, self._sheet.parent
        dates = book.epoch, book._date_formats, book._timedelta_formats
        with _reading(), sheet._get_source() as source:
            parser: Any = WorkSheetParser(source, sheet._shared_strings, True, *dates)
            for number, row in parser.parse():
                parser.row_dimensions.clear()
                values = {cell["column"]: _value(ReadOnlyCell(sheet, **cell)) for cell in row}
                width = max((at for at, value in values.items() if value != ""), default=0)
                if number > after:
                    yield (
                        number,
                        [values.get(at, "") for at in range(1, min(width, _MAX_COLUMNS) + 1)],
                    )


@contextmanager
def _reading() -> Iterator[None]:
    """openpyxl has no error of its own for a bad file."""
    try:
        yield
    except Problem:
        raise
    except Exception as error:
        raise unreadable(f"The workbook is damaged ({type(error).__name__}).") from None


def _value(cell: Any) -> Any:
    match value := cell.value:
        case None:
            return ""
        case str():
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value).strip()
        case datetime.datetime():
            return value.replace(tzinfo=datetime.UTC)
        case datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
        case int() if len(shown := cell.number_format or "") > 1 and not shown.strip("0"):
            return str(value).zfill(len(shown))  # A format such as 00000 marks a code.
        case int() if abs(value) >= 1 << 63:
            return float(value)
    return value
