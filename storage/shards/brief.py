"""Work that reads only a document or two by their keys needs no branch.

It is run once to find out which keys it wants, and again when their group has sent them. A
collection that is whole in this group is only confirmed, and then read in place.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, TypeAlias, cast

from native.kernels import etag, revision_of
from schemas.errors import Problem
from storage.engine.catalog import Collection
from storage.engine.environment import LmdbTransaction
from storage.engine.locks import WHOLE, Extent, locks_in
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.shards.errands import portable
from storage.shards.scattered import NO_COLLECTION

#: The id and the digest of a collection, and some keys. No keys stand for all, which are not sent.
Want: TypeAlias = tuple[int, bytes, list[bytes]]
#: The record of each of a want's keys, or None if the want needs a branch.
Answer: TypeAlias = list[bytes | None] | None

#: Once an answer is so large, the rest of its wants are left to branches.
_ANSWER_BYTES = 4 << 20


class NeedsBranches(Exception):
    """The work does more than read by key, or its keys are not safely in one group."""


class Unfetched(Exception):
    def __init__(self, group: str, want: Want) -> None:
        self.group, self.want = group, want


class Fetched(NamedTuple):
    group: str
    digest: bytes
    records: dict[bytes, bytes | None]


def fetch(snapshot: Snapshot, wants: list[Want]) -> list[Answer]:
    """Answer each want, unless its definition is not this group's, or its documents are locked."""
    answers, size = list[Answer](), 0
    locks = [it for it in locks_in(snapshot) if it.decider]
    for id, digest, keys in wants:
        collection, found = snapshot.catalog.by_id.get(id), None
        is_locked = any(lock.meets({id: Extent(set(keys)) if keys else WHOLE}) for lock in locks)
        if collection and collection.digest == digest and not is_locked and size < _ANSWER_BYTES:
            with suppress(Problem):  # Damage is met again by a branch, for this want alone.
                records = snapshot.records(collection)
                found = [it and portable(records, it) for it in map(records.get, keys)]
                size += sum(len(it) for it in found if it)
        answers.append(found)
    return answers


class Brief(Snapshot):
    """A catalog, and the documents that have been `fetched`. Reading any other raises `Unfetched`."""

    fetched: Fetched | None = None

    def etag(self, stored: bytes) -> str:
        assert self.fetched and self.catalog.atlas
        return etag(self.catalog.atlas.groups[self.fetched.group].epoch, revision_of(stored))

    def ask(self, *_: Any) -> NoReturn:
        raise NeedsBranches

    def confirm_catalog(self) -> NoReturn:
        raise NeedsBranches

    def named_or_empty(self, name: str) -> Records:
        return self.named(name)

    def _open(self, collection: Collection) -> Records:
        fetched, own = self.fetched, self.catalog.group
        known = fetched.records if fetched and fetched.digest == collection.digest else None
        if collection.definition.spread.holders != [own]:
            return cast(Records, _ByKey(self.txn, collection, known or {}))
        if known is None:
            raise Unfetched(own, (collection.id, collection.digest, []))
        return super()._open(collection)


class _ByKey:
    """Has those members of `Records` that read by key."""

    read_set = None

    def __init__(
        self, txn: LmdbTransaction, collection: Collection, known: dict[bytes, bytes | None]
    ) -> None:
        self._txn, self.collection, self._known = txn, collection, known

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsBranches

    def expect(self, keys: Iterable[bytes]) -> None:
        if wanted := [key for key in keys if key not in self._known]:
            collection, spread = self.collection, self.collection.definition.spread
            group, *others = set(map(spread.owner, wanted))
            if others or any(map(spread.is_moving, wanted)):
                raise NeedsBranches
            raise Unfetched(group, (collection.id, collection.digest, wanted))

    def get(self, key: bytes) -> bytes | None:
        self.expect([key])
        return self._known[key]

    def has(self, key: bytes) -> bool:
        return self.get(key) is not None

    def json(self, stored: bytes) -> bytes:
        return Records(self._txn, NO_COLLECTION).json(stored)

    def bson(self, stored: bytes) -> bytes:
        return Records(self._txn, NO_COLLECTION).bson(stored)
