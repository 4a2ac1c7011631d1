"""The commands that keep the catalog of `main` true to the groups, and the mirrors true to it."""

from msgspec.structs import replace

from schemas.definitions import Definition
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import IndexDefinition
from schemas.keys import StoredKey
from schemas.placement import MAIN, Atlas, Group
from storage.engine import balance
from storage.engine.catalog import Catalog, Collection
from storage.engine.effects import Define, Put, SetAtlas, SetKey
from storage.engine.locks import hindrance, locks_in
from storage.write.commands.collections import drop, rebalance
from storage.write.commands.phases import held_by
from storage.write.commands.target import BaseCommand
from storage.write.outcomes import Result
from storage.write.transaction import UNLIMITED, WriteTransaction


class Enlist(BaseCommand, tag="Enlist"):
    """Makes a group known to `main`."""

    name: str
    group: Group
    main_tolerates: int

    def execute(self, transaction: WriteTransaction) -> Result:
        catalog = transaction.catalog
        groups = (
            catalog.atlas.groups
            if catalog.atlas
            else {MAIN: Group(self.main_tolerates, catalog.stamp.epoch)}
        )
        if self.name not in groups or groups[self.name].epoch != self.group.epoch:
            if held_in(catalog, self.name):
                detail = (
                    f"The cluster has data in an earlier group {show(self.name)}, whose log is lost. "
                    "Restore a backup into a new cluster, or drop that group's collections."
                )
                raise Problem(Code.BAD_PARAMETER, detail)
            _set_groups(transaction, groups | {self.name: self.group})
        return Result()


class Drain(BaseCommand, tag="Drain"):
    """Starts to move everything off a group, or else lets it take its share again."""

    name: str
    is_draining: bool

    def execute(self, transaction: WriteTransaction) -> Result:
        catalog = transaction.catalog
        if self.name == MAIN and not self.is_draining:
            return Result()
        if self.name == MAIN:
            raise Problem(
                Code.BAD_PARAMETER, "The group main keeps the catalog, so it cannot be drained."
            )
        if not catalog.atlas or self.name not in catalog.atlas.groups:
            raise Problem(Code.GROUP_NOT_FOUND, f"There is no group named {show(self.name)}.")
        group = replace(catalog.atlas.groups[self.name], is_draining=self.is_draining)
        groups = catalog.atlas.groups | {self.name: group}
        for collection in held_in(catalog, self.name):
            if (placement := collection.options.placement) and not balance.fit_groups(
                Atlas(groups), placement
            ):
                detail = (
                    f"No other group survives as many failures as {show(collection.name)} asks for."
                )
                raise Problem(Code.BAD_PARAMETER, detail)
        _set_groups(transaction, groups)
        return Result()


class Renew(BaseCommand, tag="Renew"):
    """Tells `main` that a staged collection or an index is still being filled, in other groups."""

    collection: int

    def execute(self, transaction: WriteTransaction) -> Result:
        if collection := transaction.catalog.kept.get(self.collection):
            transaction.apply(Define(collection.definition))
        return Result()


class Mirror(BaseCommand, tag="Mirror"):
    """Brings a group's catalog up to a version of that of `main`."""

    atlas: Atlas
    definitions: list[Definition]
    keys: dict[str, StoredKey]

    @classmethod
    def of(cls, catalog: Catalog, group: str) -> "Mirror":
        atlas = Atlas(catalog.atlas.groups if catalog.atlas else {}, group, catalog.version)
        return cls(atlas, [it.mirrored for it in catalog.kept.values()], catalog.keys)

    def execute(self, transaction: WriteTransaction) -> Result:
        before, transaction.byte_limit = transaction.catalog, UNLIMITED
        if before.atlas and before.version >= self.atlas.version:
            return Result()
        transaction.apply(SetAtlas(self.atlas))
        ids = {it.id for it in self.definitions}
        for old in before.kept.values():
            if old.id not in ids:
                drop(transaction, old.definition)
        for definition in self.definitions:
            _mirror(transaction, before.by_id.get(definition.id), definition)
        for name in before.keys | self.keys:
            if before.keys.get(name) != self.keys.get(name):
                transaction.apply(SetKey(name, self.keys.get(name)))
        return Result()


def held_in(catalog: Catalog, group: str) -> list[Collection]:
    return [it for it in catalog.kept.values() if group in it.definition.spread.holders]


def groups_in_use(catalog: Catalog) -> list[str]:
    """Return all the groups but those that are drained and empty, which may be stopped for good."""
    groups = catalog.atlas.groups if catalog.atlas else {}
    return [name for name, it in groups.items() if not it.is_draining or held_in(catalog, name)]


def _set_groups(transaction: WriteTransaction, groups: dict[str, Group]) -> None:
    transaction.apply(SetAtlas(Atlas(groups)))
    for collection in transaction.catalog.live.values():
        rebalance(transaction, collection)


def _mirror(transaction: WriteTransaction, old: Collection | None, new: Definition) -> None:
    if old is None:
        transaction.apply(Define(new))
    elif old.definition != new:
        wanted = list(map(_entries_of, new.indexes))
        kept = tuple(it for it in old.definition.indexes if _entries_of(it) in wanted)
        # Another index may since have taken a dropped one's number.
        if kept != old.definition.indexes:
            transaction.apply(Define(replace(old.definition, indexes=kept)))
        transaction.apply(Define(new))
        if len(kept) < len(wanted):
            _require_room_for_prepared(transaction, transaction.catalog.by_id[new.id])


def _entries_of(index: IndexDefinition) -> IndexDefinition:
    """Leave out what may change while an index keeps its entries."""
    return replace(index, state="live", build=0, hidden=False, expire_after_seconds=None)


def _require_room_for_prepared(transaction: WriteTransaction, collection: Collection) -> None:
    """Wait for the prepared documents that a new index might refuse, since they must be applied."""
    for lock in locks_in(transaction):
        for effect in held_by(transaction, lock) if collection.id in lock.footprint else ():
            if type(effect) is Put and effect.collection == collection.id:
                if collection.has_unique_index:
                    raise hindrance("locked")
                try:
                    for index in collection.indexes:
                        index.entries(collection.codec.decode(effect.record))
                except Problem:
                    raise hindrance("locked") from None
