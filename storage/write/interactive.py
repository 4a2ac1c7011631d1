"""Interactive transactions, whose statements arrive one at a time.

The statements run in the process that serves the client, on one snapshot. Their effects are applied to
an overlay in memory, so later statements see them. At the end, a `Commit` command takes the effects to
the writer, which checks once that nothing they depend on has changed.
"""

from collections.abc import Callable
from operator import attrgetter

from msgspec.structs import replace

from native.kernels import RowCollection
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.values import now_ms
from storage import budget
from storage.engine.catalog import Catalog, Collection
from storage.engine.effects import Define, Delete, Effect, Put
from storage.engine.environment import LmdbTransaction
from storage.engine.read_set import ReadSet
from storage.engine.records import Records
from storage.engine.store import Snapshot, Store
from storage.write.commands.commit import Commit, Dependency, conflict, label_of, records_labelled
from storage.write.limits import Limits
from storage.write.transaction import WriteTransaction

#: If more effects than this were committed during a transaction, its own process checks its searches
#: against them, and leaves only the latest to the writer.
_CHECKED_BY_WRITER = 200
_CHECKS = 3


class InteractiveTransaction(WriteTransaction):
    """With `serializable`, all that it reads must stay unchanged. Otherwise only what it writes must."""

    def __init__(self, store: Store, limits: Limits, serializable: bool) -> None:
        self._serializable = serializable
        self._claimed = 0
        self._read_sets: dict[str, ReadSet] = {}
        #: Symbols that this transaction adds must not reach the cache that readers share.
        self._own_row_collections: dict[int, RowCollection] = {}
        self._base_txn = store.environment.begin()
        super().__init__(store, limits, now_ms())
        self._base = Snapshot(store, self._base_txn, self.catalog)
        self._revision, self._last_id = self.state.revision, self.state.last_id
        self.byte_limit = limits.write_bytes

    def named_or_empty(self, name: str) -> Records:
        return self._noting(super().named_or_empty(name))

    def records(self, collection: Collection) -> Records:
        return self._noting(super().records(collection))

    def apply(self, effect: Effect) -> int:
        require_transactional(self.catalog, effect)
        return super().apply(effect)

    @property
    def needs_commit(self) -> bool:
        return bool(self.effects)

    def commit_command(self) -> Commit:
        """Return the command that commits this transaction, or raise if it already conflicts."""
        effects = [effect for effect in self.effects if isinstance(effect, Put | Delete | Define)]
        written: dict[str, set[bytes]] = {name: set() for name in self._read_sets}
        for effect in effects:
            if not isinstance(effect, Define):
                key = effect.record.key if isinstance(effect, Put) else effect.key
                written[label_of(self.catalog.by_id[effect.collection])].add(key)
        dependencies = [
            self._dependency(name, read_set, written[name])
            for name, read_set in self._read_sets.items()
            if self._serializable or written[name]
        ]
        effects = [self._as_added(each) if isinstance(each, Define) else each for each in effects]
        command = Commit(self._revision, self._revision, self._last_id, dependencies, effects)
        searching = [each for each in dependencies if each.searches or each.whole]
        # A missing collection could yet be replaced by one whose changes this check would pass over.
        for _ in range(_CHECKS if searching and all(each.id for each in searching) else 0):
            with self.store.snapshot() as latest:
                revision = latest.load_state().revision
                if revision <= command.searched + _CHECKED_BY_WRITER:
                    break
                command.check(latest, [])
                command.searched = revision
        return command

    def claim_writes(self, take: Callable[[str, bytes], bool]) -> None:
        """Claim the documents written since the last call. Raise if one has changed or is taken."""
        fresh, self._claimed = self.effects[self._claimed :], len(self.effects)
        if writes := [effect for effect in fresh if isinstance(effect, Put | Delete)]:
            with self.store.snapshot() as latest:
                for effect in writes:
                    budget.check()
                    name = self.catalog.by_id[effect.collection].name
                    key = effect.record.key if isinstance(effect, Put) else effect.key
                    then, now = (it.named_or_empty(name).sound(key) for it in (self._base, latest))
                    if then != now or not take(name, key):
                        raise conflict()

    @property
    def held_bytes(self) -> int:
        """About how much memory the transaction takes. A write is an effect, and is in the overlay."""
        return 2 * self.bytes + sum(map(attrgetter("size"), self._read_sets.values()))

    def close(self) -> None:
        self._base_txn.abort()

    def _as_added(self, effect: Define) -> Define:
        """Leave out the indexes that the snapshot had, which another client may since have dropped."""
        before = self._base.catalog.by_id.get(effect.definition.id)
        had = before.definition.indexes if before else ()
        added = tuple(index for index in effect.definition.indexes if index not in had)
        return Define(replace(effect.definition, indexes=added))

    def _dependency(self, name: str, read_set: ReadSet, written: set[bytes]) -> Dependency:
        records, keys = records_labelled(self._base, name), read_set.keys | written
        present = set(filter(records.has, keys))
        id = records.collection.id
        return Dependency(
            name,
            id,
            present,
            keys - present,
            read_set.searches,
            read_set.whole,
            records.collection.options,
        )

    def _noting(self, records: Records) -> Records:
        if records.read_set is None:
            read_set = self._read_sets.setdefault(label_of(records.collection), ReadSet())
            records.read_set = read_set if self._serializable else None
        return records

    def _open_txn(self) -> LmdbTransaction:
        return self._base_txn.buffered()

    def _row_collections(self) -> dict[int, RowCollection]:
        return self._own_row_collections


def require_transactional(catalog: Catalog, effect: Effect) -> None:
    """Refuse what a commit could not keep to its rules, as MongoDB does."""
    if isinstance(effect, Put | Delete | Define):
        options = (
            effect.definition.options
            if isinstance(effect, Define)
            else catalog.by_id[effect.collection].options
        )
        if options.cap_bytes or options.view_on:
            detail = "A transaction cannot write to a capped collection, or make one or a view."
            raise Problem(Code.BAD_PARAMETER, detail).numbered(
                Mongo.OperationNotSupportedInTransaction
            )
