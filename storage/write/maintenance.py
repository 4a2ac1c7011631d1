"""Background maintenance, which the writer runs in small steps between commands."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic

from native.kernels import Refused, is_settled
from storage.engine.environment import after, passing_damage
from storage.engine.tables import TOTALS
from storage.write import outcomes
from storage.write.commands.maintenance import Maintain, abandon
from storage.write.store import WritableStore
from storage.write.transaction import UNLIMITED, WriteTransaction

_OUTCOMES_STEP = 2000
_TREE_STEP_BYTES = 2 << 20
#: Reads are quickest in a tree of one run, but merging a small run may rewrite all of a large one.
#: So after a short pause in the writes, a run is rewritten for that reason only if it is small beside
#: what was written since the last merges. After a long pause, every tree is merged down to one run.
_SHORT_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.5, 30
_SMALL_SHARE = 4

_Job = Callable[[WriteTransaction], bool]


def step(store: WritableStore, now: int | None = None, with_effects: bool = True) -> bool:
    """Do a bounded amount of maintenance, and return whether there was any to do.

    Expiring idempotency keys, trimming the history, rebuilding and merging are local to each replica.
    The `Maintain` command has effects, so a cluster passes `with_effects=False` and sends it through
    the cluster's log.
    """

    def attempt(job: _Job, commit: Callable[[WriteTransaction], object] = store.commit) -> bool:
        """Run a job in a transaction of its own, so that damage stops no other job."""
        # A job is refused if an index that is still being built cannot hold one of its records.
        with suppress(Refused), passing_damage(), store.begin(now) as transaction:
            if worked := job(transaction):
                commit(transaction)
            return worked
        return False

    worked = attempt(_expire_outcomes) | attempt(store.trim_history)
    unsettled, pause = _unsettled(store), monotonic() - store.busy_at
    worked |= any(attempt(partial(_refill, id), store.commit_local) for id in unsettled)
    has_room = store.space.room_to_grow() >= 2 * store.space.reserve + 4 * _TREE_STEP_BYTES
    if pause >= _SHORT_PAUSE_SECONDS and has_room:
        small = max(store.unmerged_bytes // _SMALL_SHARE, _TREE_STEP_BYTES)
        small = small if pause < _LONG_PAUSE_SECONDS else UNLIMITED
        if any(attempt(partial(_merge, id, small)) for id in unsettled):
            worked = True
        else:
            store.unmerged_bytes = 0
    return worked | (with_effects and attempt(_maintain))


def _expire_outcomes(transaction: WriteTransaction) -> bool:
    return outcomes.expire(transaction.txn, transaction.state, transaction.now, _OUTCOMES_STEP) > 0


def _unsettled(store: WritableStore) -> list[int]:
    """Return the collections that have a tree to merge or to rebuild."""
    if not store.may_need_merging:
        return []
    with store.snapshot() as snapshot:
        manifests = snapshot.txn.scan(TOTALS, b"", after(b""))
        ids = {int.from_bytes(key[:4]) for key, it in manifests if not is_settled(key, bytes(it))}
        unsettled = sorted(ids & snapshot.catalog.kept.keys())
    store.may_need_merging = bool(unsettled)
    return unsettled


def _refill(id: int, transaction: WriteTransaction) -> bool:
    return transaction.records(transaction.catalog.by_id[id]).refill(_TREE_STEP_BYTES)


def _merge(id: int, small: int, transaction: WriteTransaction) -> bool:
    return transaction.records(transaction.catalog.by_id[id]).kernel.settle(small, _TREE_STEP_BYTES)


def _maintain(transaction: WriteTransaction) -> bool:
    Maintain().execute(transaction)
    return bool(transaction.effects)


def has_effects(store: WritableStore) -> bool:
    with store.begin() as transaction:
        return _maintain(transaction)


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
