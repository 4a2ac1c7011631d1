"""This module implements MongoDB's sessions, which provide retryable writes and transactions.

A driver may send each statement of a transaction on any of its connections, and so to any worker. So a
hash of the session picks a *slot*, and each slot belongs to one worker, which runs all the transactions
of its sessions. The other workers forward the statements to it.

A session's reads at the read concern `snapshot` are run as a transaction too, which never writes.
"""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from mmap import mmap
from time import monotonic
from typing import NamedTuple, TypeVar
from zlib import crc32

from app.access import Grant
from app.mongo.claims import Claims
from app.mongo.errors import Refused
from app.mongo.leases import Leases
from app.service.core import Service
from app.service.scheduler import Caller
from app.service.scoped import service_for
from app.service.siblings import Siblings
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from storage.shards.wide import Wide
from storage.write.commands.bulk import Refuse
from storage.write.commands.commit import Commit
from storage.write.commands.phases import Part
from storage.write.interactive import InteractiveTransaction
from storage.write.outcomes import IdempotencyKey, Refusal, is_transient, result_of

T = TypeVar("T")
Work = InteractiveTransaction | Wide

SESSION_SLOTS = 1 << 16
_SESSION_BYTES = 17
#: Each open transaction takes one of LMDB's slots for readers, which all processes share.
_MAX_SNAPSHOTS = 2000
#: This prefix keeps a session's idempotency keys apart from HTTP's, which start with a role.
_KEY_MARK = b"\x80"
#: This follows a session's key to name its snapshot reads, which count apart from its transactions.
SNAPSHOT_MARK = b"@"
_GONE = Refusal(Code.TOKEN_EXPIRED, "The transaction was aborted, has expired, or never began.", {})


class TxnId(NamedTuple):
    """A transaction id, which identifies one retryable write or one transaction of a session."""

    #: The session is the client's role and the session's UUID, or a hash of that and a stored key.
    session: bytes
    number: int

    @property
    def is_snapshot(self) -> bool:
        return self.session[_SESSION_BYTES:] == SNAPSHOT_MARK

    def idempotency_key(self, command: str, part: int = 0) -> IdempotencyKey:
        return IdempotencyKey(
            _KEY_MARK + self.session + part.to_bytes(4), command.encode(), self.number
        )


class SessionTransaction:
    """One transaction of a session. It holds a snapshot until its commit begins, or it is aborted."""

    def __init__(
        self, txn_id: TxnId, grant: Grant, service: Service, claims: mmap, frozen: Wide | None
    ) -> None:
        settings, store = service.settings, service_for(service, grant).store
        self.txn_id, self.owner = txn_id, grant.identity
        self.deadline = monotonic() + settings.transaction_seconds
        is_serializable = settings.isolation == "serializable" and not txn_id.is_snapshot
        self.work: Work | None
        self.claims = None
        if groups := service.several_groups:  # Across groups, every transaction is serializable.
            self.work = frozen or groups.coordinator.begin(store, writes=True)
        else:
            self.work = InteractiveTransaction(store, settings.limits, is_serializable)
            self.claims = None if is_serializable else Claims(claims, self.deadline)
        #: The command that commits it. It is kept until it is answered, so that it can be retried.
        self.command: Refuse | Commit | dict[str, Part] | None = None
        self.committed = False
        self.is_busy = False

    def release(self) -> None:
        """Close the snapshot. If a statement is running, it is closed when that ends."""
        if self.work and not self.is_busy:
            self.close(self.work)
        self.work = None

    def close(self, work: Work) -> None:
        work.close()
        if self.claims:
            self.claims.release()

    def step(self, statement: Callable[[Work], T], work: Work) -> T:
        result = statement(work)
        if self.claims and isinstance(work, InteractiveTransaction):
            work.claim_writes(self.claims.take)
        return result


class SessionTransactions:
    """Keeps the latest transaction of each session. An aborted transaction is simply forgotten."""

    def __init__(self, service: Service, slots: mmap, claims: mmap, siblings: Siblings) -> None:
        self._service = service
        #: In this shared memory, a slot's byte is 1 while its worker may know of a transaction in it.
        self._slots = slots
        self._claims = claims
        self._marked: set[int] = set()
        self._siblings = siblings
        self.open: Leases[bytes, SessionTransaction] = Leases("transactions", self._release)
        self._holding: set[SessionTransaction] = set()

    def worker_for(self, session: bytes, in_transaction: bool) -> int:
        """Return the worker that must run a statement that has a `txnNumber`.

        Any worker can run a retryable write, unless it ends an earlier transaction of its session.
        """
        slot, siblings = _slot(session), self._siblings
        return slot % siblings.count if in_transaction or self._slots[slot] else siblings.own

    def start(self, txn_id: TxnId, grant: Grant, frozen: Wide | None = None) -> SessionTransaction:
        """Begin a transaction. With several groups, snapshot reads bring their `frozen` snapshot."""
        self.supersede(txn_id)
        if len(self._holding) >= _MAX_SNAPSHOTS // self._siblings.count:
            if frozen:
                frozen.close()
            raise Problem(Code.OVERLOADED, "Too many transactions are open; try again.")
        transaction = SessionTransaction(txn_id, grant, self._service, self._claims, frozen)
        self._holding.add(transaction)
        self._service.pins.hold(transaction, lambda _: self.abort(transaction))
        self._marked.add(slot := _slot(txn_id.session))
        self._slots[slot] = 1
        self._keep(transaction, 0)
        return transaction

    def sweep(self) -> None:
        """Abort the transactions that have expired."""
        self.open.sweep()
        needed = {_slot(session) for session, _ in self.open.items()}
        for slot in self._marked - needed:
            self._slots[slot] = 0
        self._marked = needed

    def supersede(self, txn_id: TxnId) -> None:
        """End the session's previous transaction, or refuse `txn_id` if it is not newer."""
        if last := self.open.get(txn_id.session):
            if last.txn_id.number >= txn_id.number:
                raise _too_old(txn_id, last)
            self.open.drop(txn_id.session)

    def resume(self, txn_id: TxnId) -> SessionTransaction:
        transaction = self._find(txn_id)
        if transaction is None:
            raise _gone(txn_id)
        if transaction.committed:
            raise Refused(Mongo.TransactionCommitted, "The transaction has been committed.")
        return transaction

    async def run(
        self,
        transaction: SessionTransaction,
        statement: Callable[[Work], T],
        ms: float,
        caller: Caller | None = None,
    ) -> T:
        """Run a statement, or a part of one. If it raises, the caller must abort the transaction."""
        if (work := transaction.work) is None:
            raise _gone(transaction.txn_id)
        if transaction.is_busy:
            raise Refused(
                Mongo.IllegalOperation, "A transaction runs one statement at a time.", 409
            )
        transaction.is_busy = True
        try:
            left_ms = 1000 * (transaction.deadline - monotonic())
            result = await self._service.compute(
                partial(transaction.step, statement, work), min(ms, left_ms), caller
            )
        except Problem as problem:
            if groups := self._service.groups:  # The driver's next attempt needs a later catalog.
                await groups.coordinator.recover(problem)
            raise
        finally:
            transaction.is_busy = False
            if transaction.work is None:
                transaction.close(work)
        if transaction.work is None:
            raise _gone(transaction.txn_id)
        self._keep(transaction, work.held_bytes)
        return result

    async def commit(self, txn_id: TxnId) -> None:
        # A driver that tires of waiting sends the commit again, while the first is being checked.
        while (transaction := self._find(txn_id)) and transaction.is_busy:
            await asyncio.sleep(0.01)
        # If the transaction is unknown here, another process may already have begun to commit it.
        # So a refusal is submitted under the commit's idempotency key. Either the earlier commit's
        # result comes back, or the refusal is stored under the key and that commit can never
        # happen.
        command: Refuse | Commit | dict[str, Part] | None = Refuse(_GONE)
        try:
            if transaction:
                if transaction.work and transaction.work.needs_commit:
                    transaction.command = await self.run(
                        transaction, lambda it: it.commit_command(), math.inf
                    )
                self._release(transaction)
                command = transaction.command
            key, groups = txn_id.idempotency_key("commitTransaction"), self._service.groups
            if isinstance(command, dict):
                assert groups is not None and transaction is not None
                # A retry must find out how this attempt ended. Its own locks would seem a conflict.
                transaction.command = Refuse(_GONE)
                result_of(await groups.coordinator.commit(command, key))
            elif command:
                await self._service.submit(command, key)
        except Problem as problem:
            if transaction and not (transaction.command and is_transient(problem.code)):
                self.abort(transaction)
            raise (_gone(txn_id) if problem.code is _GONE.code else problem) from None
        if transaction:
            transaction.command, transaction.committed = None, True
            if self.open.get(txn_id.session) is transaction:
                self._keep(transaction, 0)

    def abort(self, transaction: SessionTransaction) -> None:
        if self.open.get(transaction.txn_id.session) is transaction:
            self.open.drop(transaction.txn_id.session)

    def _find(self, txn_id: TxnId) -> SessionTransaction | None:
        last = self.open.get(txn_id.session)
        if last and last.txn_id.number > txn_id.number:
            raise _gone(txn_id) if txn_id.is_snapshot else _too_old(txn_id, last)
        return last if last and last.txn_id == txn_id else None

    def _keep(self, transaction: SessionTransaction, size: int) -> None:
        self.open.put(transaction.txn_id.session, transaction, transaction.deadline, size)

    def _release(self, transaction: SessionTransaction) -> None:
        transaction.release()
        self._holding.discard(transaction)
        self._service.pins.release(transaction)


def _slot(session: bytes) -> int:
    return crc32(session) % SESSION_SLOTS


def _gone(txn_id: TxnId) -> Refused:
    if txn_id.is_snapshot:
        return Refused(
            Mongo.SnapshotTooOld, "The snapshot has expired, or is not this session's.", 409
        )
    return Refused(Mongo.NoSuchTransaction, _GONE.detail, 409)


def _too_old(txn_id: TxnId, last: SessionTransaction) -> Refused:
    message = f"The txnNumber is {txn_id.number}, and the session has reached {last.txn_id.number}."
    return Refused(Mongo.TransactionTooOld, message, 409)
