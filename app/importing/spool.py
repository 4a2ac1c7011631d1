"""The spool is an external merge sort of records, by key and then by line number.

Records gather in memory, and are then sorted and written out as a *run*: a series of chunks, each
preceded by its length. Reading merges the runs, and holds one chunk of each in memory. When even
those chunks would take too much memory, some runs are first merged into longer ones. A run whose
keys carry on from the previous run is joined to it, so a file that is already in order needs no
merging.

`native/src/spool.rs` does the sorting and the merging. This module reads and writes the file.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import BinaryIO

import msgspec

from native.kernels import Merge, SortBuffer, chunk_entries
from schemas.errors import Code, Problem
from storage import budget
from storage.codec.record import Record

#: An entry is a record's key, its line number, and the packed record.
Entry = tuple[bytes, int, bytes]
Batches = Iterator[list[Entry]]

#: Runs are short, because a sort cannot pause for other requests.
_RUN_BYTES = 8 << 20
_CHUNK_BYTES = 64 << 10
_MERGE_BYTES = 48 << 20
#: Python's objects take about this much memory for each entry, besides the entry's own bytes.
_OVERHEAD_BYTES = 150

_pack = msgspec.msgpack.Encoder().encode
unpack_record = msgspec.msgpack.Decoder(Record).decode


@dataclass
class _Run:
    start: int
    end: int
    #: The peak is the size of the run's largest chunk.
    peak: int = 0


class Spool:
    """Sorts records in a file. Call `add` for all of them and then `finish`, before reading."""

    def __init__(
        self,
        file: BinaryIO,
        max_record_bytes: int = sys.maxsize,
        run_bytes: int = _RUN_BYTES,
        merge_bytes: int = _MERGE_BYTES,
    ) -> None:
        self._file = file
        self._max_record_bytes = max_record_bytes
        self._run_bytes = run_bytes
        self._merge_bytes = merge_bytes
        self._runs: deque[_Run] = deque()
        self._held = SortBuffer()
        self._last_key = b""
        #: This counts the entries that the last complete pass of `last_of_each` left out.
        self.superseded = 0

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(map(chunk_entries, self._merged(self._runs)))

    def last_of_each(self, max_bytes: int) -> Batches:
        """Yield the last entry of each key, in lists of up to `max_bytes` or of a single entry."""
        merge = Merge([self._read(run) for run in self._runs], last_only=True)
        yield from map(chunk_entries, iter(partial(merge.take, max_bytes, _OVERHEAD_BYTES), b""))
        self.superseded = merge.dropped

    def add(self, line: int, records: list[Record], step: int = 0) -> None:
        """Add all of the records or none. They start at `line`, and are `step` lines apart."""
        packed = list(map(_pack, records))
        if max(map(len, packed), default=0) > self._max_record_bytes:
            detail = f"One write may change {self._max_record_bytes} bytes, and this changes more."
            raise Problem(Code.LIMIT_EXCEEDED, detail)
        if self._held.add(records, line, step, packed) >= self._run_bytes:
            self._spill()

    def finish(self) -> None:
        self._spill()
        self._held = SortBuffer()  # Replacing the buffer frees its memory.
        runs = self._runs
        while len(runs) > 2 and sum(run.peak for run in runs) > self._merge_bytes:
            group = [runs.popleft(), runs.popleft()]
            while runs and sum(run.peak for run in group) + runs[0].peak <= self._merge_bytes:
                group.append(runs.popleft())
            self._write(self._merged(group), self._new_run())

    def _spill(self) -> None:
        chunks, first_key, last_key = self._held.sort(min(_CHUNK_BYTES, self._run_bytes))
        if chunks:
            carries_on = self._runs and first_key >= self._last_key
            self._write(chunks, self._runs[-1] if carries_on else self._new_run())
            self._last_key = last_key

    def _new_run(self) -> _Run:
        self._runs.append(_Run(self._file.tell(), self._file.tell()))
        return self._runs[-1]

    def _write(self, chunks: Iterable[bytes], run: _Run) -> None:
        for chunk in chunks:
            budget.check()
            self._file.writelines((len(chunk).to_bytes(4), chunk))
            run.peak = max(run.peak, len(chunk))
        self._file.flush()
        run.end = self._file.tell()

    def _merged(self, runs: Iterable[_Run]) -> Iterator[bytes]:
        merge = Merge([self._read(run) for run in runs], last_only=False)
        return iter(partial(merge.take, _CHUNK_BYTES, 1), b"")

    def _read(self, run: _Run) -> Iterator[bytes]:
        descriptor, offset = self._file.fileno(), run.start
        while offset < run.end:
            budget.check()
            size = int.from_bytes(os.pread(descriptor, 4, offset))
            yield os.pread(descriptor, size, offset + 4)
            offset += 4 + size


def first_of_each(
    entries: Iterable[Entry], repeated: Callable[[Entry, Entry], None]
) -> Iterator[Entry]:
    """Yield the first sorted entry of each key. `repeated` is given each later one, and that first."""
    first = None
    for entry in entries:
        if first and first[0] == entry[0]:
            repeated(entry, first)
        else:
            yield (first := entry)


def portions(entries: Iterable[Entry], max_bytes: int) -> Batches:
    """Yield the entries in lists of up to `max_bytes`. A larger entry gets a list to itself."""
    portion: list[Entry] = []
    total = 0
    for entry in entries:
        size = len(entry[2]) + _OVERHEAD_BYTES
        if portion and total + size > max_bytes:
            budget.check()
            yield portion
            portion, total = [], 0
        portion.append(entry)
        total += size
    if portion:
        yield portion
