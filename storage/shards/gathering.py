"""Copying collections, from wherever they are held, into one data file."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby, starmap
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from schemas.placement import IN_MAIN
from schemas.values import now_ms
from storage import budget
from storage.engine.effects import Define, Effect, Put, Remember, SetKey
from storage.engine.environment import Environment
from storage.engine.records import Records
from storage.engine.store import Snapshot, Store
from storage.read.selection import select
from storage.write import outcomes
from storage.write.limits import Limits
from storage.write.store import commit_without_history
from storage.write.transaction import WriteTransaction

#: A commit cannot pause, so each is small.
_COMMIT_BYTES, _COMMIT_EFFECTS = 4 << 20, 10_000


def effects_of(records: Records) -> Iterator[Effect]:
    """Yield the effects that make a collection anew, in the group `main`."""
    definition, selection = records.collection.definition, select(records, {})
    yield Define(replace(definition, indexes=definition.live_indexes, spread=IN_MAIN))
    for match in selection.ordered():
        yield Put(
            definition.id, records.record(selection.key(match), selection.stored(match)), True
        )


def effects_of_all(snapshot: Snapshot, groups: list[str]) -> Iterator[Effect]:
    """Yield the effects that make a whole database anew, with the outcomes that some groups keep."""
    for collection in snapshot.catalog.live.values():
        yield from effects_of(snapshot.records(collection))
    yield from starmap(SetKey, snapshot.catalog.keys.items())
    kept = heapq.merge(*(_outcomes(snapshot, it) for it in groups), key=attrgetter("key"))
    for _, alike in groupby(kept, attrgetter("key")):
        yield max(alike, key=attrgetter("sequence"))


def _outcomes(snapshot: Snapshot, group: str) -> Iterator[Remember]:
    start = b""
    while page := snapshot.ask(group, outcomes.page, start):
        yield from page
        start = page[-1].key + b"\0"


def filled(folder: Path, map_bytes: int, effects: Iterable[Effect]) -> Store:
    """Make a data file with no history in an empty folder, and return it open."""
    Environment.create(folder, map_bytes)
    store, rest = Store(folder, map_bytes), iter(effects)
    try:
        while _commit_some(store, rest):
            pass
        store.environment.pad()
    except BaseException:
        store.close()
        raise
    return store


def _commit_some(store: Store, effects: Iterator[Effect]) -> bool:
    with WriteTransaction(store, Limits(), now_ms()) as transaction:
        for effect in effects:
            budget.check()
            transaction.apply(effect)
            if transaction.bytes > _COMMIT_BYTES or len(transaction.effects) > _COMMIT_EFFECTS:
                break
        commit_without_history(transaction)
        return bool(transaction.effects)
