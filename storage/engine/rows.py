"""The records of a typed collection, which the kernels in `native/src/rows/` store as rows."""

from functools import partial

from native import kernels
from native.kernels import Predicate, RowCollection, Scan
from schemas.values import Document
from storage import budget
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.records import Records
from storage.engine.tables import ROW_NUMBERS

#: How many bytes of rows a query reads before it prints them together as JSON.
_BATCH_BYTES = 16_384


class RowRecords(Records):
    """Reads and writes a typed collection's fixed-size rows by calling the kernels."""

    table = ROW_NUMBERS

    def __init__(
        self, txn: LmdbTransaction, collection: Collection, codec: RowCodec, shared: RowCollection
    ) -> None:
        super().__init__(txn, collection)
        self.codec = codec
        self.rows = kernels.Rows(shared, txn.for_kernels(), collection.damaged)
        # Point reads call these two kernels directly: a Python method around each would cost as
        # much as the kernel itself.
        self.get, self.json = self.rows.get, self.rows.json  # type: ignore[method-assign]

    @property
    def batch_size(self) -> int:
        return _BATCH_BYTES // self.codec.layout.size or 1

    def get(self, key: bytes) -> bytes | None:
        return self.rows.get(key)

    def decode(self, stored: bytes) -> Document:
        return self.rows.decode(stored)

    def json(self, stored: bytes) -> bytes:
        return self.rows.json(stored)

    def json_page(self, page: list[bytes]) -> list[bytes]:
        return self.rows.json_page(page)

    def scan(self, predicate: Predicate) -> Scan:
        """Prepare a pass over all rows, free ones too, under the current budget."""
        current = budget.current()
        charge = partial(current.profile.charge, "checksumming")
        return Scan(self.rows, self.totals.rows, predicate, current.check, charge)

    def put(self, record: Record, revision: int, created: bool) -> bytes:
        return self.rows.put(self.totals, record, revision, created)

    def insert(self, batch: list[Record], revision: int) -> None:
        self.rows.insert(self.totals, batch, revision)

    def delete(self, key: bytes) -> None:
        self.rows.delete(self.totals, key)

    def flush(self, now: int) -> None:
        self.rows.flush()
        self.totals.bytes = self.totals.count * self.codec.layout.size
        super().flush(now)

    def _stored(self, key: bytes, entry: memoryview) -> bytes:
        return self.rows.follow(key, entry)
