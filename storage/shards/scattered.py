"""A collection's records as a coordinator sees them, when they are not all in its own group.

Their stored bytes are always a revision and an encoded document, so the kernel of an empty document
collection can read them. The revision's top two bytes say which group the record came from.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from native.kernels import RowCollection, revision_of
from schemas.definitions import Definition
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.locks import hindrance
from storage.engine.records import Records, Totals
from storage.engine.rows import RowRecords
from storage.shards import errands
from storage.shards.branch import Batch, Handle

T = TypeVar("T")

_FETCH_KEYS, _FETCH_BYTES = 1000, 4 << 20
_CACHE_BYTES, _ENTRY_BYTES = 32 << 20, 150
_MAX_BATCH = 5000
NO_COLLECTION = Collection(Definition(0, ""))
#: Records that are gathered for a lookup are stored under this id, which no collection reaches.
_GATHERED = 0xFFFFFFFE


class Coordinator(Protocol):
    txn: LmdbTransaction

    def put_to(self, calls: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
        """Call a method of each of some groups' branches, all at once, and return the answers."""

    def end_stream(self, group: str, number: int) -> None: ...

    def mark_of(self, group: str) -> bytes:
        """Return the two bytes that stand for a group in a revision."""

    def copy_of(self, records: Records) -> Records:
        """Return a copy of a whole collection, in this process."""


class Scattered(Records):
    def __init__(
        self, coordinator: Coordinator, collection: Collection, selection_class: type
    ) -> None:
        super().__init__(coordinator.txn, NO_COLLECTION)
        del self.totals
        self.collection, self.selection_class = collection, selection_class
        self.has, self.get = self._has, self._get
        self.spread = collection.definition.spread
        self._coordinator = coordinator
        self._known: dict[bytes, bytes | None] = {}
        self._known_bytes = 0
        self._expected: dict[bytes, None] = {}

    @cached_property
    def cursor(self) -> bytes:
        """How far the move has come, in the snapshots of both of its groups."""
        if (move := self.spread.move) is None:
            return b""
        # The source waits for a step to end, so the destination is asked after it.
        given, taken = (self._call(it, "cursor", self._handle([])) for it in (move.source, move.to))
        if given != taken:
            raise hindrance("stale")
        cursor: bytes = given
        return cursor

    @cached_property
    def totals(self) -> Totals:
        parts = self.gather(errands.totals)
        return Totals(sum(it.count for it in parts), sum(it.bytes for it in parts))

    def owner(self, key: bytes) -> str:
        return self.spread.owner(key, self.cursor if self.spread.is_moving(key) else b"")

    def gather(self, work: Callable[..., T], *arguments: Any) -> list[T]:
        return list(self.run(None, work, *arguments).values())

    def run(
        self, keys: list[bytes] | None, work: Callable[..., T], *arguments: Any
    ) -> dict[str, T]:
        """Call a function in the groups that have some keys or, with None, in all the holders."""
        calls = {
            group: ("run", handle, work, *arguments)
            for group, handle in self._handles(keys).items()
        }
        return self._coordinator.put_to(calls)

    def streams(
        self,
        keys: list[bytes] | None,
        size: int,
        reports: dict[str, Document],
        work: Callable[..., Any],
        *arguments: Any,
    ) -> dict[str, Iterator[Any]]:
        """Start a stream in each of the groups that `run` would call. `reports` is kept up to date."""
        size = min(size, _MAX_BATCH)
        calls = {
            group: ("start", handle, size, work, *arguments)
            for group, handle in self._handles(keys).items()
        }
        firsts = self._coordinator.put_to(calls)
        reports |= {group: batch.report for group, batch in firsts.items()}
        return {group: self._stream(group, batch, size, reports) for group, batch in firsts.items()}

    def expect(self, keys: Iterable[bytes]) -> None:
        self._expected |= dict.fromkeys(keys)
        # Long work must not find out halfway that it has to restart.
        if len(self._expected) > _FETCH_KEYS:
            self.gather(errands.totals)

    def remember(self, key: bytes, stored: bytes | None, group: str) -> bytes | None:
        """Keep a record that a group has sent, or that is being sent to it. Return its stored bytes."""
        if self._known_bytes > _CACHE_BYTES:
            self._known, self._known_bytes = {}, 0
        self._known_bytes += len(stored or b"") + _ENTRY_BYTES
        self._known[key] = marked = (
            stored and stored[:6] + self._coordinator.mark_of(group) + stored[8:]
        )
        return marked

    def around(self, index: int | None, addresses: Iterable[Any] | None) -> Records:
        if addresses is None:
            return self._coordinator.copy_of(self)
        definition, txn = replace(self.collection.definition, id=_GATHERED), self.txn.buffered()
        collection, asked = Collection(definition), list(addresses)
        near = (
            RowRecords(txn, collection, codec, RowCollection(_GATHERED, codec.format))
            if isinstance(codec := collection.codec, RowCodec)
            else Records(txn, collection)
        )
        near.create()
        for group, found in (
            self.run(None, errands.longest, index, asked) if asked else {}
        ).items():
            for key, sent in found.items():
                stored = self.remember(key, sent, group) or b""
                near.kernel.put(
                    near.totals, self.record(key, stored), revision_of(stored), True, 1 << 62
                )
        return near

    def keys(self, low: bytes, high: bytes, limit: int) -> list[bytes]:
        return list(islice(heapq.merge(*self.gather(errands.keys, low, high, limit)), limit))

    def decode(self, stored: bytes) -> Document:
        if isinstance(codec := self.collection.codec, RowCodec):
            return codec.decode(self.record(b"", stored))
        return super().decode(stored)

    def record(self, key: bytes, stored: bytes) -> Record:
        codec, record = self.collection.codec, Record(key, stored[8:])
        return codec.adopt(record) if isinstance(codec, RowCodec) else record

    def body_of(self, record: Record) -> bytes:
        """Return what a record's stored bytes have after their revision."""
        codec = self.collection.codec
        return documents.pack(codec.decode(record)) if isinstance(codec, RowCodec) else record.body

    def is_unchanged(self, stored: bytes, record: Record) -> bool:
        return super().is_unchanged(stored, Record(record.key, self.body_of(record)))

    def _has(self, key: bytes) -> bool:
        return self._get(key) is not None

    def _get(self, key: bytes) -> bytes | None:
        if key in self._known:
            return self._known[key]
        self._expected.pop(key, None)
        soon = list(islice(self._expected, _FETCH_KEYS))
        for it in soon:
            del self._expected[it]
        handles, wanted = self._handles([key, *(it for it in soon if it not in self._known)]), None
        calls = {
            group: ("run", it, errands.fetch, it.keys, _FETCH_BYTES)
            for group, it in handles.items()
        }
        for group, found in self._coordinator.put_to(calls).items():
            for it, sent in zip(handles[group].keys or (), found, strict=False):
                stored = self.remember(it, sent, group)
                wanted = stored if it == key else wanted
        return wanted

    def _handle(self, keys: list[bytes] | None) -> Handle:
        return Handle(self.collection.id, self.collection.digest, keys)

    def _handles(self, keys: list[bytes] | None) -> dict[str, Handle]:
        if not keys:
            _ = self.cursor  # Each document must be in just one of the snapshots.
            return dict.fromkeys(self.spread.holders, self._handle(None))
        by_owner = defaultdict[str, list[bytes]](list)
        for key in budget.paced(keys):
            by_owner[self.owner(key)].append(key)
        return {group: self._handle(own) for group, own in by_owner.items()}

    def _call(self, group: str, *call: Any) -> Any:
        return self._coordinator.put_to({group: call})[group]

    def _stream(
        self, group: str, batch: Batch, size: int, reports: dict[str, Document]
    ) -> Iterator[Any]:
        try:
            while True:
                for item in batch.items:
                    budget.check()
                    yield item
                if not batch.stream:
                    return
                size = min(4 * size, _MAX_BATCH)
                batch = self._call(group, "more", batch.stream, size)
                reports[group] = batch.report
        finally:
            if batch.stream:
                self._coordinator.end_stream(group, batch.stream)
