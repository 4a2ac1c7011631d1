"""Turning the records of a collection into the commands that fill a new index.

The worker reads the records a part at a time, and sorts each part's keys into the index's order, so
that the writer fills neighbouring pages. If the records were added in `_id` order, each would dirty
a different page.
"""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from schemas.indexes import IndexDefinition
from storage import budget
from storage.engine.entries import IndexCodec
from storage.engine.records import END
from storage.engine.store import Snapshot
from storage.write.commands.indexes import FillIndex
from storage.write.commands.target import Target, changed

#: How many records make a *run*, which is sorted in one call that cannot yield to other requests.
_RUN_RECORDS = 100_000
#: How many records are read from one snapshot. While it is open, the writer cannot reuse pages.
_READ_RECORDS = 10_000
_FILL_RECORDS = 1000
_FILL_BYTES = 2 << 20
_SORTED_BYTES = 40

#: An item is the leading bytes of a record's first index entry, its key, and its size.
_Item = tuple[bytes, bytes, int]


class IndexBuilder:
    """Turns a collection's records into the commands that add them to one index."""

    def __init__(self, target: Target, index: IndexDefinition) -> None:
        self.done = False
        self._target = target
        self._index = index
        self._start = b""
        self._run: list[_Item] = []

    def read(self, snapshot: Snapshot) -> None:
        """Read the next part of the records into the current run."""
        collection = snapshot.catalog.by_id.get(self._target.id)
        if collection is None or collection.definition.state != "live":
            raise changed(self._target.name)
        records, index = snapshot.records(collection), self._index
        codec = IndexCodec(index, collection.codec.casts)
        paths = frozenset(path for path, _ in index.keys)
        decode = records.decoder(None if index.partial_filter else paths)
        part: list[_Item] = []
        for key, stored in islice(records.walk(self._start, END), _READ_RECORDS):
            budget.check()
            values = codec.entries(decode(stored)).values
            part.append((values[0][:_SORTED_BYTES] if values else b"", key, len(stored)))
        self._run += part
        self.done = len(part) < _READ_RECORDS
        if part:
            self._start = part[-1][1] + END

    def commands(self) -> Iterator[FillIndex]:
        """Yield the commands for the records read so far, once they fill a run or are the last."""
        if len(self._run) < _RUN_RECORDS and not self.done:
            return
        run, self._run = self._run, []
        run.sort(key=itemgetter(0))
        keys: list[bytes] = []
        size = 0
        for number, (_, key, record_bytes) in enumerate(run, 1):
            keys.append(key)
            size += record_bytes
            if len(keys) == _FILL_RECORDS or size >= _FILL_BYTES or number == len(run):
                yield FillIndex(self._target, self._index, keys)
                keys, size = [], 0
