"""This module unpacks gzip and zip files into scratch files.

The unpacked bytes count toward the import's size limit.
"""

import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, BinaryIO

from app.formats.rows import unreadable
from schemas.errors import Code, Problem
from storage import budget

_PART_BYTES = 256 << 10
_MAX_MEMBERS = 100
#: A zip member whose name starts with one of these is not data, and is skipped.
_PAPERS = ("readme", "license", "licence", "copyright", "notice", ".")
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "is an Excel workbook; save it as CSV",
    b"BZh9": "is compressed with bzip2; unpack it, or use gzip or zip",
    b"\xfd7zX": "is compressed with xz; unpack it, or use gzip or zip",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it, or use gzip or zip",
}


def unpack(file: BinaryIO, limit: int, scratch: Callable[[], BinaryIO]) -> dict[str, BinaryIO]:
    """Return the data files in an upload, by name. Only a zip gives its files names."""
    start = os.pread(file.fileno(), 4, 0)
    if start in _FOREIGN:
        raise unreadable(f"The file {_FOREIGN[start]}.")
    left = limit

    def unpacked(source: IO[bytes] | gzip.GzipFile) -> BinaryIO:
        nonlocal left
        target = scratch()
        with source:
            while part := source.read(_PART_BYTES):
                budget.check()
                if (left := left - len(part)) < 0:
                    raise Problem(
                        Code.TOO_LARGE, f"Unpacked, the file may take at most {limit} bytes."
                    )
                target.write(part)
        target.flush()
        return target

    file.seek(0)
    try:
        if start.startswith(b"\x1f\x8b"):
            return {"": unpacked(gzip.GzipFile(fileobj=file, mode="rb"))}
        if start in (b"PK\x03\x04", b"PK\x05\x06"):
            with zipfile.ZipFile(file) as archive:
                return {name: unpacked(archive.open(name)) for name in _data_members(archive)}
    except (
        EOFError,
        gzip.BadGzipFile,
        lzma.LZMAError,
        RuntimeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise unreadable(
            f"The archive is damaged, incomplete or encrypted ({type(error).__name__})."
        ) from None
    except OSError as error:
        if error.errno not in (None, 22):  # None and EINVAL mean a bad archive, not a bad disk.
            raise
        raise unreadable("The archive is damaged.") from None
    return {"": file}


def _data_members(archive: zipfile.ZipFile) -> list[str]:
    if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
        raise unreadable("The file is a workbook; save it as CSV.")
    names = [
        name
        for name in archive.namelist()
        if not (name.endswith("/") or PurePosixPath(name).name.lower().startswith(_PAPERS))
    ]
    if not 0 < len(names) <= _MAX_MEMBERS:
        raise unreadable(
            f"The zip holds {len(names)} data files, and should hold 1 to {_MAX_MEMBERS}."
        )
    return names
