"""One collection's records, within one transaction.

Both kinds of collection hand out a record as its *stored bytes*: an 8-byte revision, the body and a
checksum, already verified. The bytes are a copy, and stay decodable while the transaction is open.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import msgspec

from native.kernels import is_sound, seal
from schemas.values import Document
from storage.codec import documents
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.read_set import ReadSet
from storage.engine.tables import DOCUMENTS, TOTALS, Table

#: This bound sorts above every order key.
END = b"\xff"


class Totals(msgspec.Struct, omit_defaults=True):
    """The counters that are stored for each collection."""

    count: int = 0
    bytes: int = 0
    #: The number of rows ever allocated, including those that are now free.
    rows: int = 0
    symbols: int = 0
    #: When the collection last changed, in milliseconds.
    changed: int = 0
    #: When an index's build last made progress.
    built: int = 0
    #: For each index number, a mask with a bit set for each field that has ever crossed an array.
    arrays: dict[int, int] = {}


class Records(ABC):
    """Reads and writes one collection's records, by the order key of their `_id`."""

    #: The table that has an entry for each `_id`.
    table: Table
    #: In a serializable transaction, queries note here what they have read.
    read_set: ReadSet | None = None

    def __init__(self, txn: LmdbTransaction, collection: Collection) -> None:
        self.txn = txn
        self.collection = collection
        self.prefix = collection.prefix

    @property
    def batch_size(self) -> int:
        """How many records may be held and printed together, whatever their sizes."""
        return 1

    @cached_property
    def totals(self) -> Totals:
        stored = self.txn.get(TOTALS, self.prefix)
        return msgspec.msgpack.decode(stored, type=Totals) if stored else Totals()

    def has(self, key: bytes) -> bool:
        return self.txn.view(self.table, self.prefix + key) is not None

    def get(self, key: bytes) -> bytes | None:
        entry = self.txn.view(self.table, self.prefix + key)
        return None if entry is None else self._stored(key, entry)

    def require(self, key: bytes) -> bytes:
        """Return a record that is known to exist."""
        stored = self.get(key)
        if stored is None:
            raise self.collection.damaged(key)
        return stored

    def keys(self, low: bytes, high: bytes) -> Iterator[bytes]:
        for key, _ in self.txn.scan(self.table, self.prefix + low, self.prefix + high):
            yield key[4:]

    def count(self, low: bytes, high: bytes, limit: int) -> int:
        """Count the keys in a range, stopping at `limit`."""
        return self.txn.count(self.table, self.prefix + low, self.prefix + high, limit)

    def walk(self, low: bytes, high: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """Yield the key and stored bytes of each record with `low <= key < high`."""
        for key, entry in self.txn.scan(self.table, self.prefix + low, self.prefix + high, reverse):
            key = key[4:]
            yield key, self._stored(key, entry)

    def json_page(self, page: list[bytes]) -> list[bytes]:
        return list(map(self.json, page))

    def bson(self, stored: bytes) -> bytes:
        return documents.dump_bson(self.decode(stored))

    def packed(self, stored: bytes) -> bytes:
        """Return a record as an encoded document."""
        return documents.pack(self.decode(stored))

    def decoder(self, paths: frozenset[str] | None) -> Callable[[bytes], Document]:
        """Return a `decode` that may leave out all but these paths and `_id`."""
        return self.decode

    def is_unchanged(self, stored: bytes, record: Record) -> bool:
        """Whether storing a record would change no value, type or order."""
        return self.packed(stored) == documents.pack(self.collection.codec.decode(record))

    def insert(self, batch: list[Record], revision: int) -> None:
        """Store records whose keys are new, at that revision and at those that follow it."""
        for step, record in enumerate(batch):
            self.put(record, revision + step, True)

    def flush(self, now: int) -> None:
        """Write out the changes that are still buffered in memory, such as the totals."""
        self.totals.changed = now
        self.txn.put(TOTALS, self.prefix, seal(msgspec.msgpack.encode(self.totals)))

    @abstractmethod
    def decode(self, stored: bytes) -> Document: ...

    @abstractmethod
    def json(self, stored: bytes) -> bytes: ...

    @abstractmethod
    def put(self, record: Record, revision: int, created: bool) -> bytes:
        """Store a record, and return its stored bytes."""

    @abstractmethod
    def delete(self, key: bytes) -> None: ...

    @abstractmethod
    def _stored(self, key: bytes, entry: memoryview) -> bytes:
        """Return the verified record behind an entry of `table`."""


class DocumentRecords(Records):
    """The records of a collection that has no schema, each stored as one LMDB value."""

    table = DOCUMENTS

    def decode(self, stored: bytes) -> Document:
        return documents.unpack(stored[8:-4])

    def json(self, stored: bytes) -> bytes:
        return documents.to_json(stored[8:-4])

    def bson(self, stored: bytes) -> bytes:
        return stored[9:-4] if stored[8] == documents.BSON[0] else super().bson(stored)

    def packed(self, stored: bytes) -> bytes:
        return stored[8:-4]

    def decoder(self, paths: frozenset[str] | None) -> Callable[[bytes], Document]:
        parse = documents.json_parser(None if paths is None else paths | {"_id"})
        plain = documents.JSON[0]
        return lambda stored: (
            parse(memoryview(stored)[9:-4]) if stored[8] == plain else self.decode(stored)
        )

    def is_unchanged(self, stored: bytes, record: Record) -> bool:
        return stored[8:-4] == record.body

    def put(self, record: Record, revision: int, created: bool) -> bytes:
        if not created:
            self._discount(record.key)
        stored = seal(revision.to_bytes(8, "little") + record.body)
        self.txn.put(DOCUMENTS, self.prefix + record.key, stored)
        self.totals.count += 1
        self.totals.bytes += len(stored)
        return stored

    def delete(self, key: bytes) -> None:
        self._discount(key)
        self.txn.delete(DOCUMENTS, self.prefix + key)

    def _discount(self, key: bytes) -> None:
        self.totals.count -= 1
        self.totals.bytes -= len(self.txn.view(DOCUMENTS, self.prefix + key) or b"")

    def _stored(self, key: bytes, entry: memoryview) -> bytes:
        if not is_sound(entry):
            raise self.collection.damaged(key)
        return entry.tobytes()
