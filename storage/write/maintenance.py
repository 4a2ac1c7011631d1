"""Background maintenance, which the writer runs in small steps between commands."""

from storage.engine import log
from storage.engine.store import Store
from storage.write import outcomes
from storage.write.commands.maintenance import Maintain, abandon
from storage.write.limits import Limits
from storage.write.transaction import WriteTransaction

_OUTCOMES_STEP = 2000
_LOG_STEP = 100


def step(store: Store, limits: Limits, now: int | None = None, with_effects: bool = True) -> bool:
    """Do a bounded amount of maintenance, and return whether there was any to do.

    Expiring idempotency keys and trimming the log are local to each replica. The `Maintain` command
    has effects, so a cluster passes `with_effects=False` and sends it through the cluster's log.
    """
    with WriteTransaction(store, limits, now) as transaction:
        worked = outcomes.expire(transaction.txn, transaction.now, _OUTCOMES_STEP) > 0
        worked |= _trim_log(transaction)
        if with_effects:
            Maintain().execute(transaction)
        if worked := worked or bool(transaction.effects):
            transaction.commit()
        return worked


def has_effects(store: Store, limits: Limits) -> bool:
    with WriteTransaction(store, limits) as transaction:
        Maintain().execute(transaction)
        return bool(transaction.effects)


def abandon_unfinished(store: Store, limits: Limits) -> None:
    """Drop every staged collection and building index.

    A single-node server calls this as it starts, when no import or index build can be running.
    """
    with WriteTransaction(store, limits) as transaction:
        while any(
            abandon(transaction, collection, -1 << 62)
            for collection in transaction.catalog.by_id.values()
        ):
            pass
        if transaction.effects:
            transaction.commit()


def _trim_log(transaction: WriteTransaction) -> bool:
    before = transaction.state.trimmed
    for _ in range(_LOG_STEP):
        oldest = next(log.entries(transaction.txn, transaction.state.trimmed), None)
        if oldest is None or oldest.time > transaction.now - transaction.limits.log_seconds * 1000:
            break
        transaction.trim_log()
    return transaction.state.trimmed != before
