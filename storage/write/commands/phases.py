"""The commands that commit one transaction in several groups, in two phases.

Every group but one is sent a `Prepare`, which checks its part and locks it. The last group, the
*decider*, is sent a `Decide`, which checks and applies its own part, and so commits the whole. `Finish`
then applies the prepared parts. If the coordinator dies, each group that is left with a lock asks the
decider to `Resolve` it. That either finds the decision, or raises the decider's fence so that it can
never be made.

If `main` takes part, it is the decider. So its changes of definitions never meet prepared documents.
"""

import msgspec
from msgspec import Struct

from schemas.placement import IN_MAIN
from storage import budget
from storage.codec.record import Record
from storage.engine.effects import Delete, Effect, Handover, Note, Put
from storage.engine.locks import (
    DECIDED,
    FENCE,
    HELD,
    IDEMPOTENCY_KEYS,
    LOCK,
    WHOLE,
    Extent,
    Footprint,
    Lock,
    cursor_of,
    hindrance,
    locks_in,
    note,
)
from storage.engine.records import END, Records
from storage.engine.store import Snapshot
from storage.write import fence
from storage.write.commands.commit import Commit, conflict
from storage.write.commands.target import BaseCommand
from storage.write.outcomes import IdempotencyKey, Outcome, Result, recall, remembering
from storage.write.transaction import UNLIMITED, WriteTransaction

_encode = msgspec.msgpack.encode
_decode_effects = msgspec.msgpack.Decoder(list[Effect]).decode


class Part(Struct, array_like=True):
    """What a transaction read and wrote in one group."""

    commit: Commit
    #: The digest of each collection that it used, and the cursor of each that it searched, by id.
    digests: dict[int, bytes]
    cursors: dict[int, bytes]
    #: These are stored in another group, and must repeat no unique value of this one.
    probes: list[Put]

    def admit(self, transaction: WriteTransaction, ticket: "Ticket") -> Footprint:
        """Raise unless the part may be checked and applied now, and return its footprint."""
        catalog = transaction.catalog
        footprint = {IDEMPOTENCY_KEYS: Extent({ticket.key.key})} if ticket.key else {}
        stored_in = {
            it.collection for it in (*self.commit.effects, *self.probes) if type(it) is Put
        }
        for dependency in self.commit.dependencies:
            if not dependency.id:
                made = catalog.live.get(dependency.name)
                if made and made.definition.spread != IN_MAIN:
                    raise conflict()
                continue
            collection = catalog.by_id.get(dependency.id)
            keys = dependency.present | dependency.absent
            if collection is None or collection.digest != self.digests[collection.id]:
                raise conflict()
            fence.require_owned(transaction, collection, keys)
            is_searched = collection.id in self.cursors
            if is_searched and self.cursors[collection.id] != cursor_of(
                transaction.txn, collection
            ):
                raise conflict()
            is_whole = is_searched or (collection.has_unique_index and collection.id in stored_in)
            footprint[collection.id] = WHOLE if is_whole else Extent(keys)
        fence.require_free(transaction, footprint, ticket.hold)
        return footprint

    def apply(self, transaction: WriteTransaction) -> None:
        self.commit.execute(transaction)
        for probe in self.probes:
            if rival_of(
                transaction.records(transaction.catalog.by_id[probe.collection]), probe.record
            ):
                raise conflict()


class Ticket(Struct, array_like=True):
    """What all the parts of one attempt at a transaction share."""

    id: bytes
    #: The id of the attempt's holds, if it has any.
    hold: bytes
    #: Each group keeps the outcome under the key, so that a retry finds it in whichever it reaches.
    key: IdempotencyKey | None
    outcome: Outcome

    def recalled(self, transaction: WriteTransaction) -> Result | None:
        """If the request has already been run, return a result whose `answer` is its encoded outcome."""
        first = self.key and recall(transaction.txn, self.key)
        return Result(answer=_encode(first)) if first else None


class Prepare(BaseCommand, tag="Prepare"):
    ticket: Ticket
    part: Part
    decider: str
    seconds: float

    def execute(self, transaction: WriteTransaction) -> Result:
        ticket, commit, transaction.byte_limit = self.ticket, self.part.commit, UNLIMITED
        if first := ticket.recalled(transaction):
            return first
        footprint = self.part.admit(transaction, ticket)
        if any(id and transaction.catalog.by_id[id].has_unique_index for id in footprint):
            mark = len(transaction.effects)  # Only applying the effects shows that they will fit.
            self.part.apply(transaction)
            transaction.rewind(mark)
        else:
            commit.check(transaction, transaction.effects)
        kept = [remembering(ticket.key, ticket.outcome, transaction.now)] if ticket.key else []
        lock(
            transaction,
            Lock(ticket.id, self.decider, self.seconds, footprint),
            [*commit.effects, *kept],
        )
        return Result()


class Decide(BaseCommand, tag="Decide"):
    """Commits a transaction. With no `others`, that has only this part, or has only read."""

    ticket: Ticket
    part: Part
    others: list[str]

    def execute(self, transaction: WriteTransaction) -> Result:
        ticket, transaction.byte_limit = self.ticket, UNLIMITED
        if first := ticket.recalled(transaction):
            return first
        self.part.admit(transaction, ticket)
        self.part.apply(transaction)
        etag = transaction.catalog.etag(transaction.state.revision)
        if self.others:
            decide(transaction, ticket.id, self.part.commit.revision, self.others)
        if ticket.key:
            transaction.apply(remembering(ticket.key, ticket.outcome, transaction.now))
        return Result(etag=etag)


class Finish(BaseCommand, tag="Finish"):
    """Ends the work of some locks. The result's `count` is how many of them were still there.

    Its `etag`, like that of `Decide`, is of the last document that was stored.
    """

    ids: list[bytes]
    commits: bool

    def execute(self, transaction: WriteTransaction) -> Result:
        result, transaction.byte_limit = Result(), UNLIMITED
        for id in self.ids:
            transaction.store.line.leave(id)
            if (held := note(transaction.txn, HELD + id)) is None:
                continue
            result.count += 1
            with budget.Budget(float("inf")):  # What has been committed must be applied.
                for effect in _placed(transaction, _decode_effects(held)) if self.commits else ():
                    revision = transaction.apply(effect)
                    if type(effect) is Put:
                        result.etag = transaction.catalog.etag(revision)
            for kind in (LOCK, HELD):
                transaction.apply(Note(kind + id, None))
        return result


class Resolve(BaseCommand, tag="Resolve"):
    """Asks a decider about some work. Unless the result is `created`, that will never be committed."""

    id: bytes

    def execute(self, transaction: WriteTransaction) -> Result:
        if note(transaction.txn, DECIDED + self.id) is not None:
            return Result(created=True)
        transaction.apply(Note(FENCE, (transaction.state.revision + 1).to_bytes(8)))
        return Result()


class Retire(BaseCommand, tag="Retire"):
    """Forgets decisions that every other group has finished."""

    ids: list[bytes]

    def execute(self, transaction: WriteTransaction) -> Result:
        for id in self.ids:
            transaction.apply(Note(DECIDED + id, None))
        return Result()


class Hold(BaseCommand, tag="Hold"):
    """Keeps new writes out of some collections. Work that is already prepared may still finish."""

    id: bytes
    collections: list[int]
    seconds: float
    #: Whether a refusal leaves it a place in the line.
    waits: bool = False

    def execute(self, transaction: WriteTransaction) -> Result:
        footprint, line = dict.fromkeys(self.collections, WHOLE), transaction.store.line
        if self.waits:
            line.join(self.id, self.collections)
        is_held = any(not it.decider and it.meets(footprint) for it in locks_in(transaction))
        if is_held or not line.is_next(self.id, self.collections):
            raise hindrance("locked")
        line.leave(self.id)
        lock(transaction, Lock(self.id, "", self.seconds, footprint), [])
        return Result()


def lock(transaction: WriteTransaction, lock: Lock, effects: list[Effect]) -> None:
    transaction.apply(Note(LOCK + lock.id, _encode(lock)))
    transaction.apply(Note(HELD + lock.id, _encode(effects), Put in map(type, effects)))


def decide(transaction: WriteTransaction, id: bytes, seen: int, others: list[str]) -> None:
    """Record a commit. `seen` is a revision that this group had before any lock of the work was taken."""
    if seen < int.from_bytes(note(transaction.txn, FENCE) or b""):
        raise conflict()
    transaction.apply(Note(DECIDED + id, _encode(others)))


def held_by(snapshot: Snapshot, lock: Lock) -> list[Effect]:
    return _decode_effects(note(snapshot.txn, HELD + lock.id) or b"\x90")


def rival_of(records: Records, record: Record) -> tuple[int, bytes] | None:
    """Return the number of a unique index that has one of a record's values, and the key that has it."""
    document = records.collection.codec.decode(record)
    for index in records.indexes():
        for value in index.codec.entries(document)[0] if index.definition.unique else ():
            for hit in index.scan(value, value + END):
                if hit.key != record.key:
                    return index.definition.number, hit.key
    return None


def _placed(snapshot: Snapshot, effects: list[Effect]) -> list[Effect]:
    """A collection may be dropped while a write to it is prepared. Nothing is then left of a move."""
    there = snapshot.catalog.kept
    kept = [it for it in effects if not isinstance(it, Put | Delete) or it.collection in there]
    return [] if len(kept) < len(effects) and Handover in map(type, kept) else kept
