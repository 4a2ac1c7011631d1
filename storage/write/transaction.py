"""The write transaction. Records and definitions change only through its effects."""

import math

from schemas.values import now_ms
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.effects import (
    Backfill,
    Define,
    Delete,
    Effect,
    Forget,
    Put,
    Reclaim,
    Remember,
    adds_data,
    size_of,
)
from storage.engine.environment import LmdbTransaction, after
from storage.engine.history import Entry
from storage.engine.index import Index, IndexDelta, indexes_of
from storage.engine.records import Records
from storage.engine.store import Snapshot, Store
from storage.engine.tables import INDEXES, OWNED, TOTALS, Table
from storage.write import outcomes
from storage.write.limits import Limits, too_much_change


class WriteTransaction(Snapshot):
    """A snapshot that sees its own changes.

    `WritableStore.commit` keeps the changes. Leaving the `with` block without that discards them.
    """

    #: The effects that this transaction has applied and not yet committed.
    effects: list[Effect]
    #: The same effects as the journal will hold them, as far as the last `finish`.
    entries: list[Entry]
    #: How many of `effects` are in `entries`.
    _finished: int
    #: The collections that have changed since the last `finish`, by id.
    _changed: dict[int, Records]

    def __init__(self, store: Store, limits: Limits, now: int | None = None) -> None:
        self.store = store
        self.limits = limits
        self.now = now_ms() if now is None else now
        #: While a command runs, how large `bytes` may grow.
        self.byte_limit: float = math.inf
        self._begin()

    def __exit__(self, *_: object) -> None:
        self._discard()

    def new_id(self) -> int:
        return self.state.last_id + 1

    def apply(self, effect: Effect) -> int:
        """Apply one effect, and return its revision. A `Put` that is refused changes nothing."""
        if type(effect) is Put:  # A `match` would cost as much as storing the record.
            return self._put(effect)
        match effect:
            case Delete(id, key):
                records = self._changing(id)
                deltas = self._index_deltas(records, key, True, None)
                self._start(effect)
                records.delete(key)
                for delta in deltas:
                    delta.index.apply(key, delta, b"")
            case Backfill(id, number, keys):
                self._start(effect)
                self._backfill(self._changing(id), number, keys)
            case Define(definition):
                self.catalog = self.catalog.with_definition(
                    self.txn, definition, self._start(effect)
                )
                self.state.last_id = max(self.state.last_id, definition.id)
                records = self._changing(definition.id)
                records.collection = self.catalog.by_id[definition.id]
                numbers = {index.number for index in definition.indexes}
                totals = records.totals
                totals.built = self.now
                totals.arrays = {n: bits for n, bits in totals.arrays.items() if n in numbers}
            case Forget(id):
                self.catalog = self.catalog.without(self.txn, id, self._start(effect))
                self._changed.pop(id, None)  # Otherwise `finish` would write its totals again.
                self.txn.delete(TOTALS, id.to_bytes(4))
            case Reclaim():
                self._start(effect)
                if left := self.next_to_reclaim(effect):
                    self.txn.clear(*left, effect.entries)
            case Remember():
                self._start(effect)
                outcomes.save(self.txn, effect)
        return self.state.revision

    def apply_all(self, effects: list[Effect], now: int) -> None:
        """Apply effects that another transaction made at the time `now`."""
        self.now = now
        for effect in effects:
            self.apply(effect)
        self.finish()

    def insert(self, records: Records, batch: list[Record]) -> bool:
        """Insert a batch in one step if no record can be refused, and return whether that was done.

        The records' keys must ascend.
        """
        id = records.collection.id
        if not batch or records.collection.indexes:
            return False
        if records.count(batch[0].key, batch[-1].key + b"\0", 1):
            return False
        self._spend(sum([len(record.key) + len(record.body) for record in batch]))
        self.effects += [Put(id, record, True) for record in batch]
        self.state.revision += len(batch)
        self._changing(id).insert(batch, self.state.revision - len(batch) + 1)
        return True

    def next_to_reclaim(self, effect: Reclaim) -> tuple[Table, bytes] | None:
        """Return the first table that still has entries to reclaim, and their prefix."""
        prefix = effect.collection.to_bytes(4)
        if effect.index is not None:
            prefix += effect.index.to_bytes(1)
        for table in OWNED if effect.index is None else [INDEXES]:
            if next(self.txn.scan(table, prefix, after(prefix)), None):
                return table, prefix
        return None

    def rewind(self, count: int) -> None:
        """Undo all but the first `count` effects.

        This aborts the LMDB transaction and applies the kept effects again, which leaves no cache
        to repair. It is rarely needed, whereas a nested transaction for each command would make
        every command pay for the few that fail half-way.
        """
        kept = self.effects[:count]
        self._discard()
        self._begin()
        for effect in kept:
            self.apply(effect)

    def finish(self) -> None:
        """Flush the effects applied since the last call, and make them an entry of the time `now`."""
        for records in self._changed.values():
            records.flush(self.now)
        self._changed = {}
        if fresh := self.effects[self._finished :]:
            self.entries.append(Entry(self.state.revision - len(fresh) + 1, self.now, fresh))
            self._finished = len(self.effects)

    def require_room(self) -> None:
        """Refuse effects that would eat into the disk's reserve."""
        self.finish()
        if adds_data(self.effects):
            self.store.space.require_room(self.txn, self.bytes + 4096 * len(self.effects))

    def _put(self, effect: Put) -> int:
        id, record = effect.collection, effect.record
        records = self._changed.get(id) or self._changing(id)
        deltas = self._index_deltas(records, record.key, not effect.created, record)
        revision = self._start(effect, len(record.key) + len(record.body))
        stored = records.put(record, revision, effect.created)
        for delta in deltas:
            delta.index.apply(record.key, delta, stored)
        return revision

    def _start(self, effect: Effect, size: int = 0) -> int:
        self._spend(size or size_of(effect))
        self.effects.append(effect)
        self.scattered_writes += 1
        self.state.revision += 1
        return self.state.revision

    def _spend(self, size: int) -> None:
        self.bytes += size
        if self.bytes > self.byte_limit:
            raise too_much_change(self.limits.write_bytes)

    def _index_deltas(
        self, records: Records, key: bytes, exists: bool, record: Record | None
    ) -> list[IndexDelta]:
        if not records.collection.indexes:
            return []
        old = records.decode(records.require(key)) if exists else None
        new = records.collection.codec.decode(record) if record else None
        deltas, size = [], 0
        for index in self._indexes_of(records):
            delta = index.delta(key, old, new)
            deltas.append(delta)
            copied = len(record.body) if record and index.definition.clustering else 0
            for value in delta.added:
                size += len(value) + copied
        self._spend(size)
        self.scattered_writes += len(deltas)
        return deltas

    def _indexes_of(self, records: Records) -> list[Index]:
        indexes = self._indexes.get(records.collection)
        if indexes is None:
            indexes = self._indexes[records.collection] = indexes_of(records)
        return indexes

    def _backfill(self, records: Records, number: int, keys: list[bytes]) -> None:
        index = next(index for index in indexes_of(records) if index.definition.number == number)
        for key in keys:
            if stored := records.get(key):
                index.apply(key, index.delta(key, None, records.decode(stored)), stored)
        records.totals.built = self.now
        self.scattered_writes += len(keys) // 8

    def _changing(self, id: int) -> Records:
        records = self._changed.get(id)
        if records is None:
            records = self._changed[id] = self.records(self.catalog.by_id[id])
        return records

    def _begin(self) -> None:
        self.txn = self._open_txn()
        self.catalog = self.store.committed_catalog(self.txn)
        self.state = self.load_state()
        self.effects, self.entries = [], []
        self._finished = self.bytes = 0
        #: How many changes were made one at a time, each probably to a page of its own.
        self.scattered_writes = 0
        self._records = {}
        self._indexes: dict[Collection, list[Index]] = {}
        self._changed = {}

    def _open_txn(self) -> LmdbTransaction:
        return self.store.environment.begin(write=True)

    def _discard(self) -> None:
        self.txn.abort()
        if self.effects:
            # The symbol caches may hold symbols that were never committed.
            self.store.row_collections.clear()
