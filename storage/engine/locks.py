"""What a group keeps about the work that it shares with other groups. Each entry is a *note*.

| Key | Value |
|---|---|
| `lock`, an id | A `Lock` |
| `held`, an id | The effects that are applied if that lock's work is committed |
| `decided`, an id | The groups that may still have a lock for work which this one committed |
| `fence` | The revision at which this group last said that some work would not be committed |
| `cursor`, a collection's id | A move's number in 8 bytes, and the key below which it is done |
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from native.kernels import seal
from schemas.errors import Code, Problem
from storage.engine.catalog import Collection
from storage.engine.effects import Note
from storage.engine.environment import LmdbTransaction, after, unseal
from storage.engine.records import END
from storage.engine.store import Snapshot
from storage.engine.tables import META

LOCK, HELD, DECIDED, FENCE, CURSOR = b"lock", b"held", b"decided", b"fence", b"cursor"
#: In a footprint, idempotency keys count as the keys of a collection with this id.
IDEMPOTENCY_KEYS = 0

_NOTE = b"note/"


class Extent(Struct, array_like=True):
    """Some keys of a collection, and all those with `low <= key < high`."""

    keys: set[bytes] = set()
    low: bytes = b""
    high: bytes = b""

    def meets(self, other: "Extent") -> bool:
        return (
            max(self.low, other.low) < min(self.high, other.high)
            or not self.keys.isdisjoint(other.keys)
            or self._spans(other.keys)
            or other._spans(self.keys)
        )

    def _spans(self, keys: set[bytes]) -> bool:
        return bool(self.high) and any(self.low <= key < self.high for key in keys)


WHOLE = Extent(high=END)

#: What some work reads or writes in each collection, by the collection's id.
Footprint: TypeAlias = dict[int, Extent]


class Lock(Struct, array_like=True):
    """Keeps every other write out of a footprint, until the work that it is for has ended."""

    id: bytes
    #: The group that decides whether the work is committed. A *hold* has none, and no effects either.
    decider: str
    #: After so long, the lock's own group takes the work's coordinator for dead, and ends the work.
    seconds: float
    footprint: Footprint

    def meets(self, footprint: Footprint) -> bool:
        return any(id in footprint and it.meets(footprint[id]) for id, it in self.footprint.items())


_decode_lock = msgspec.msgpack.Decoder(Lock).decode


def hindrance(reason: Literal["locked", "stale"], **facts: object) -> Problem:
    """Return the error for work that must be tried again: as it is, or on a later catalog.

    A client sees it only if that goes on for too long.
    """
    doing = "locked by a write across groups" if reason == "locked" else "being moved or redefined"
    return Problem(Code.OVERLOADED, f"The data is {doing}; try again.").because(
        hindrance=reason, **facts
    )


def note(txn: LmdbTransaction, key: bytes) -> bytes | None:
    return txn.get(META, _NOTE + key)


def notes(txn: LmdbTransaction, kind: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """Yield the notes whose keys start with `kind`, each with the rest of its key."""
    prefix = _NOTE + kind
    for key, value in txn.scan(META, prefix, after(prefix)):
        yield key[len(prefix) :], unseal(value, META, key)


def save(snapshot: Snapshot, effect: Note) -> None:
    if effect.value is None:
        snapshot.txn.delete(META, _NOTE + effect.key)
    else:
        snapshot.txn.put(META, _NOTE + effect.key, seal(effect.value))
    snapshot.prepared.pop(LOCK, None)


def locks_in(snapshot: Snapshot) -> list[Lock]:
    if LOCK not in snapshot.prepared:
        snapshot.prepared[LOCK] = [_decode_lock(value) for _, value in notes(snapshot.txn, LOCK)]
    locks: list[Lock] = snapshot.prepared[LOCK]
    return locks


def cursor_of(txn: LmdbTransaction, collection: Collection) -> bytes:
    """Return the key below which this group has given or taken the documents of a collection's move."""
    move = collection.definition.spread.move
    stored = move and note(txn, CURSOR + collection.prefix)
    return stored[8:] if move and stored and int.from_bytes(stored[:8]) == move.number else b""


def cursor_note(collection: Collection, cursor: bytes) -> Note:
    move = collection.definition.spread.move
    assert move is not None
    return Note(CURSOR + collection.prefix, move.number.to_bytes(8) + cursor)
