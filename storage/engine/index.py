"""One index's entries, within one transaction.

    key      collection id, index number, entry
    value    length of the `_id`'s key (2), length of the tail (4, if cut), tail, hints,
             the record (in a clustering index), CRC-32 of the key and the rest of the value

LMDB's keys are short, so a long entry is *cut*: its key is its head and a hash of the whole, and
its tail moves to the value. Entries that share a head lie together but unordered; a scan puts their
tails back and sorts them, so callers see whole entries in order.
"""

from collections.abc import Iterator
from hashlib import blake2b

from msgspec import Struct

from native.kernels import crc32, is_sound, seal
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import IndexDefinition
from schemas.keys import describe_key
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.engine.entries import NO_ENTRIES, Entries, IndexCodec
from storage.engine.environment import damaged
from storage.engine.records import END, Records
from storage.engine.tables import INDEXES
from storage.query.paths import reach

#: One result of an index scan: the entry, its `_id`'s key, its hints, and the stored record. The
#: record is empty unless the index is a clustering index.
Hit = tuple[bytes, bytes, bytes, bytes]

_PREFIX_BYTES = 5
_HEAD_BYTES = 480
_ABOVE_HASHES = b"\xff" * 17


class IndexDelta(Struct, gc=False):
    """The entries that a change to one record removes from one index and adds to it."""

    index: "Index"
    gone: list[bytes]
    added: list[bytes]
    after: Entries


class Index:
    """Reads and updates the entries of one secondary index."""

    def __init__(self, records: Records, codec: IndexCodec) -> None:
        self.codec = codec
        self.definition = codec.definition
        self._records = records
        self._txn = records.txn
        self._prefix = records.prefix + codec.definition.number.to_bytes(1)

    @property
    def arrays(self) -> int:
        """Bit i is set if the i-th field has ever crossed an array."""
        return self._records.totals.arrays.get(self.definition.number, 0)

    @property
    def shape(self) -> int:
        """A checksum of the parts of the definition that determine the index's entries."""
        definition = self.definition
        return crc32(repr((definition.keys, definition.sparse, definition.partial_filter)).encode())

    def scan(self, low: bytes, high: bytes, reverse: bool = False) -> Iterator[Hit]:
        """Yield the entries with `low <= entry < high`."""
        orient, hint_bytes = self.codec.oriented_id, len(self.codec.descending)
        cut: list[Hit] = []
        for key, view in self._txn.scan(INDEXES, *self._bounds(low, high), reverse):
            value = view.tobytes()
            if not is_sound(value, key):
                raise damaged(f"An entry of the index {show(self.definition.name)}")
            entry, at = key[_PREFIX_BYTES:], 2
            if cut and entry[:_HEAD_BYTES] != cut[0][0][:_HEAD_BYTES]:
                yield from sorted(cut, reverse=reverse)
                cut = []
            if len(entry) > _HEAD_BYTES:
                budget.check()
                at = 6 + int.from_bytes(value[2:6])
                entry = entry[:_HEAD_BYTES] + value[6:at]
            end = at + hint_bytes
            hit = entry, orient(entry[-(value[0] << 8 | value[1]) :]), value[at:end], value[end:-4]
            if at == 2:
                yield hit
            elif low <= entry < high:
                cut.append(hit)
        yield from sorted(cut, reverse=reverse)

    def count(self, low: bytes, high: bytes, limit: int) -> int:
        """Count the entries in a range, stopping at `limit`."""
        if max(len(low), len(high)) > _HEAD_BYTES:
            return sum(1 for _ in zip(range(limit), self.scan(low, high), strict=False))
        return self._txn.count(INDEXES, self._prefix + low, self._prefix + high, limit)

    def delta(self, key: bytes, old: Document | None, new: Document | None) -> IndexDelta:
        """Compute how a change to one record alters this index, without writing anything.

        Raises a Problem if the new document cannot be indexed, or would break uniqueness.
        """
        before = NO_ENTRIES if old is None else self.codec.entries(old)
        after = NO_ENTRIES if new is None else self.codec.entries(new)
        gone, added = [], after.values
        if before.values:
            gone = list(set(before.values).difference(added))
            if before.hints == after.hints and not self.definition.clustering:
                added = sorted(set(added).difference(before.values))
        if self.definition.unique and new is not None:
            for value in added:
                for _, holder, _, _ in self.scan(value, value + END):
                    if holder != key:
                        raise self._duplicate(new, holder)
        return IndexDelta(self, gone, added, after)

    def apply(self, key: bytes, delta: IndexDelta, stored: bytes) -> None:
        """Write a delta. `stored` is the new record's bytes, which a clustering index copies."""
        id, after = self.codec.oriented_id(key), delta.after
        for value in delta.gone:
            self._txn.delete(INDEXES, self._key(value + id))
        if after.arrays:
            self._records.totals.arrays[self.definition.number] = self.arrays | after.arrays
        rest = after.hints + stored if self.definition.clustering else after.hints
        for value in delta.added:
            entry = value + id
            payload = len(id).to_bytes(2)
            if tail := entry[_HEAD_BYTES:]:
                payload += len(tail).to_bytes(4) + tail
            payload += rest
            stored_key = self._key(entry)
            self._txn.put(INDEXES, stored_key, seal(payload, stored_key))

    def _key(self, entry: bytes) -> bytes:
        if len(entry) <= _HEAD_BYTES:
            return self._prefix + entry
        return self._prefix + entry[:_HEAD_BYTES] + blake2b(entry, digest_size=16).digest()

    def _bounds(self, low: bytes, high: bytes) -> tuple[bytes, bytes]:
        if len(high) > _HEAD_BYTES:
            high = high[:_HEAD_BYTES] + _ABOVE_HASHES
        return self._prefix + low[:_HEAD_BYTES], self._prefix + high

    def _duplicate(self, document: Document, holder: bytes) -> Problem:
        paths = [path for path, _ in self.definition.keys]
        values = {
            path: next((v for v in reach(document, parts) if type(v) is not object), None)
            for path, parts in zip(paths, self.codec.paths, strict=True)
        }
        detail = (
            f"The unique index {show(self.definition.name)} already has {show(values)}, "
            f"from the document {describe_key(holder)}."
        )
        return duplicate_key(self.definition, values, detail)


def duplicate_key(index: IndexDefinition, values: Document, detail: str) -> Problem:
    key = documents.pack({"pattern": dict(index.keys), "values": values})
    problem = Problem(Code.DUPLICATE_KEY, detail, path=index.keys[0][0])
    return problem.because(index=index.name, key=key)


def indexes_of(records: Records) -> list[Index]:
    return [Index(records, codec) for codec in records.collection.indexes]
