"""Committing an interactive transaction: checking what it depends on, and applying its effects."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from native.kernels import revision_of
from schemas.definitions import NO_OPTIONS, Definition, Options
from schemas.errors import Code, Problem
from storage import budget
from storage.budget import Budget
from storage.engine import history
from storage.engine.catalog import Collection
from storage.engine.effects import Define, Delete, Effect, Put
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.read.searches import any_would_give
from storage.write.commands.collections import Create
from storage.write.commands.indexes import DeclareIndex
from storage.write.commands.target import BaseCommand, Target
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction

_SEARCH_SECONDS = 0.25


class Dependency(Struct, array_like=True):
    """What a transaction read or wrote in one collection."""

    #: This is what `label_of` gives.
    name: str
    #: The collection's id in the transaction's snapshot, or 0 if it did not exist.
    id: int
    #: The keys that had a record in the snapshot, and those that had none.
    present: set[bytes]
    absent: set[bytes]
    #: These two are as in `ReadSet`.
    searches: dict[bytes, bytes | None]
    whole: bool
    options: Options = NO_OPTIONS


class Commit(BaseCommand, tag="Commit"):
    #: The revision of the transaction's snapshot.
    revision: int
    #: The searches have already been checked against the changes up to this revision.
    searched: int
    #: The last id of a collection in the snapshot. Those that the transaction created are above it.
    last_id: int
    dependencies: list[Dependency]
    effects: list[Put | Delete | Define]

    def execute(self, transaction: WriteTransaction) -> Result:
        self.check(transaction, transaction.effects, _SEARCH_SECONDS)
        ids: dict[int, int] = {}
        try:
            for effect in self.effects:
                budget.check()
                if isinstance(effect, Define):
                    ids[effect.definition.id] = _define(transaction, effect.definition)
                elif effect.collection in ids:
                    transaction.apply(replace(effect, collection=ids[effect.collection]))
                else:
                    transaction.apply(effect)
        except Problem as problem:
            # Another write has taken a unique value, or defined what this transaction defines.
            if problem.code.status == 409 or problem.code is Code.INVALID_DOCUMENT:
                raise conflict() from None
            raise
        return Result()

    def check(self, snapshot: Snapshot, uncommitted: list[Effect], seconds: float = 0) -> None:
        """Raise a conflict if a change that a snapshot holds would have changed the transaction.

        If `seconds` is given, searches that take longer than that to check count as a conflict.
        """
        searched: dict[int, tuple[Dependency, Records]] = {}
        for dependency in self.dependencies:
            records = records_labelled(snapshot, dependency.name)
            id = records.collection.id
            # A collection that was missing may have been created since, but not renamed into place.
            if id != dependency.id and (dependency.id or id <= self.last_id):
                raise conflict()
            if records.collection.options != dependency.options or any(
                map(records.has, dependency.absent)
            ):
                raise conflict()
            for key in dependency.present:
                budget.check()
                if (stored := records.get(key)) is None or revision_of(stored) > self.revision:
                    raise conflict()
            if id and (dependency.searches or dependency.whole):
                searched[id] = dependency, records
        if searched:
            changed: dict[int, set[bytes]] = {id: set() for id in searched}
            for effect in chain(self._committed_since(snapshot), uncommitted):
                if isinstance(effect, Put | Delete) and effect.collection in changed:
                    key = effect.record.key if isinstance(effect, Put) else effect.key
                    changed[effect.collection].add(key)
            with Budget(seconds, Code.LIMIT_EXCEEDED) if seconds else nullcontext():
                if any(keys and _alters(*searched[id], keys) for id, keys in changed.items()):
                    raise conflict()

    def _committed_since(self, snapshot: Snapshot) -> Iterator[Effect]:
        try:
            for entry, _ in history.entries(snapshot, self.searched):
                budget.check()
                yield from entry.effects[max(self.searched + 1 - entry.revision, 0) :]
        except Problem as problem:
            raise (conflict() if problem.code is Code.TOKEN_EXPIRED else problem) from None


def label_of(collection: Collection) -> str:
    """Return a collection's name or, for a staged one, a text that is no collection's name."""
    return f"${collection.id}" if collection.definition.state == "staged" else collection.name


def records_labelled(snapshot: Snapshot, label: str) -> Records:
    staged = label[0] == "$" and snapshot.catalog.by_id.get(int(label[1:]))
    is_staged = staged and staged.definition.state == "staged"
    return snapshot.records(staged) if staged and is_staged else snapshot.named_or_empty(label)


def _alters(dependency: Dependency, records: Records, changed: set[bytes]) -> bool:
    """Whether one of the changed records would now be in the answer to a search."""
    if dependency.whole:
        return True
    try:
        return any_would_give(records, dependency.searches, changed)
    except Problem as problem:
        if problem.code.status >= 500:
            raise
        return True  # The filter fails on a new record, or there are too many to test in time.


def _define(transaction: WriteTransaction, definition: Definition) -> int:
    """Create a collection and its indexes where they are missing, and return its real id."""
    Create(
        definition.name, definition.schema, definition.compress_from, definition.options
    ).execute(transaction)
    target = Target(definition.name, transaction.catalog.named(definition.name).id)
    for index in definition.listed_indexes[1:]:
        if DeclareIndex(target, replace(index, number=0)).execute(transaction).building is not None:
            raise conflict()
    return target.id


def conflict() -> Problem:
    detail = "Another write changed what this transaction read or wrote; run it again."
    return Problem(Code.EXPECTATION_FAILED, detail)
