"""This module reads the lines of a text file to be imported, in any encoding and with any line ends."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import BinaryIO, TextIO

import chardet

from app.formats.rows import Row, Rows, bad_row, unreadable
from schemas.errors import Problem
from storage import budget

_HEAD_CHARACTERS = 256 << 10
_BLOCK_CHARACTERS = 32 << 10
_READ_BYTES = 64 << 10
#: UTF-16 has a zero among this many first bytes, and must be given whole.
_WIDE_BYTES = 1000
_ASCII = re.compile(rb"([\0-\x7f]{16})[\0-\x7f]+([\0-\x7f]{16})")
_STRAY = re.compile("[\udc80-\udcff]")


class Text:
    """Reads a file as text, and detects its encoding unless one is given."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file = file
        self.encoding = encoding or _encoding_of(file)

    @cached_property
    def head(self) -> list[str]:
        """The first lines of the file. Each is complete, unless the very first is too long."""
        try:
            with self.open() as text:
                start = text.read(_HEAD_CHARACTERS)
        except UnicodeError:
            raise self.undecodable() from None
        if "\0" in start[:4]:
            raise unreadable("The file is not text, nor a whole .mmdb or workbook.")
        lines = [line + "\n" for line in start.removeprefix("\ufeff").split("\n")]
        return lines[:-1] if len(start) == _HEAD_CHARACTERS and len(lines) > 1 else lines

    def open(self, newline: str | None = None) -> TextIO:
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        # An undecodable byte is escaped, so that it spoils only its own row.
        return open(
            self._file.fileno(),
            encoding=self.encoding,
            errors="surrogateescape",
            newline=newline,
            closefd=False,
        )

    def blocks(self, max_length: int) -> Iterator[list[str]]:
        """Yield the lines with their own ends, many at a time. Only a block's last line can be long."""
        number = 0
        try:
            with self.open(newline="") as text:
                while block := text.read(min(_BLOCK_CHARACTERS, max_length)):
                    block += text.readline(max_length + 2)
                    lines = io.StringIO(block, newline="").readlines()
                    number += len(lines)
                    too_long = len(lines[-1].rstrip("\r\n")) > max_length
                    if "\ufeff" in block:  # In concatenated files, any line may start with a BOM.
                        lines = [line.removeprefix("\ufeff") for line in lines]
                    yield lines[:-1] if too_long else lines
                    if too_long:
                        detail = f"A line may be at most {max_length} characters long."
                        raise unreadable(detail, number)
        except UnicodeError:
            raise self.undecodable() from None

    def lines(self, max_length: int) -> Iterator[str]:
        return chain.from_iterable(self.blocks(max_length))

    def undecodable(self) -> Problem:
        return unreadable(f"The file is not whole {self.encoding} text; name its --encoding.")


def parse_lines(lines: Iterable[str], parse: Callable[[str], Row], first: int) -> Rows:
    """Yield each line's number, counted from `first`, and what `parse` returns or raises for it."""
    for number, line in enumerate(lines, first):
        row: Row
        try:
            line = line if line.isascii() else checked(line)
            row = None if line.isspace() or not line else parse(line)
        except Problem as problem:
            row = problem
        yield number, row


def checked(text: str) -> str:
    if stray := _STRAY.search(text):
        byte = ord(stray[0]) & 0xFF
        detail = (
            f"The byte {byte:#x} does not fit the file's encoding, as found or given by --encoding."
        )
        raise bad_row(detail)
    return text


def _encoding_of(file: BinaryIO) -> str:
    found = chardet.detect(
        part := _telling_part(file),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    if found["encoding"] is None:
        raise unreadable("The file is not text, nor a whole .mmdb or workbook.")
    # One stray byte rules UTF-8 out, and any other encoding would then spoil all the good characters.
    as_utf8 = "" if found["encoding"].startswith("utf") else part.decode(errors="replace")
    strays = as_utf8.count("\ufffd")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 2 * strays:
        raise unreadable(
            "The file is mostly UTF-8, but some bytes are not. With --encoding utf-8, each row that "
            "has such a byte is named."
        )
    return found["encoding"]


def _telling_part(file: BinaryIO) -> bytes:
    """Return a file's start, less its long stretches of ASCII, which would hide the bytes that tell."""
    start = os.pread(file.fileno(), _READ_BYTES, 0)
    kept, offset = b"", 0
    while b"\0" not in start[:_WIDE_BYTES] and len(kept) < _READ_BYTES:
        budget.check()
        if not (part := os.pread(file.fileno(), _READ_BYTES, offset)):
            break
        offset += len(part)
        is_silent = part.isascii()
        kept += part[: 8 * (not kept[-1:].isascii())] if is_silent else _ASCII.sub(rb"\1 \2", part)
    return kept if offset else start
