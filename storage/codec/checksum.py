"""Checksums on stored values.

A sealed value ends with the CRC-32 of what precedes it. The CRC of such a value, checksum included,
is always the same number. It follows that the CRC of many sealed rows, joined, depends only on
their size and count, so a scan verifies thousands of rows in one call at the speed of memory, and
a write has no second checksum to maintain.
"""

from collections.abc import Iterable
from functools import lru_cache

from zlib_ng.zlib_ng import crc32

Bytes = bytes | memoryview

_RESIDUE = 0x2144DF1C


def seal(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4, "little")


def is_sound(value: Bytes) -> bool:
    return crc32(value) == _RESIDUE


def all_sound(values: Iterable[Bytes]) -> bool:
    return set(map(crc32, values)) <= {_RESIDUE}


def rows_are_sound(rows: bytes, size: int) -> bool:
    return crc32(rows) == _joined_residue(size, len(rows) // size)


@lru_cache(maxsize=256)
def _joined_residue(size: int, count: int) -> int:
    return crc32(seal(bytes(size - 4)) * count)
