"""One collection's records, within one transaction. `native/src/records/` stores them.

A record is handed out as its *stored bytes*, which start with an 8-byte revision. They are a verified
copy, and stay decodable while the transaction is open.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import orjson

from native import kernels
from native.kernels import Mender, Reader, RowCollection, expand_body, seal
from schemas.errors import Code, Problem
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.index import Index
from storage.engine.read_set import ReadSet
from storage.engine.tables import TOTALS, Table

T = TypeVar("T")

#: This bound sorts above every order key.
END = b"\xff"
#: orjson decodes faster than the kernel does, but cannot pause.
_QUICK_BYTES = 256 << 10


class Totals(msgspec.Struct, omit_defaults=True):
    """The counters that are stored for each collection."""

    count: int = 0
    bytes: int = 0
    #: How many numbers have been given to records, including those of rows that are now free.
    rows: int = 0
    symbols: int = 0
    #: When the collection last changed, in milliseconds.
    changed: int = 0
    #: When an index's build last made progress.
    built: int = 0


decode_totals = msgspec.msgpack.Decoder(Totals).decode


class Records:
    """Reads and writes one collection's records, by the order key of their `_id`."""

    #: In a serializable transaction, queries note here what they have read.
    read_set: ReadSet | None = None
    #: Records that other groups hold are searched by this class, in place of `Selection`.
    selection_class: Any = None

    def __init__(
        self, txn: LmdbTransaction, collection: Collection, rows: RowCollection | None = None
    ) -> None:
        self.txn = txn
        self.collection = collection
        self.kernel = kernel = kernels.Records(
            collection.id,
            rows,
            collection.index_plans,
            txn.for_kernels(),
            collection.damaged,
            budget.check,
        )
        if not collection.id:
            self.create()
        # A Python method around each of these would cost as much as the kernel itself.
        self.has, self.get, self.json, self.bson = kernel.has, kernel.get, kernel.json, kernel.bson

    @cached_property
    def totals(self) -> Totals:
        return decode_totals(self.txn.require(TOTALS, self.collection.prefix))

    @property
    def mender(self) -> Mender:
        return Mender(self.kernel, self.totals)

    def gather(self, work: Callable[..., T], *arguments: Any) -> list[T]:
        """Call a module's function on the records of each holder of the collection, in their order."""
        return [work(self, *arguments)]

    def expect(self, keys: Iterable[bytes]) -> None:
        """Hint that these keys will be asked for, so that other groups can send them together."""

    def around(self, index: int | None, addresses: Iterable[Any] | None) -> "Records":
        """Return records in which a kernel can look up some addresses or, with None, any."""
        return self

    def create(self) -> None:
        """Start with no records, since the collection is new."""
        self.kernel.create()
        self.totals = Totals()

    def start_rebuilding(self, tree: tuple[Table, int]) -> None:
        self.txn.clear(tree[0], self.collection.prefix + tree[1].to_bytes(1))
        self.mender.reset(tree)

    def indexes(self) -> list[Index]:
        """Return the indexes that writes maintain, which are the live and the building ones."""
        return [Index(self.kernel, codec) for codec in self.collection.indexes]

    def require(self, key: bytes) -> bytes:
        """Return a record that is known to exist."""
        stored = self.get(key)
        if stored is None:
            raise self.collection.damaged(key)
        return stored

    def refill(self, work: int) -> bool:
        """Do about `work` bytes of rebuilding a tree, and return whether any is being rebuilt."""
        mender = self.mender
        for tree in filter(mender.is_being_rebuilt, self.collection.derived_trees):
            mender.refill(tree, work)
            self.kernel.flush()
            return True
        return False

    def sound(self, key: bytes) -> bytes | None:
        """Return a record, unless it is missing or damaged."""
        try:
            return self.get(key)
        except Problem as problem:
            if problem.code is not Code.DAMAGED:
                raise
            return None

    def keys(self, low: bytes, high: bytes, limit: int) -> list[bytes]:
        return Reader(self.kernel).walk(None, [(b"", [(low, high)])]).keys(limit)

    def walk(self, low: bytes = b"", high: bytes = END) -> Iterator[tuple[bytes, bytes]]:
        """Yield the key and the stored bytes of each record with `low <= key < high`."""
        reader = Reader(self.kernel)
        for match in reader.walk(None, [(b"", [(low, high)])]):
            yield match.key, reader.stored(match)

    def decode(self, stored: bytes) -> Document:
        if stored[8:9] != documents.JSON or len(stored) > _QUICK_BYTES:
            return self.kernel.decode(stored)
        document: Document = orjson.loads(stored[9:])
        return document

    def packed(self, stored: bytes) -> bytes:
        """Return a record as an encoded document."""
        return stored[8:]

    def record(self, key: bytes, stored: bytes) -> Record:
        """Return a record in the form in which any copy of the collection can store it."""
        return Record(key, stored[8:])

    def is_unchanged(self, stored: bytes, record: Record) -> bool:
        """Whether storing a record would change no value, type or order."""
        if self.collection.definition.compress_from is None:
            return stored[8:] == record.body
        return expand_body(stored[8:]) == expand_body(record.body)

    def flush(self, now: int) -> None:
        """Write out the changes that are still held in memory."""
        self.kernel.flush()
        self.totals.changed, key = now, self.collection.prefix
        self.txn.put(TOTALS, key, seal(msgspec.msgpack.encode(self.totals), key))


def keys_with(records: Records, values: list[bytes]) -> list[tuple[str, list[bytes]]]:
    """Each value is an index's number and an entry. Return that index's name, and the keys under it."""
    indexes, found = {index.definition.number: index for index in records.indexes()}, []
    for value in budget.paced(values):
        index = indexes.get(value[0])
        hits = index.scan(value[1:], value[1:] + END) if index else ()
        found.append((index.definition.name if index else "", [hit.key for hit in hits]))
    return found
