"""Holding more than fits in memory, for the length of one query or cursor.

What does not fit is pickled, in blocks, into a file that has no name. So no other process can reach it,
and none is left behind by a crash.
"""

import heapq
import os
import pickle
import shutil
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Generic, TypeAlias, TypeVar

from msgspec import Struct

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from storage.budget import check, discard, paced, paced_sort

T = TypeVar("T")
#: The offset and the length of each block of a run.
_Run: TypeAlias = list[tuple[int, int]]

_BLOCK_BYTES = 256 << 10
#: A query leaves this much of the disk to the writes.
_RESERVE_BYTES = 64 << 20
_ITEM_BYTES = 120
#: Longer runs make a sort no faster.
_RUN_BYTES = 32 << 20
_ANSWER_BYTES = 8 << 20


class Room(Struct):
    """Where the stages of one query may hold things."""

    #: The memory of each stage.
    stage_bytes: int
    folder: Path
    #: What is left of the disk that the whole query may take. It is 0 if the query may not spill.
    spill_bytes: int

    def take_disk(self, size: int) -> None:
        if size > self.spill_bytes:
            detail = (
                f"The query needs more than {self.stage_bytes} bytes of memory in a stage (the "
                "stage_bytes setting), and more disk than it may take (the spill_bytes setting)."
            )
            raise Problem(Code.LIMIT_EXCEEDED, detail).numbered(
                Mongo.QueryExceededMemoryLimitNoDiskUseAllowed
            )
        if shutil.disk_usage(self.folder).free < size + _RESERVE_BYTES:
            raise Problem(Code.DISK_FULL, "The disk has no room for what the query must spill.")
        self.spill_bytes -= size


class _Runs(Generic[T]):
    """Holds items in memory up to a size, and then writes them out as a *run*."""

    def __init__(self, room: Room, memory_bytes: int) -> None:
        self._room, self._memory_bytes = room, memory_bytes
        self._file: IO[bytes] | None = None
        self._end = 0
        self._runs: list[_Run] = []
        self._held: list[tuple[bytes, int, T]] = []
        #: The bytes that are held in memory.
        self.size = 0

    def _hold(self, key: bytes, item: T, size: int) -> None:
        self._held.append((key, size, item))
        self.size += size + _ITEM_BYTES
        if self.size > self._memory_bytes:
            self._spill()

    def _in_order(self) -> Iterable[tuple[bytes, int, T]]:
        return paced(self._held)

    def _spill(self) -> None:
        run: _Run = []
        block, filled = [], 0
        for entry in self._in_order():
            block.append(entry)
            if (filled := filled + entry[1] + _ITEM_BYTES) >= _BLOCK_BYTES:
                run.append(self._write(block))
                block, filled = [], 0
        self._runs.append([*run, self._write(block)])
        discard(self._held)
        self.size = 0

    def _write(self, block: list[tuple[bytes, int, T]]) -> tuple[int, int]:
        check()
        self._room.take_disk(len(data := pickle.dumps(block, pickle.HIGHEST_PROTOCOL)))
        try:
            if self._file is None:
                self._file = TemporaryFile(dir=self._room.folder)  # noqa: SIM115 (it outlives this call)
                weakref.finalize(self, _close_aside, self._file).atexit = False
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Problem(
                Code.DISK_FULL, f"The query cannot spill to disk: {error.strerror}."
            ) from None
        self._end += len(data)
        return self._end - len(data), len(data)

    def _read(self, run: _Run) -> Iterator[tuple[bytes, int, T]]:
        assert self._file is not None
        for offset, length in run:
            check()
            yield from pickle.loads(os.pread(self._file.fileno(), length, offset))


class Spool(_Runs[T]):
    """Gives items back in the order in which they were added, as often as it is asked."""

    def add(self, item: T, size: int) -> None:
        self._hold(b"", item, size)

    def __iter__(self) -> Iterator[T]:
        return map(itemgetter(2), chain(*map(self._read, self._runs), self._in_order()))


class Sorter(_Runs[T]):
    """Gives items back by their keys. Those with equal keys keep their order."""

    def __init__(self, room: Room, keep: int | None = None) -> None:
        """Items after the first `keep` may be dropped."""
        super().__init__(room, min(room.stage_bytes, _RUN_BYTES if room.spill_bytes else 1 << 62))
        self._keep = keep

    def add(self, key: bytes, item: T, size: int) -> None:
        self._hold(key, item, len(key) + size)
        if self._keep is not None and len(self._held) >= 2 * self._keep:
            self._held = list(self._in_order())[: self._keep]
            self.size = sum(size + _ITEM_BYTES for _, size, _ in self._held)

    def __iter__(self) -> Iterator[tuple[bytes, T]]:
        if not self._runs:
            return map(itemgetter(0, 2), self._in_order())
        self._spill()  # This leaves the memory to the stages that follow.
        return map(itemgetter(0, 2), heapq.merge(*map(self._read, self._runs), key=itemgetter(0)))

    def _in_order(self) -> Iterable[tuple[bytes, int, T]]:
        return paced_sort(self._held, itemgetter(0))


def spooled(room: Room, documents: Iterable[bytes]) -> Spool[bytes]:
    """Take in a whole answer, so that a slow client keeps no snapshot open while it reads."""
    spool: Spool[bytes] = Spool(room, _ANSWER_BYTES)
    for document in documents:
        check()
        spool.add(document, len(document))
    return spool


def _close_aside(file: IO[bytes]) -> None:
    """Closing a large file frees its blocks, which would hold up the other requests."""
    threading.Thread(target=file.close).start()
