"""The lines of a text file. This is the one place that knows about encodings and line ends."""

import codecs
import os
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from app.formats.rows import Row, Rows
from schemas.errors import Code, Problem

_HEAD_BYTES = 64 << 10
_FOREIGN_STARTS = {
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"PK\x03\x04": "is a zip archive or a workbook; unpack it, or save it as text",
    codecs.BOM_UTF16_LE: "is UTF-16; save it as UTF-8",
    codecs.BOM_UTF16_BE: "is UTF-16; save it as UTF-8",
}


def first_lines(file: BinaryIO) -> list[str]:
    """Return those near the start that are not blank. The last may be cut short."""
    _require_text(file)
    text = os.pread(file.fileno(), _HEAD_BYTES, 0).decode("utf-8-sig", "replace")
    return [line.strip() for line in text.splitlines() if line.strip()]


def parse_lines(file: BinaryIO, parse: Callable[[str], Row], max_length: int) -> Rows:
    """Yield each line's number, and what `parse` returns or raises for its stripped text."""
    _require_text(file)
    # Escaping a stray byte leaves it to spoil only its own line.
    with open(file.fileno(), encoding="utf-8", errors="surrogateescape", closefd=False) as text:
        text.seek(0)
        for number, line in enumerate(iter(partial(text.readline, max_length + 1), ""), 1):
            if len(line) > max_length and line[-1] != "\n":
                detail = f"A line may be at most {max_length} characters long."
                raise Problem(Code.UNREADABLE_FILE, detail, line=number)
            row: Row
            try:
                line = (line if line.isascii() else _checked(line)).strip()
                row = parse(line) if line else None
            except Problem as problem:
                row = problem
            yield number, row


def _require_text(file: BinaryIO) -> None:
    head = os.pread(file.fileno(), 4, 0)
    for start, fault in _FOREIGN_STARTS.items():
        if head.startswith(start):
            raise Problem(Code.UNREADABLE_FILE, f"The file {fault}.")
    if b"\0" in head:
        raise Problem(Code.UNREADABLE_FILE, "The file is not UTF-8 text, nor a whole .mmdb.")


def _checked(line: str) -> str:
    try:
        line.encode()
    except UnicodeEncodeError as error:
        byte = ord(line[error.start]) & 0xFF
        detail = f"The byte {byte:#x} in column {error.start + 1} is not valid UTF-8."
        raise Problem(Code.INVALID_ROW, detail) from None
    return line.removeprefix("\ufeff")  # On any line, since files get joined.
