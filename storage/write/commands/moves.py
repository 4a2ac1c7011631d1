"""The commands that move slots from one group to another.

A move goes through the keys in order, a range at a time, and each step is a commit in two phases.
`Depart` locks the range in the source. `Arrive` stores its documents in the destination, which decides.
`Finish` then deletes them from the source. So a document is only ever in both groups while it is locked
in one.
"""

from msgspec.structs import replace

from storage import budget
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.effects import Define, Delete, Effect, Handover, Put, Remember
from storage.engine.locks import Extent, Lock, cursor_note, cursor_of, hindrance
from storage.engine.records import Records
from storage.write import fence, outcomes
from storage.write.commands.collections import rebalance
from storage.write.commands.phases import decide, lock
from storage.write.commands.target import BaseCommand
from storage.write.outcomes import Result
from storage.write.transaction import UNLIMITED, WriteTransaction

_KEYS = 2000


class Step(BaseCommand):
    id: bytes
    collection: int
    #: The move's number.
    number: int
    low: bytes
    high: bytes
    #: The id of the mover's holds, if it has any.
    hold: bytes

    def admit(self, transaction: WriteTransaction) -> Collection:
        collection = _moving(transaction, self.collection, self.number)
        transaction.byte_limit = UNLIMITED
        if collection is None or cursor_of(transaction.txn, collection) != self.low:
            raise hindrance("stale")
        fence.require_free(
            transaction, {collection.id: Extent(set(), self.low, self.high)}, self.hold
        )
        return collection


class Depart(Step, tag="Depart"):
    """Locks a range. The result's `count` is the source's revision."""

    seconds: float

    def execute(self, transaction: WriteTransaction) -> Result:
        collection = self.admit(transaction)
        move = collection.definition.spread.move
        assert move is not None
        keys = moving_keys(transaction.records(collection), self.low, self.high)
        effects: list[Effect] = [
            cursor_note(collection, self.high),
            Handover(len(keys)),
            *(Delete(collection.id, key, b"") for key in keys),
        ]
        footprint = {collection.id: Extent(set(), self.low, self.high)}
        lock(transaction, Lock(self.id, move.to, self.seconds, footprint), effects)
        return Result(count=transaction.state.revision)


class Arrive(Step, tag="Arrive"):
    """Stores a range's documents. The result's `count` is the destination's revision."""

    records: list[Record]
    #: The source's revision when it locked the range, and one that the destination had before that.
    departed: int
    seen: int

    def execute(self, transaction: WriteTransaction) -> Result:
        collection = self.admit(transaction)
        move = collection.definition.spread.move
        assert move is not None
        decide(transaction, self.id, self.seen, [move.source])
        transaction.apply(cursor_note(collection, self.high))
        transaction.apply(Handover(len(self.records), move.source, self.departed))
        for record in budget.paced(self.records):
            transaction.apply(Put(collection.id, record, True))
        return Result(count=transaction.state.revision)


class Inherit(BaseCommand, tag="Inherit"):
    """Takes over another group's outcomes, since the retries of their requests may now come here."""

    outcomes: list[Remember]

    def execute(self, transaction: WriteTransaction) -> Result:
        transaction.byte_limit = UNLIMITED
        for effect in self.outcomes:
            own = outcomes.load(transaction.txn, effect.key)
            if own is None or own.sequence < effect.sequence:
                transaction.apply(effect)
        return Result()


class EndMove(BaseCommand, tag="EndMove"):
    """Tells `main` that a move has passed the last key."""

    collection: int
    number: int

    def execute(self, transaction: WriteTransaction) -> Result:
        if collection := _moving(transaction, self.collection, self.number):
            definition = collection.definition
            transaction.apply(Define(replace(definition, spread=definition.spread.settled())))
            rebalance(transaction, transaction.catalog.by_id[self.collection])
        return Result()


def moving_keys(records: Records, low: bytes, high: bytes) -> list[bytes]:
    spread, found = records.collection.definition.spread, list[bytes]()
    while keys := records.keys(low, high, _KEYS):
        budget.check()
        found += filter(spread.is_moving, keys)
        low = keys[-1] + b"\0"
    return found


def _moving(transaction: WriteTransaction, id: int, number: int) -> Collection | None:
    collection = transaction.catalog.by_id.get(id)
    move = (
        collection and collection.definition.state == "live" and collection.definition.spread.move
    )
    return collection if move and move.number == number else None
