"""What the writer does by itself, in small steps between commands."""

from itertools import islice

from bson.datetime_ms import DatetimeMS
from msgspec.structs import replace

from schemas.ordering import DATE, order_key
from storage import log, outcomes, tables
from storage.catalog import Collection
from storage.commands.collections import drop
from storage.commands.documents import remove
from storage.commands.indexes import change_index
from storage.edit import Edit, Limits
from storage.effects import Define, Forget
from storage.index import indexes_of
from storage.planning.narrowing import reversed_ranges
from storage.records import END
from storage.store import Store

_STEP = 2000
_EXPIRY_STEP = 500
#: A staged collection or a building index that has made no progress for this long has lost its worker.
_LEASE_MS = 120_000


def step(store: Store, limits: Limits, now: int | None = None) -> bool:
    """Do a bounded amount of upkeep, and return whether there was any to do."""
    with Edit(store, limits, now) as edit:
        worked = outcomes.expire(edit.txn, edit.now, _STEP) > 0
        worked |= _trim_log(edit)
        for chore in (_abandon, _reclaim, _expire):
            worked |= any(chore(edit, collection) for collection in edit.catalog.by_id.values())
        if worked:
            edit.commit()
        return worked


def abandon_unfinished(store: Store, limits: Limits) -> None:
    """When a server starts, no import or index build can still be running."""
    with Edit(store, limits) as edit:
        while any(
            _abandon(edit, collection, -1 << 62) for collection in edit.catalog.by_id.values()
        ):
            pass
        if edit.effects:
            edit.commit()


def _trim_log(edit: Edit) -> bool:
    before = edit.state.trimmed
    for _ in range(100):
        oldest = next(log.entries(edit.txn, edit.state.trimmed), None)
        if oldest is None or oldest.time > edit.now - edit.limits.log_seconds * 1000:
            break
        edit.trim_log()
    return edit.state.trimmed != before


def _abandon(edit: Edit, collection: Collection, lease_ms: int = _LEASE_MS) -> bool:
    definition, overdue = collection.definition, edit.now - lease_ms
    if definition.state == "staged" and edit.records(collection).totals.changed < overdue:
        drop(edit, definition)
        return True
    for index in definition.indexes:
        if index.state == "building" and edit.records(collection).totals.built < overdue:
            change_index(edit, definition, replace(index, state="dropped"))
            return True
    return False


def _reclaim(edit: Edit, collection: Collection) -> bool:
    definition = collection.definition
    if definition.state == "dropped":
        if not any(edit.txn.clear(table, collection.prefix, _STEP) for table in tables.OWNED):
            edit.apply(Forget(collection.id))
        return True
    for index in definition.indexes:
        if index.state == "dropped":
            if not edit.txn.clear(
                tables.INDEXES, collection.prefix + index.number.to_bytes(1), _STEP
            ):
                others = tuple(other for other in definition.indexes if other is not index)
                edit.apply(Define(replace(definition, indexes=others)))
            return True
    return False


def _expire(edit: Edit, collection: Collection) -> bool:
    if collection.definition.state != "live":
        return False
    records, keys = edit.records(collection), set[bytes]()
    for index in indexes_of(records):
        seconds = index.definition.expire_after_seconds
        if seconds is not None and index.definition.state == "live":
            due = [(DATE, order_key(DatetimeMS(edit.now - seconds * 1000)) + END)]
            [(low, high)] = reversed_ranges(due) if index.codec.descending[0] else due
            keys.update(key for _, key, _, _ in islice(index.scan(low, high), _EXPIRY_STEP))
    for key in sorted(keys):
        remove(edit, records, key, records.require(key))
    return bool(keys)
