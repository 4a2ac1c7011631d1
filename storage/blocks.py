"""The records of a typed collection: numbered rows, many to an LMDB value.

A scan hands whole blocks to numpy. A point read finds a key's row number, then copies that row out
of the map. A write rewrites its block, once per transaction however many of its rows change; that
is the price of the fast scan. A row never moves, and a deleted one is zeroed and used again.

Where the schema has no key field, a record's stored bytes are its row followed by its encoded `_id`.
"""

import struct
from collections.abc import Iterator

from schemas import extjson
from schemas.errors import Problem
from schemas.values import Document
from storage import budget
from storage.catalog import Collection
from storage.codec.checksum import is_sound, rows_are_sound, seal
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.environment import Transaction, after, damaged
from storage.records import END, Records
from storage.symbols import SymbolCache, Symbols
from storage.tables import BLOCKS, FREE_ROWS, ROW_IDS, ROW_NUMBERS

#: Four 4 KiB pages, less LMDB's header. Part of the data format.
BLOCK_BYTES = 16_368
#: A scan's unit of work: enough to hide numpy's overhead, and small enough for a core's cache.
_CHUNK_BYTES = 400_000
_MAX_DIRTY_BLOCKS = 256
_NUMBER_BYTES = 5
_symbol = struct.Struct("<I")


class RowRecords(Records):
    table = ROW_NUMBERS

    def __init__(
        self, txn: Transaction, collection: Collection, codec: RowCodec, cache: SymbolCache
    ) -> None:
        super().__init__(txn, collection)
        self.codec = codec
        self.symbols = Symbols(txn, self.prefix, cache)
        self.size = size = codec.layout.size
        self._per_block = BLOCK_BYTES // size or 1
        self._keyless = not codec.keyed
        self._dirty: dict[int, bytearray] = {}

    def decode(self, stored: bytes) -> Document:
        return self.codec.decode_row(stored, 8, self.symbols.text, stored[self.size :])

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        """Yield all rows, free ones too, as verified runs, each with its first row's number."""
        self._write_blocks()
        blocks = _CHUNK_BYTES // (self._per_block * self.size) or 1
        for key, views in self.txn.batches(BLOCKS, self.prefix, after(self.prefix), blocks):
            first = int.from_bytes(key[4:]) * self._per_block
            yield first, self._verified(first, b"".join(views))

    def sample(self, blocks: int) -> bytes:
        """Return the rows of up to that many blocks, spread over the collection."""
        total = -(-self.totals.rows // self._per_block)
        return b"".join(
            self._verified(number * self._per_block, bytes(self._block(number)))
            for number in range(0, total, -(-total // blocks) or 1)
        )

    def stored_at(self, rows: bytes, first: int, index: int) -> bytes:
        """Return the stored bytes of one row of a chunk."""
        row = rows[index * self.size : (index + 1) * self.size]
        return row + self._id(first + index) if self._keyless else row

    def put(self, record: Record, revision: int, created: bool) -> bytes:
        if created:
            number = self._allocate()
            entry = seal(number.to_bytes(_NUMBER_BYTES))
            self.txn.put(ROW_NUMBERS, self.prefix + record.key, entry)
        else:
            number = self._number(record.key)
        if self._keyless:
            self.txn.put(ROW_IDS, self._row_key(number), seal(record.id))
        body = self._numbered(record) if record.symbols else record.body
        row = seal(revision.to_bytes(8, "little") + body)
        self._write(number, row)
        return row + record.id

    def delete(self, key: bytes) -> None:
        number = self._number(key)
        self.txn.delete(ROW_NUMBERS, self.prefix + key)
        self.txn.put(FREE_ROWS, self._row_key(number), b"")
        if self._keyless:
            self.txn.delete(ROW_IDS, self._row_key(number))
        self._write(number, seal(bytes(self.size - 4)))
        self.totals.count -= 1

    def flush(self, now: int) -> None:
        self._write_blocks()
        self.totals.bytes = self.totals.count * self.size
        super().flush(now)

    def _stored(self, key: bytes, entry: memoryview) -> bytes:
        number = int.from_bytes(entry[:_NUMBER_BYTES])
        block, index = divmod(number, self._per_block)
        start = index * self.size
        row = bytes(self._block(block)[start : start + self.size])
        if not (is_sound(entry) and is_sound(row)):
            raise self.damaged(key)
        return row + self._id(number) if self._keyless else row

    def _block(self, number: int) -> bytearray | memoryview | bytes:
        return (
            self._dirty.get(number)
            or self.txn.view(BLOCKS, self.prefix + number.to_bytes(4))
            or b""
        )

    def _row_key(self, number: int) -> bytes:
        return self.prefix + number.to_bytes(_NUMBER_BYTES)

    def _number(self, key: bytes) -> int:
        entry = self.txn.get(ROW_NUMBERS, self.prefix + key)
        if entry is None:
            raise self.damaged(key)
        return int.from_bytes(entry)

    def _id(self, number: int) -> bytes:
        id = self.txn.get(ROW_IDS, self._row_key(number))
        if id is None:
            raise self._damaged_row(number)
        return id

    def _allocate(self) -> int:
        totals = self.totals
        totals.count += 1
        if totals.count > totals.rows:
            totals.rows += 1
            return totals.rows - 1
        key, _ = next(self.txn.scan(FREE_ROWS, self.prefix, after(self.prefix)))
        self.txn.delete(FREE_ROWS, key)
        return int.from_bytes(key[4:])

    def _numbered(self, record: Record) -> bytearray:
        """Return a record's body with this collection's numbers for its symbols."""
        body = bytearray(record.body)
        for offset in self.codec.symbol_offsets:
            if place := _symbol.unpack_from(body, offset)[0]:
                text = record.symbols[place - 1]
                number = self.symbols.number(text)
                if number is None:
                    number = self.totals.symbols = self.totals.symbols + 1
                    self.symbols.add(number, text)
                _symbol.pack_into(body, offset, number)
        return body

    def _write(self, number: int, row: bytes) -> None:
        block_number, index = divmod(number, self._per_block)
        block = self._dirty.get(block_number)
        if block is None:
            if len(self._dirty) >= _MAX_DIRTY_BLOCKS:
                self._write_blocks()
            block = self._dirty[block_number] = bytearray(self._block(block_number))
        block[index * self.size : (index + 1) * self.size] = row

    def _write_blocks(self) -> None:
        for number, block in self._dirty.items():
            self.txn.put(BLOCKS, self.prefix + number.to_bytes(4), block)
        self._dirty.clear()

    def _verified(self, first: int, rows: bytes) -> bytes:
        if not budget.current().profile.timed("checksumming", rows_are_sound, rows, self.size):
            starts = range(0, len(rows), self.size)
            bad = next(i for i, at in enumerate(starts) if not is_sound(rows[at : at + self.size]))
            raise self._damaged_row(first + bad)
        return rows

    def _damaged_row(self, number: int) -> Problem:
        """A damaged row cannot be trusted to name itself, so search for the key that leads to it."""
        wanted = number.to_bytes(_NUMBER_BYTES)
        for key, entry in self.txn.scan(ROW_NUMBERS, self.prefix, self.prefix + END):
            if entry[:_NUMBER_BYTES] == wanted:
                return self.damaged(key[4:])
        return damaged(f"Row {number} of {extjson.show(self.collection.name)}")
