"""The *fence* keeps a group's writer from documents that the group does not have, or that are locked.

It judges by the group's own log alone. So a request that was routed by an old catalog is refused, and
is never answered wrongly.
"""

from collections.abc import Iterable

from schemas.placement import MAIN
from storage.engine.catalog import Collection
from storage.engine.locks import Footprint, cursor_of, hindrance, locks_in
from storage.engine.store import Snapshot


def require_owned(
    snapshot: Snapshot, collection: Collection | None, keys: Iterable[bytes] | None
) -> None:
    """Refuse unless this group has the documents of some keys or, with None, all of a collection."""
    own = snapshot.catalog.group
    if collection is None:
        if own != MAIN:
            raise hindrance("stale")
    elif (spread := collection.definition.spread).holders != [own]:
        cursor = cursor_of(snapshot.txn, collection)
        if keys is None or any(spread.owner(key, cursor) != own for key in keys):
            move = spread.move and spread.move.number
            raise hindrance("stale", collection=collection.id, move=move, cursor=cursor)


def is_free(snapshot: Snapshot, footprint: Footprint, hold: bytes = b"") -> bool:
    """Whether no seal and no lock is in the way of a write. `hold` is the id of the write's own hold."""
    return snapshot.catalog.sealed.intersection(footprint) <= {0} and not any(
        lock.id != hold and lock.meets(footprint) for lock in locks_in(snapshot)
    )


def require_free(snapshot: Snapshot, footprint: Footprint, hold: bytes = b"") -> None:
    if not is_free(snapshot, footprint, hold):
        raise hindrance("locked")


def require_unprepared(snapshot: Snapshot, collection: int) -> None:
    """Refuse while a collection has a write that is prepared, and may yet have to be applied."""
    if any(lock.decider and collection in lock.footprint for lock in locks_in(snapshot)):
        raise hindrance("locked")


def needs_probes(collection: Collection) -> bool:
    """Whether a unique value that is written in one group must be looked for in another."""
    return collection.has_unique_index and collection.definition.spread.move is not None
