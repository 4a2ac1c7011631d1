"""What the writer does by itself, in small steps between commands."""

from storage.engine import log
from storage.engine.store import Store
from storage.write import outcomes
from storage.write.commands.maintenance import Chores, abandon
from storage.write.limits import Limits
from storage.write.transaction import Edit

_OUTCOMES_STEP = 2000
_LOG_STEP = 100


def step(store: Store, limits: Limits, now: int | None = None, chores: bool = True) -> bool:
    """Do a bounded amount of upkeep, and return whether there was any to do.

    Chores have effects, so in a cluster they go through its log instead. The rest is each copy's own.
    """
    with Edit(store, limits, now) as edit:
        worked = outcomes.expire(edit.txn, edit.now, _OUTCOMES_STEP) > 0
        worked |= _trim_log(edit)
        if chores:
            Chores().execute(edit)
        if worked := worked or bool(edit.effects):
            edit.commit()
        return worked


def has_chores(store: Store, limits: Limits) -> bool:
    with Edit(store, limits) as edit:
        Chores().execute(edit)
        return bool(edit.effects)


def abandon_unfinished(store: Store, limits: Limits) -> None:
    """When a lone server starts, no import or index build can still be running."""
    with Edit(store, limits) as edit:
        while any(
            abandon(edit, collection, -1 << 62) for collection in edit.catalog.by_id.values()
        ):
            pass
        if edit.effects:
            edit.commit()


def _trim_log(edit: Edit) -> bool:
    before = edit.state.trimmed
    for _ in range(_LOG_STEP):
        oldest = next(log.entries(edit.txn, edit.state.trimmed), None)
        if oldest is None or oldest.time > edit.now - edit.limits.log_seconds * 1000:
            break
        edit.trim_log()
    return edit.state.trimmed != before
