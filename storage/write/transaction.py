"""The write transaction. Records and definitions change only through its effects."""

from native.kernels import Refused
from schemas.definitions import Definition
from schemas.errors import Problem
from schemas.placement import IN_MAIN
from storage.codec.record import Record
from storage.engine import locks
from storage.engine.effects import (
    Backfill,
    Define,
    Delete,
    Effect,
    Forget,
    Handover,
    Note,
    Put,
    Reclaim,
    Remember,
    SetAtlas,
    SetKey,
    adds_data,
    size_of,
)
from storage.engine.environment import LmdbTransaction, after
from storage.engine.history import Entry
from storage.engine.records import Records
from storage.engine.store import Snapshot, Store
from storage.engine.tables import INDEXES, OWNED, TOTALS, Table
from storage.write import outcomes
from storage.write.limits import Limits, too_much_change

UNLIMITED = 1 << 62
#: On a small disk or map, large outcomes may take the size divided by this number.
_OUTCOME_SHARE = 16
#: A table, and the prefix of the entries in it that are yet to be reclaimed.
_Leftover = tuple[Table, bytes]


class WriteTransaction(Snapshot):
    """A snapshot that sees its own changes.

    `WritableStore.commit` keeps the changes. Leaving the `with` block without that discards them.
    """

    #: The effects that this transaction has applied and not yet committed.
    effects: list[Effect]
    #: The same effects as the journal will hold them, as far as the last `end_entry`.
    entries: list[Entry]
    #: About how many bytes the effects add to records and indexes.
    bytes: int
    #: How many of `effects` are in `entries`.
    _entered: int
    #: The collections that have changed since the last `flush`, by id.
    _changed: dict[int, Records]

    def __init__(self, store: Store, limits: Limits, now: int) -> None:
        self.store = store
        self.limits = limits
        self.now = now
        #: While a command runs, how large `bytes` may grow.
        self.byte_limit = UNLIMITED
        self._begin()

    def __exit__(self, *_: object) -> None:
        self._discard()

    def new_id(self) -> int:
        return self.state.last_id + 1

    def apply(self, effect: Effect) -> int:
        """Apply one effect, and return its revision. A `Put` that is refused changes nothing."""
        try:
            if type(effect) is Put:  # A `match` would cost as much as storing the record.
                record = effect.record
                records = self._changed.get(effect.collection) or self._changing(effect.collection)
                size = len(record.key) + len(record.body) + len(effect.before)
                revision = self.state.revision + 1
                room = self.byte_limit - self.bytes - size
                if room < 0:
                    raise too_much_change(self.limits.write_bytes)
                size += records.kernel.put(records.totals, record, revision, effect.created, room)
                self.bytes, self.state.revision = self.bytes + size, revision
                self.effects.append(effect)
                return revision
            self._apply_other(effect)
        except Refused as refused:
            assert isinstance(effect, Put)
            raise self._problem(refused, effect.collection) from None
        return self.state.revision

    def _apply_other(self, effect: Effect) -> None:
        match effect:
            case Delete(id, key):
                records = self._changing(id)
                self._require_room_for(size_of(effect))
                records.kernel.delete(records.totals, key)
                self._start(effect)
            case Backfill():
                self.backfill(effect, UNLIMITED)
            case Define(definition):
                old = self.catalog.by_id.get(definition.id)
                effect.was = old.name if old and old.definition.state == "live" else ""
                spread = old.definition.spread if old else IN_MAIN
                effect.held_by = () if spread == IN_MAIN else tuple(spread.holders)
                self._define(definition, self._start(effect))
            case Forget(id):
                self.catalog = self.catalog.without(self.txn, id, self._start(effect))
                self._changed.pop(id, None)  # Otherwise `flush` would write its totals again.
                # Each node of a cluster has blocks of its own, so this one may have some left.
                for table in (TOTALS, *OWNED):
                    self.txn.clear(table, id.to_bytes(4))
                if self.catalog.atlas:
                    locks.save(self, Note(locks.CURSOR + id.to_bytes(4), None))
            case Reclaim():
                self._start(effect)
                if left := self.next_to_reclaim(effect):
                    self.txn.clear(*left, effect.entries)
            case SetKey(name, key):
                self.catalog = self.catalog.with_key(self.txn, name, key, self._start(effect))
            case SetAtlas(atlas):
                effect.was = self.catalog.version if self.catalog.atlas else 0
                self.catalog = self.catalog.with_atlas(self.txn, atlas, self._start(effect))
            case Note():
                self._start(effect)
                locks.save(self, effect)
            case Handover():
                self._start(effect)
            case Remember():
                self._start(effect)
                room = min(self.limits.outcome_bytes, self.store.space.limit // _OUTCOME_SHARE)
                outcomes.save(self.txn, self.state, effect, room)

    def apply_all(self, effects: list[Effect], now: int) -> None:
        """Apply effects that another transaction made at the time `now`."""
        self.now = now
        for effect in effects:
            self.apply(effect)
        self.flush()
        self.end_entry()

    def insert(self, records: Records, batch: list[Record]) -> int:
        """Insert the leading records of a batch that are not refused, and return how many they are."""
        id, room = records.collection.id, max(self.byte_limit - self.bytes, 0)
        records = self._changed.get(id) or self._changing(id)
        count, size = records.kernel.insert(records.totals, batch, self.state.revision + 1, room)
        self.effects += [Put(id, record, True) for record in batch[:count]]
        self.state.revision += count
        self.bytes += size
        return count

    def backfill(self, effect: Backfill, work: int) -> int:
        """Apply an effect as far as some bytes of work go, cut it to that, and return its length."""
        id, keys = effect.collection, effect.keys
        records = self._changing(id)
        self._start(effect)  # If the kernel fails half-way, this makes the batch undo the command.
        try:
            count, size = records.kernel.backfill(effect.index, keys, work)
        except Refused as refused:
            raise self._problem(refused, id) from None
        effect.keys, records.totals.built = keys[:count], self.now
        self.bytes += size
        return count

    def next_to_reclaim(self, effect: Reclaim) -> _Leftover | None:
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
        self.prepared.clear()
        for effect in kept:
            self.apply(effect)

    def flush(self) -> None:
        """Write the changes that are still held in memory into LMDB's transaction."""
        for records in self._changed.values():
            records.flush(self.now)
        self._changed = {}

    def end_entry(self) -> None:
        """Make the effects that were applied since the last call an entry of the time `now`."""
        if fresh := self.effects[self._entered :]:
            self.entries.append(Entry(self.state.revision - len(fresh) + 1, self.now, fresh))
            self._entered = len(self.effects)

    def require_room(self) -> None:
        """Refuse effects that would eat into the disk's reserve."""
        space = self.store.space
        if not space.has_plenty(self.bytes + 4096 * len(self.effects)) and adds_data(self.effects):
            self.flush()
            space.require_room(self.txn)

    def _start(self, effect: Effect) -> int:
        self._require_room_for(size := size_of(effect))
        self.bytes += size
        self.effects.append(effect)
        self.state.revision += 1
        return self.state.revision

    def _require_room_for(self, size: int) -> None:
        if self.bytes + size > self.byte_limit:
            raise too_much_change(self.limits.write_bytes)

    def _define(self, definition: Definition, revision: int) -> None:
        id, before = definition.id, self.catalog.by_id.get(definition.id)
        records = before and self._changing(id)
        self.catalog = self.catalog.with_definition(self.txn, definition, revision)
        self.state.last_id = max(self.state.last_id, id)
        if not records:
            (records := self._changing(id)).create()
        records.collection, records.totals.built = self.catalog.by_id[id], self.now
        records.kernel.define(records.collection.index_plans)
        if definition.state == "dropped":
            records.flush(self.now)  # Its blocks may be reclaimed before this transaction ends.
        kept = {index.number for index in definition.indexes}
        for index in before.definition.indexes if before else ():
            if index.number not in kept:
                self.txn.clear(INDEXES, id.to_bytes(4) + index.number.to_bytes(1))
                self.txn.delete(TOTALS, id.to_bytes(4) + INDEXES[:1] + index.number.to_bytes(1))

    def _problem(self, refused: Refused, id: int) -> Problem:
        reason, _, number, _ = refused.args
        if reason == "too much":
            return too_much_change(self.limits.write_bytes)
        indexes = self.catalog.by_id[id].indexes
        return next(each for each in indexes if each.definition.number == number).problem(refused)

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
        self._entered = self.bytes = 0
        self._records = {}
        self._changed = {}

    def _open_txn(self) -> LmdbTransaction:
        return self.store.environment.begin(write=True)

    def _discard(self) -> None:
        self.txn.abort()
        if self.effects:
            # The symbol caches may hold symbols that were never committed.
            self.store.row_collections.clear()
