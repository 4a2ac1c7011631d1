"""Checksums on stored values.

A sealed value ends with the CRC-32 of what precedes it. The CRC of such a value, checksum included,
is always the same number. It follows that the CRC of many sealed values, joined, depends only on
their sizes, so a scan verifies thousands of rows in one call at the speed of memory, and
a write has no second checksum to maintain.
"""

from collections.abc import Iterable
from functools import cache, lru_cache

from zlib_ng.zlib_ng import crc32

Bytes = bytes | memoryview

RESIDUE = 0x2144DF1C
_SMALL_BYTES = 2048


def seal(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4, "little")


def is_sound(value: Bytes) -> bool:
    return crc32(value) == RESIDUE


def all_sound(values: Iterable[Bytes], joined: bytes | None, sizes: list[int]) -> bool:
    """Small values are verified together, if the caller has them joined."""
    if joined is None or max(sizes, default=0) > _SMALL_BYTES:
        return set(map(crc32, values)) <= {RESIDUE}
    return crc32(joined) == crc32(b"".join(map(_blanks().__getitem__, sizes)))


def rows_are_sound(rows: bytes, size: int) -> bool:
    return crc32(rows) == _joined_residue(size, len(rows) // size)


@lru_cache(maxsize=256)
def _joined_residue(size: int, count: int) -> int:
    return crc32(seal(bytes(size - 4)) * count)


@cache
def _blanks() -> list[bytes]:
    """Return a sealed value of each small size."""
    return [seal(bytes(max(size - 4, 0))) for size in range(_SMALL_BYTES + 1)]
