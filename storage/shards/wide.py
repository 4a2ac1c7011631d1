"""The coordinator's snapshot or transaction. The engine's queries and commands run on it unchanged."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

from native.kernels import etag, revision_of
from schemas.placement import IN_MAIN, MAIN
from schemas.values import now_ms
from storage.engine.catalog import Collection
from storage.engine.effects import Define, Delete, Effect, Put, size_of
from storage.engine.environment import DRAFT_PREFIX, LmdbTransaction
from storage.engine.locks import hindrance
from storage.engine.records import Records
from storage.engine.store import Store
from storage.query import collation
from storage.query.expressions import bound_variables, now
from storage.shards import errands, gathering
from storage.shards.branch import Branch, Handle, Question
from storage.shards.scattered import Scattered
from storage.shards.selection import ScatteredSelection
from storage.write import fence
from storage.write.commands.phases import Part
from storage.write.interactive import require_transactional
from storage.write.limits import Limits, too_much_change
from storage.write.transaction import WriteTransaction

T = TypeVar("T")

_REVISION_BITS = 48


class Branches(Protocol):
    """One coordinator's branches. Each is opened when it is first asked."""

    @property
    def opened(self) -> list[str]: ...

    def ask(self, questions: dict[str, Question]) -> dict[str, Any]: ...

    def own(self) -> Branch:
        """Return the branch of the coordinator's own group, which is in this process."""

    def close(self) -> None: ...


class Wide(WriteTransaction):
    """Its own LMDB transaction gives only the catalog, which each branch checks as it is used."""

    def __init__(self, store: Store, limits: Limits, branches: Branches, writes: bool) -> None:
        self.branches, self._writes = branches, writes
        super().__init__(store, limits, now_ms())
        self.byte_limit = limits.write_bytes
        self._unsent = defaultdict[str, list[Effect]](list)
        self._ended = defaultdict[str, list[int]](list)
        self._probes = defaultdict[str, dict[tuple[int, bytes], Put]](dict)
        self._marks = [self.catalog.group]
        self._version, self._is_confirmed = self.catalog.version, False
        self._cleanup = ExitStack()

    @property
    def used(self) -> list[Collection]:
        return [records.collection for records in self._records.values()]

    @property
    def held_bytes(self) -> int:
        return 2 * self.bytes

    def close(self) -> None:
        self._cleanup.close()
        self.branches.close()
        self.txn.abort()

    def named_or_empty(self, name: str) -> Records:
        if name not in self.catalog.live:
            self.put_to({MAIN: ("lacks", name)})
        return super().named_or_empty(name)

    def confirm_catalog(self) -> None:
        if not self._is_confirmed and self.put_to({MAIN: ("version",)})[MAIN] > self._version:
            raise hindrance("stale", group=MAIN)
        self._is_confirmed = True

    def confirm_used(self) -> None:
        """If no group has been asked anything, check that the definitions that were used still hold."""
        if not self.branches.opened:
            self.join(self.used[:1], 1)
        if not self.branches.opened:
            self.confirm_catalog()

    def open_all(self) -> None:
        """Open a branch in every group that holds anything, and check that all agree with the catalog."""
        self.confirm_catalog()
        for collection in self.catalog.live.values():
            if collection.definition.spread != IN_MAIN:
                self.records(collection).gather(errands.totals)

    def join(self, collections: list[Collection], most: int | None = None) -> None:
        """Open a branch in the holders of some collections, and check the definitions there."""
        for collection in collections:
            call = "cursor", Handle(collection.id, collection.digest, [])
            self.put_to(dict.fromkeys(collection.definition.spread.holders[:most], call))

    def etag(self, stored: bytes) -> str:
        mark, revision = divmod(revision_of(stored), 1 << _REVISION_BITS)
        atlas = self.catalog.atlas
        return etag(
            atlas.groups[self._marks[mark]].epoch if atlas else self.catalog.stamp.epoch, revision
        )

    def ask(self, group: str, work: Callable[..., T], *arguments: Any) -> T:
        answer: T = self.put_to({group: ("look", work, *arguments)})[group]
        return answer

    def new_id(self) -> int:
        last: int = self.put_to({MAIN: ("last_id",)})[MAIN]
        return last + 1

    def apply(self, effect: Effect) -> int:
        require_transactional(self.catalog, effect)
        if self.bytes + size_of(effect) > self.byte_limit:
            raise too_much_change(self.limits.write_bytes)
        if isinstance(effect, Define):
            self._define_in_main(effect)
        else:
            assert isinstance(effect, Put | Delete)
            self._write(effect)
        self.bytes += size_of(effect)
        self.effects.append(effect)
        return 0

    @property
    def needs_commit(self) -> bool:
        """What was read in several groups is of one moment only if none of it has changed since."""
        return bool(self.effects) or (self._writes and len(self.branches.opened) > 1)

    def commit_command(self) -> dict[str, Part]:
        """Return the part of each group that has been asked anything."""
        groups = dict.fromkeys([*self.branches.opened, *self._unsent])
        return self.put_to(
            {group: ("part", list(self._probes[group].values())) for group in groups}
        )

    def put_to(self, calls: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
        current = collation.current()
        ambient = current.spec if current else b"", dict(bound_variables()), now()
        return self.branches.ask(
            {
                group: Question(
                    call[0],
                    call[1:],
                    self._unsent.pop(group, []),
                    self._ended.pop(group, []),
                    *ambient,
                )
                for group, call in calls.items()
            }
        )

    def end_stream(self, group: str, number: int) -> None:
        self._ended[group].append(number)

    def mark_of(self, group: str) -> bytes:
        if group not in self._marks:
            self._marks.append(group)
        return self._marks.index(group).to_bytes(2, "little")

    def copy_of(self, records: Records) -> Records:
        environment, enter = self.store.environment, self._cleanup.enter_context
        folder = Path(enter(TemporaryDirectory(prefix=DRAFT_PREFIX, dir=environment.folder)))
        store = enter(
            closing(gathering.filled(folder, environment.map_bytes, gathering.effects_of(records)))
        )
        return enter(store.snapshot()).named(records.collection.name)

    def _write(self, effect: Put | Delete) -> None:
        collection = self.catalog.by_id[effect.collection]
        records = self.records(collection)
        key = effect.record.key if isinstance(effect, Put) else effect.key
        assert isinstance(records, Scattered)
        owner, handle = records.owner(key), Handle(collection.id, collection.digest, [key])
        others = set(records.spread.holders) - {owner} if fence.needs_probes(collection) else ()
        if isinstance(effect, Put) and collection.indexes:
            document = collection.codec.decode(effect.record)
            # The owner gets the effect later, when it must not fail.
            for index in collection.indexes:
                index.entries(document)
            if collection.has_unique_index:
                probe = "run", handle._replace(keys=[]), errands.require_unique, effect.record
                self.put_to(dict.fromkeys([owner, *others], probe))
        self._unsent[owner].append(effect)
        for other in others:
            self._probes[other].pop((collection.id, key), None)
            if isinstance(effect, Put):
                self._probes[other][collection.id, key] = effect
        records.remember(
            key,
            bytes(8) + records.body_of(effect.record) if isinstance(effect, Put) else None,
            owner,
        )
        vars(records).pop("totals", None)

    def _define_in_main(self, effect: Define) -> None:
        if effect.definition.id not in self.catalog.by_id:  # Another node may just have made it.
            self.put_to({MAIN: ("lacks", effect.definition.name)})
        self._unsent[MAIN].append(effect)
        self.catalog = self.catalog.with_definition(self.txn, effect.definition, 0)
        self._records.pop(effect.definition.id, None)

    def _open(self, collection: Collection) -> Records:
        is_here = not self._writes and collection.definition.spread.holders == [self.catalog.group]
        if is_here and not self.branches.own().is_stuck(collection.id):
            return self.branches.own().records(Handle(collection.id, collection.digest))
        return Scattered(self, collection, ScatteredSelection)

    def _open_txn(self) -> LmdbTransaction:
        return self.store.environment.begin().buffered()

    def _discard(self) -> None:
        self.close()
