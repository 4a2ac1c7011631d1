"""This module unpacks compressed files and archives into scratch files.

The unpacked bytes count toward the import's size limit.
"""

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import PurePosixPath
from typing import IO, BinaryIO

from app.formats.rows import unreadable
from app.formats.sheets import is_workbook
from schemas.errors import Code, Problem
from storage import budget

_PART_BYTES = 256 << 10
_MAX_MEMBERS = 100
_MAX_ENTRIES = 10_000
_MAX_DEPTH = 4
#: A member with such a name is not data, and is skipped.
_PAPERS = re.compile(
    r"\..*|(readme|copyright|notice|(?![0-9]+:)(.{0,99}[-_ .])?licen[cs]e)"
    r"([-_][^.]*)?(\.(txt|md|html?|pdf))?",
    re.I,
)
_COMPRESSED: dict[bytes, Callable[[BinaryIO], BufferedIOBase]] = {
    rb"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
    rb"BZh[1-9]1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ": lzma.LZMAFile,
}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Excel workbook; save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it, or use gzip or zip",
}
_DAMAGE = (
    EOFError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

Members = Iterator[tuple[str, BinaryIO]]


def is_zip(file: BinaryIO) -> bool:
    return os.pread(file.fileno(), 4, 0) in (b"PK\x03\x04", b"PK\x05\x06")


def unpack(file: BinaryIO, limit: int, scratch: Callable[[], BinaryIO]) -> dict[str, BinaryIO]:
    """Return the data files in an upload, by name. Only an archive gives its files names."""
    files: dict[str, BinaryIO] = {}
    try:
        for name, member in _Unpacker(limit, scratch).members("", file, 0):
            files[name + "'" * (name in files) * len(files)] = member
            if len(files) > _MAX_MEMBERS:
                break
    except _DAMAGE as error:
        detail = f"The archive is damaged, incomplete or encrypted ({type(error).__name__})."
        raise unreadable(detail) from None
    except OSError as error:
        if error.errno not in (None, 22):  # None and EINVAL mean a bad archive, not a bad disk.
            raise
        raise unreadable("The archive is damaged.") from None
    if not 0 < len(files) <= _MAX_MEMBERS:
        raise unreadable(f"An archive should hold 1 to {_MAX_MEMBERS} data files.")
    return files


class _Unpacker:
    def __init__(self, limit: int, scratch: Callable[[], BinaryIO]) -> None:
        self._limit = self._left = limit
        self._scratch = scratch

    def members(self, name: str, file: BinaryIO, depth: int) -> Members:
        start = os.pread(file.fileno(), 512, 0)
        if start[:4] in _FOREIGN:
            raise unreadable(f"The file {_FOREIGN[start[:4]]}.")
        if depth > _MAX_DEPTH:
            raise unreadable("The file is packed too many times over.")
        file.seek(0)
        opener = next((it for mark, it in _COMPRESSED.items() if re.match(mark, start)), None)
        if opener:
            yield from self.members(name, self._copied(opener(file)), depth + 1)
        elif start[257:262] == b"ustar" and b"\0" in start[:257]:
            yield from self._of_tar(file, depth + 1)
        elif is_zip(file):
            yield from self._of_zip(name, file, depth + 1)
        else:
            yield name, file

    def _of_tar(self, file: BinaryIO, depth: int) -> Members:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for number, member in enumerate(archive):
                if number > _MAX_ENTRIES:
                    raise unreadable(f"An archive may have {_MAX_ENTRIES} entries.")
                source = member.isfile() and _is_data(member.name) and archive.extractfile(member)
                if source:
                    yield from self.members(member.name, self._copied(source), depth)
            if os.pread(file.fileno(), 512, archive.offset) != bytes(512):
                raise EOFError  # The library takes a header that is cut short for the archive's end.

    def _of_zip(self, name: str, file: BinaryIO, depth: int) -> Members:
        with zipfile.ZipFile(file) as archive:
            if is_workbook(archive):
                self._spend(sum(member.file_size for member in archive.infolist()))
                yield name, file
                return
            if not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
                raise unreadable("The file is an office document; save it as .xlsx or CSV.")
            for member in filter(_is_data, archive.namelist()):
                yield from self.members(member, self._copied(archive.open(member)), depth)

    def _copied(self, source: IO[bytes] | BufferedIOBase) -> BinaryIO:
        target = self._scratch()
        with source:
            while part := source.read(_PART_BYTES):
                budget.check()
                self._spend(len(part))
                target.write(part)
        target.flush()
        return target

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Problem(
                Code.TOO_LARGE, f"Unpacked, the file may take at most {self._limit} bytes."
            )


def _is_data(name: str) -> bool:
    return not name.endswith("/") and not _PAPERS.fullmatch(PurePosixPath(name).name)
