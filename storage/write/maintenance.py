"""Background maintenance, which the writer runs in small steps between commands."""

from time import monotonic

from native.kernels import is_settled
from storage.engine.environment import after
from storage.engine.tables import TOTALS
from storage.write import outcomes
from storage.write.commands.maintenance import Maintain, abandon
from storage.write.store import WritableStore
from storage.write.transaction import UNLIMITED, WriteTransaction

_OUTCOMES_STEP = 2000
_MERGE_STEP_BYTES = 2 << 20
#: Reads are quickest in a tree of one run, but merging a small run may rewrite all of a large one.
#: So after a short pause in the writes, a run is rewritten for that reason only if it is small beside
#: what was written since the last merges. After a long pause, every tree is merged down to one run.
_SHORT_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.5, 30
_SMALL_SHARE = 4


def step(store: WritableStore, now: int | None = None, with_effects: bool = True) -> bool:
    """Do a bounded amount of maintenance, and return whether there was any to do.

    Expiring idempotency keys, trimming the history and merging are local to each replica. The
    `Maintain` command has effects, so a cluster passes `with_effects=False` and sends it through
    the cluster's log.
    """
    with store.begin(now) as transaction:
        worked = (
            outcomes.expire(transaction.txn, transaction.state, transaction.now, _OUTCOMES_STEP) > 0
        )
        worked |= store.trim_history(transaction)
        worked |= _merge(store, transaction)
        if with_effects:
            Maintain().execute(transaction)
        if worked := worked or bool(transaction.effects):
            store.commit(transaction)
        return worked


def _merge(store: WritableStore, transaction: WriteTransaction) -> bool:
    pause = monotonic() - store.busy_at
    if not store.may_need_merging or pause < _SHORT_PAUSE_SECONDS:
        return False
    if store.space.room_to_grow() < 2 * store.space.reserve + 4 * _MERGE_STEP_BYTES:
        return False
    manifests = transaction.txn.scan(TOTALS, b"", after(b""))
    ids = {
        int.from_bytes(key[:4]) for key, value in manifests if not is_settled(key, value.tobytes())
    }
    collections = [transaction.catalog.by_id[id] for id in ids & transaction.catalog.by_id.keys()]
    store.may_need_merging = bool(collections)
    small = max(store.unmerged_bytes // _SMALL_SHARE, _MERGE_STEP_BYTES)
    small = small if pause < _LONG_PAUSE_SECONDS else UNLIMITED
    if any(
        transaction.records(collection).kernel.settle(small, _MERGE_STEP_BYTES)
        for collection in collections
        if collection.definition.state != "dropped"
    ):
        return True
    store.unmerged_bytes = 0
    return False


def has_effects(store: WritableStore) -> bool:
    with store.begin() as transaction:
        Maintain().execute(transaction)
        return bool(transaction.effects)


def abandon_unfinished(store: WritableStore) -> None:
    """Drop every staged collection and building index.

    A single-node server calls this as it starts, when no import or index build can be running.
    """
    with store.begin() as transaction:
        while any(
            abandon(transaction, collection, -1 << 62)
            for collection in transaction.catalog.by_id.values()
        ):
            pass
        if transaction.effects:
            store.commit(transaction)
