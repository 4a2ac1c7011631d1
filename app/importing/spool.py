"""An external merge sort of records, by key and then by line.

Records gather in memory, and are sorted and written out as a *run*: a series of chunks, each a
length and a MessagePack list. Reading merges the runs, holding one chunk of each. When even those
would take too much memory, some runs are first merged into longer ones. A run that carries on where
the last one ended is joined to it, so a file that is already in order needs no merging.
"""

import heapq
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

from schemas.errors import Code, Problem
from storage import budget
from storage.codec.record import Record

#: A key, its line, and the packed record. Tuples sort with no Python step for each comparison.
Entry = tuple[bytes, int, bytes]

#: A sort cannot pause for other requests, so a run is short.
_RUN_BYTES = 6 << 20
_CHUNK_BYTES = 64 << 10
_MERGE_BYTES = 48 << 20
#: What Python spends on an entry, besides its record.
_OVERHEAD_BYTES = 180

_pack = msgspec.msgpack.Encoder().encode
_unpack_chunk = msgspec.msgpack.Decoder(list[Entry]).decode
unpack_record = msgspec.msgpack.Decoder(Record).decode


@dataclass
class _Run:
    start: int
    end: int
    #: The memory that its largest chunk takes.
    peak: int = 0


class Spool:
    """`add` every record, `finish`, and then iterate as often as needed."""

    def __init__(
        self,
        file: BinaryIO,
        max_record_bytes: int,
        run_bytes: int = _RUN_BYTES,
        merge_bytes: int = _MERGE_BYTES,
    ) -> None:
        self._file = file
        self._max_record_bytes = max_record_bytes
        self._run_bytes = run_bytes
        self._merge_bytes = merge_bytes
        self._runs: deque[_Run] = deque()
        self._held: list[Entry] = []
        self._held_bytes = 0
        self._last_key = b""

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __iter__(self) -> Iterator[Entry]:
        return self._merged(self._runs)

    def add(self, line: int, record: Record) -> None:
        packed = _pack(record)
        if len(packed) > self._max_record_bytes:
            detail = f"One write may change {self._max_record_bytes} bytes, and this changes more."
            raise Problem(Code.LIMIT_EXCEEDED, detail)
        self._held.append((record.key, line, packed))
        self._held_bytes += len(packed) + _OVERHEAD_BYTES
        if self._held_bytes >= self._run_bytes:
            self._spill()

    def finish(self) -> None:
        if self._held:
            self._spill()
        runs = self._runs
        while len(runs) > 2 and sum(run.peak for run in runs) > self._merge_bytes:
            group = [runs.popleft(), runs.popleft()]
            while runs and sum(run.peak for run in group) + runs[0].peak <= self._merge_bytes:
                group.append(runs.popleft())
            self._write(self._merged(group), self._new_run())

    def _spill(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        held.sort()
        carries_on = self._runs and held[0][0] >= self._last_key
        self._write(held, self._runs[-1] if carries_on else self._new_run())
        self._last_key = held[-1][0]

    def _new_run(self) -> _Run:
        self._runs.append(_Run(self._file.tell(), self._file.tell()))
        return self._runs[-1]

    def _write(self, entries: Iterable[Entry], run: _Run) -> None:
        for chunk, size in portions(entries, _CHUNK_BYTES):
            packed = _pack(chunk)
            self._file.writelines((len(packed).to_bytes(4), packed))
            run.peak = max(run.peak, size)
        self._file.flush()
        run.end = self._file.tell()

    def _merged(self, runs: Iterable[_Run]) -> Iterator[Entry]:
        return iter(heapq.merge(*map(self._read, runs)))

    def _read(self, run: _Run) -> Iterator[Entry]:
        descriptor, offset = self._file.fileno(), run.start
        while offset < run.end:
            budget.check()
            size = int.from_bytes(os.pread(descriptor, 4, offset))
            yield from _unpack_chunk(os.pread(descriptor, size, offset + 4))
            offset += 4 + size


def portions(entries: Iterable[Entry], max_bytes: int) -> Iterator[tuple[list[Entry], int]]:
    """Yield lists of entries, each with the memory it takes. Only a lone entry exceeds the limit."""
    portion: list[Entry] = []
    total = 0
    for entry in entries:
        size = len(entry[2]) + _OVERHEAD_BYTES
        if portion and total + size > max_bytes:
            budget.check()
            yield portion, total
            portion, total = [], 0
        portion.append(entry)
        total += size
    if portion:
        yield portion, total
