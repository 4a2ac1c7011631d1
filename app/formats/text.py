"""This module reads the lines of a text file. No other module handles encodings or line ends."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import BinaryIO, TextIO

from app.formats.rows import Row, Rows, unreadable
from schemas.errors import Code, Problem
from storage import budget

_HEAD_CHARACTERS = 256 << 10
_BLOCK_CHARACTERS = 32 << 10
_READ_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_STRAY = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")


class Text:
    """Reads a file as text, and detects its encoding unless one is given."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file = file
        self._encoding = encoding or _encoding_of(file)

    @cached_property
    def head(self) -> list[str]:
        """The first lines of the file. Each is complete, unless the very first is too long."""
        try:
            with self.open() as text:
                start = text.read(_HEAD_CHARACTERS)
        except UnicodeError:
            raise self.undecodable() from None
        if "\0" in start[:4]:
            raise unreadable("The file is not text, nor a whole .mmdb.")
        lines = [line + "\n" for line in start.removeprefix("\ufeff").split("\n")]
        return lines[:-1] if len(start) == _HEAD_CHARACTERS and len(lines) > 1 else lines

    def open(self) -> TextIO:
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        # An undecodable byte is escaped, so that it spoils only its own row.
        return open(
            self._file.fileno(), encoding=self._encoding, errors="surrogateescape", closefd=False
        )

    def blocks(self, max_length: int) -> Iterator[list[str]]:
        """Yield the lines, many at a time. Only the last line of a block can be long."""
        number = 0
        try:
            with self.open() as text:
                while block := text.read(min(_BLOCK_CHARACTERS, max_length)):
                    block += text.readline(max_length + 1)
                    lines = io.StringIO(block).readlines()
                    number += len(lines)
                    too_long = len(lines[-1].removesuffix("\n")) > max_length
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
        return unreadable(f"The file is not whole {self._encoding} text; name its --encoding.")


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
        raise Problem(Code.INVALID_ROW, detail)
    return text


def _encoding_of(file: BinaryIO) -> str:
    start = os.pread(file.fileno(), 4, 0)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if (
        len(start) == 4
        and start.count(0) == 2
        and start[0] != start[1]
        and (start[0] == 0) == (start[2] == 0)
    ):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    # Text in another encoding seldom looks like UTF-8 by chance. So valid UTF-8 characters are
    # weighed against undecodable bytes, and the heavier side decides.
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    offset = balance = 0
    while abs(balance) < 20 and (data := os.pread(file.fileno(), _READ_BYTES, offset)):
        budget.check()
        offset += len(data)
        if not data.isascii():
            text = decoder.decode(data, final=len(data) < _READ_BYTES)
            balance += len(_BEYOND_ASCII.findall(text)) * 3 - len(_STRAY.findall(text))
    return "cp1252" if balance < 0 else "utf-8"
