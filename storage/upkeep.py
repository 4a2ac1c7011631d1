"""What the writer does by itself, in small steps between commands."""

from storage import log, outcomes, tables
from storage.catalog import Collection
from storage.commands.collections import drop
from storage.edit import Edit, Limits
from storage.effects import Forget
from storage.store import Store

_STEP = 2000
#: A staged collection that nothing has written to for this long belongs to an import that died.
_STAGED_LEASE_MS = 600_000


def step(store: Store, limits: Limits, now: int | None = None) -> bool:
    """Do a bounded amount of upkeep, and return whether there was any to do."""
    with Edit(store, limits, now) as edit:
        worked = outcomes.expire(edit.txn, edit.now, _STEP) > 0
        worked |= _trim_log(edit)
        worked |= any(_reclaim(edit, collection) for collection in edit.catalog.by_id.values())
        if worked:
            edit.commit()
        return worked


def _trim_log(edit: Edit) -> bool:
    before = edit.state.trimmed
    for _ in range(100):
        oldest = next(log.entries(edit.txn, edit.state.trimmed), None)
        if oldest is None or oldest.time > edit.now - edit.limits.log_seconds * 1000:
            break
        edit.trim_log()
    return edit.state.trimmed != before


def _reclaim(edit: Edit, collection: Collection) -> bool:
    match collection.definition.state:
        case "dropped":
            if not any(edit.txn.clear(table, collection.prefix, _STEP) for table in tables.OWNED):
                edit.apply(Forget(collection.id))
        case "staged" if edit.records(collection).totals.changed < edit.now - _STAGED_LEASE_MS:
            drop(edit, collection.definition)
        case _:
            return False
    return True
