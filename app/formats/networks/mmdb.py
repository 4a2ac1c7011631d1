"""This module reads MaxMind DB files, whose records may have any layout.

Such a file has no lines, so the rows are numbered in the address order of their networks.
"""

import mmap
import os
from typing import BinaryIO

from app.formats.rows import Networks, Records, Rows, Shared, unreadable
from native.kernels import Mmdb

_MARKER = b"\xab\xcd\xefMaxMind.com"
#: The format puts the marker within this many bytes of the end of the file.
_TAIL_BYTES = 128 << 10
_BATCH_ROWS = 100
_CACHED_RECORDS = 50_000


def recognises(file: BinaryIO) -> bool:
    start = max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0)
    return _MARKER in os.pread(file.fileno(), _TAIL_BYTES, start)


def read(file: BinaryIO, is_kept_whole: bool) -> Records:
    """`is_kept_whole` says that the records stay as large as they are, so fewer can be cached."""
    cached = _CACHED_RECORDS // (20 if is_kept_whole else 1)
    return Records(format="mmdb", has_networks=True, rows=lambda: _rows(file, cached))


def _rows(file: BinaryIO, cached: int) -> Rows:
    known: dict[int, Shared] = {}
    batch: list[Networks] = []
    number = 0
    try:
        database = Mmdb(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
        for number, (network, offset) in enumerate(database, 1):
            shared = known.get(offset)
            if shared is None:
                if len(known) >= cached:
                    known.clear()
                record = database.record()
                shared = known[offset] = Shared(
                    record if type(record) is dict else {"value": record}
                )
            batch.append(([network], shared))
            if len(batch) == _BATCH_ROWS:
                yield number + 1 - len(batch), batch
                batch = []
        yield number + 1 - len(batch), batch
    except ValueError:
        raise unreadable("The file is not an .mmdb, or is damaged.") from None
