"""Background maintenance, which the writer runs in small steps between commands."""

from storage.write import outcomes
from storage.write.commands.maintenance import Maintain, abandon
from storage.write.store import WritableStore

_OUTCOMES_STEP = 2000


def step(store: WritableStore, now: int | None = None, with_effects: bool = True) -> bool:
    """Do a bounded amount of maintenance, and return whether there was any to do.

    Expiring idempotency keys and trimming the history are local to each replica. The `Maintain` command
    has effects, so a cluster passes `with_effects=False` and sends it through the cluster's log.
    """
    with store.begin(now) as transaction:
        worked = outcomes.expire(transaction.txn, transaction.now, _OUTCOMES_STEP) > 0
        worked |= store.trim_history(transaction)
        if with_effects:
            Maintain().execute(transaction)
        if worked := worked or bool(transaction.effects):
            store.commit(transaction)
        return worked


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
