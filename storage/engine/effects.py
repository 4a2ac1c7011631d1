"""Effects: the exact changes that a command made, with nothing left to decide on replay.

Applying the same effects in the same order gives the same data on any copy. Each effect takes the
next revision. They are stored in the journal, so their encoding is part of the data format: tags
are never reused, and fields are only added, at the end and with a default.
"""

from msgspec import Struct

from schemas.definitions import Definition
from schemas.keys import StoredKey
from schemas.placement import Atlas
from storage.codec.record import Record


class Put(Struct, array_like=True, gc=False, tag=1):
    """Inserts or replaces one record."""

    collection: int
    record: Record
    created: bool
    #: What an update changed, as top-level names or the parts of deeper paths. It is None if the record
    #: was replaced whole.
    fields: list[str | list[str]] | None = None
    #: In a collection that keeps pre-images, this is the encoded document that the effect ended.
    before: bytes = b""


class Delete(Struct, array_like=True, gc=False, tag=2):
    """Deletes one record."""

    collection: int
    key: bytes
    #: The encoded `{"_id": …}`. It is needed because `key` does not keep the `_id`'s type.
    id: bytes
    before: bytes = b""


class Define(Struct, array_like=True, gc=False, tag=3):
    """Stores a collection's definition: to create, rename or drop it, or to change its indexes."""

    definition: Definition
    #: The name under which the collection was live until now, if it was. Applying the effect sets this.
    was: str = ""
    #: Its holders until now, unless it was all in `main`. Applying the effect sets this too.
    held_by: tuple[str, ...] = ()


class Forget(Struct, array_like=True, gc=False, tag=4):
    """Removes a dropped collection from the catalog."""

    collection: int


class Remember(Struct, array_like=True, gc=False, tag=5):
    """Keeps the outcome of a request that had an idempotency key."""

    key: bytes
    fingerprint: bytes
    outcome: bytes
    sequence: int = 0
    #: Milliseconds since 1970.
    time: int = 0


class Backfill(Struct, array_like=True, gc=False, tag=6):
    """Adds records that are already stored to an index that is being built."""

    collection: int
    index: int
    keys: list[bytes]


class Reclaim(Struct, array_like=True, gc=False, tag=7):
    """Deletes up to `entries` of the table entries that a dropped collection or index has left."""

    collection: int
    index: int | None
    entries: int


class SetKey(Struct, array_like=True, gc=False, tag=8):
    """Stores an access key or, with None, revokes it."""

    name: str
    key: StoredKey | None


class SetAtlas(Struct, array_like=True, gc=False, tag=9):
    """Stores the cluster's groups. In a mirror, it comes before the other changes of each new version."""

    atlas: Atlas | None
    #: The version that the catalog had until now. Applying the effect sets this.
    was: int = 0


class Note(Struct, array_like=True, gc=False, tag=10):
    """Stores one of the notes that `locks.py` describes or, with None, deletes it."""

    key: bytes
    value: bytes | None
    #: Whether it holds documents, which must be stored later however little room is left by then.
    promises: bool = False


class Handover(Struct, array_like=True, gc=False, tag=11):
    """Tells change feeds that the next effects only move documents from one group to another."""

    count: int
    #: Where the documents arrive, these name the group that had them, and its last revision that did.
    source: str = ""
    revision: int = 0


Effect = (
    Reclaim
    | Backfill
    | Put
    | Delete
    | Define
    | Forget
    | Remember
    | SetKey
    | SetAtlas
    | Note
    | Handover
)


def adds_data(effects: list[Effect]) -> bool:
    """Whether effects only take up room. The outcome of a delete or a drop is part of freeing it."""
    kinds = set(map(type, effects))
    if Note in kinds and any(type(it) is Note and it.promises for it in effects):
        return True
    return Put in kinds or Backfill in kinds or kinds == {Remember}


def size_of(effect: Effect) -> int:
    """Return roughly how many bytes an effect writes."""
    if type(effect) is Put:
        return len(effect.record.key) + len(effect.record.body) + len(effect.before)
    if isinstance(effect, Delete):
        return len(effect.key) + len(effect.id) + len(effect.before) + 16
    if isinstance(effect, Backfill):
        return sum(map(len, effect.keys))
    if isinstance(effect, Note):
        return len(effect.key) + len(effect.value or b"")
    return len(effect.outcome) if isinstance(effect, Remember) else 64
