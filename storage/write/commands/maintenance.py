"""The maintenance command: expiring documents, abandoning stalled work, and reclaiming space."""

from collections.abc import Callable
from itertools import islice

from bson.datetime_ms import DatetimeMS
from msgspec.structs import replace

from schemas.ordering import DATE, order_key
from schemas.placement import MAIN
from storage.engine.catalog import Collection
from storage.engine.effects import Define, Forget, Reclaim
from storage.engine.environment import passing_damage
from storage.engine.locks import Extent
from storage.engine.records import END
from storage.read.planning.narrowing import reversed_ranges
from storage.write import fence
from storage.write.commands.collections import drop, rebalance
from storage.write.commands.documents import remove
from storage.write.commands.indexes import change_index
from storage.write.commands.target import BaseCommand
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction

_RECLAIM_STEP = 2000
_EXPIRY_STEP = 500
#: A staged collection or a building index is abandoned after this long without progress, on the
#: assumption that its worker has died.
_LEASE_MS = 120_000
#: A copy that stops the writes to its original is abandoned sooner.
_SEALED_LEASE_MS = 15_000


class Maintain(BaseCommand, tag="Chores"):
    """Does a bounded amount of abandoning, rebalancing, reclaiming and expiring."""

    def execute(self, transaction: WriteTransaction) -> Result:
        # A mirror's definitions follow those of `main`.
        is_main = transaction.catalog.group == MAIN
        for job in (abandon, rebalance, _reclaim, _expire) if is_main else (_reclaim, _expire):
            any(_attempt(job, transaction, each) for each in transaction.catalog.by_id.values())
        return Result()


def _attempt(
    job: Callable[[WriteTransaction, Collection], bool],
    transaction: WriteTransaction,
    collection: Collection,
) -> bool:
    """Run a job on one collection. Damage undoes it, and leaves the other collections their turn."""
    mark = len(transaction.effects)
    with passing_damage() as damage:
        worked = job(transaction, collection)
        transaction.flush()
    if damage:
        transaction.rewind(mark)
        return False
    return worked


def abandon(
    transaction: WriteTransaction, collection: Collection, lease_ms: int = _LEASE_MS
) -> bool:
    definition = collection.definition
    overdue = transaction.now - (min(lease_ms, _SEALED_LEASE_MS) if definition.seals else lease_ms)
    if definition.state == "staged" and transaction.records(collection).totals.changed < overdue:
        drop(transaction, definition)
        return True
    for index in definition.indexes:
        if index.state == "building" and transaction.records(collection).totals.built < overdue:
            change_index(transaction, definition, replace(index, state="dropped"))
            return True
    return False


def _reclaim(transaction: WriteTransaction, collection: Collection) -> bool:
    definition = collection.definition
    if definition.state == "dropped":
        step = Reclaim(collection.id, None, _RECLAIM_STEP)
        transaction.apply(step if transaction.next_to_reclaim(step) else Forget(collection.id))
        return True
    for index in definition.indexes:
        if index.state == "dropped":
            step = Reclaim(collection.id, index.number, _RECLAIM_STEP)
            others = tuple(other for other in definition.indexes if other is not index)
            without = Define(replace(definition, indexes=others))
            transaction.apply(step if transaction.next_to_reclaim(step) else without)
            return True
    return False


def _expire(transaction: WriteTransaction, collection: Collection) -> bool:
    definition = collection.definition
    if definition.state != "live" or all(
        i.expire_after_seconds is None for i in definition.indexes
    ):
        return False
    records, keys = transaction.records(collection), set[bytes]()
    for index in records.indexes():
        seconds = index.definition.expire_after_seconds
        if seconds is not None and index.definition.state == "live":
            due = [(DATE, order_key(DatetimeMS(transaction.now - seconds * 1000)) + END)]
            [(low, high)] = reversed_ranges(due) if index.codec.descending[0] else due
            keys.update(hit.key for hit in islice(index.scan(low, high), _EXPIRY_STEP))
    if transaction.catalog.atlas:
        keys = {key for key in keys if fence.is_free(transaction, {collection.id: Extent({key})})}
    for key in sorted(keys):
        remove(transaction, records, key)
    return bool(keys)
