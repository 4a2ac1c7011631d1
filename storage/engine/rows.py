"""The records of a typed collection, which the kernels in `native/src/rows/` store as rows."""

from functools import partial

from native.kernels import Predicate, RowCollection, Scan
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.records import Records

#: `native/src/rows/table.rs` describes the blocks of rows, and their labels. These sizes are part of
#: the stored format. They are repeated here for salvage and migration, which read blocks by themselves.
LABEL_BYTES = 8
_BLOCK_BYTES = 16_368


def rows_per_block(row_bytes: int, label_bytes: int) -> int:
    return max((_BLOCK_BYTES - label_bytes) // row_bytes, 1)


class RowRecords(Records):
    def __init__(
        self, txn: LmdbTransaction, collection: Collection, codec: RowCodec, shared: RowCollection
    ) -> None:
        super().__init__(txn, collection, shared)
        self.codec = codec

    def decode(self, stored: bytes) -> Document:
        return self.kernel.decode(stored)

    def packed(self, stored: bytes) -> bytes:
        return documents.pack(self.decode(stored))

    def record(self, key: bytes, stored: bytes) -> Record:
        return self.codec.encode(self.decode(stored))[1]

    def is_unchanged(self, stored: bytes, record: Record) -> bool:
        if self.codec.keyed:  # Each field has one type, so its JSON tells all.
            return self.json(stored) == self.codec.to_json(record)
        return self.packed(stored) == documents.pack(self.codec.decode(record))

    def scan(self, predicate: Predicate) -> Scan:
        """Prepare a pass over all rows, free ones too, under the current budget."""
        current = budget.current()
        charge = partial(current.profile.charge, "checksumming")
        return Scan(self.kernel, self.totals.rows, predicate, current.check, charge)

    def flush(self, now: int) -> None:
        self.totals.bytes = self.totals.count * self.codec.layout.size
        super().flush(now)
