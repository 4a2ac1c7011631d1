"""This module implements MongoDB's sessions, which provide retryable writes and transactions."""

from time import monotonic
from typing import NamedTuple

import msgspec

from app.mongo.errors import Mongo, Refused
from app.mongo.leases import Leases
from app.service.core import Service
from schemas.errors import Code, Problem
from storage.query import clock
from storage.write.commands.bulk import Refuse
from storage.write.commands.replay import Replay, Step
from storage.write.outcomes import IdempotencyKey, Refusal, Result, is_transient

_MAX_STATEMENTS = 1000
#: This prefix keeps a session's idempotency keys apart from HTTP's, which start with a role.
_KEY_MARK = b"\x80"
_GONE = Refusal(Code.TOKEN_EXPIRED, "The transaction was aborted, has expired, or never began.", {})


class TxnId(NamedTuple):
    """A transaction id, which identifies one retryable write or one transaction of a session."""

    #: The session is the client's role followed by the session's UUID.
    session: bytes
    number: int

    def idempotency_key(self, command: str, part: int = 0) -> IdempotencyKey:
        return IdempotencyKey(
            _KEY_MARK + self.session + part.to_bytes(4), command.encode(), self.number
        )


class SessionTransaction:
    """Holds a transaction's steps, which are replayed for each new statement and for the commit."""

    def __init__(self, txn_id: TxnId, seconds: float) -> None:
        self.txn_id = txn_id
        self.deadline = monotonic() + seconds
        self.now = clock.now()
        self.steps: list[tuple[Step, bytes]] = []
        self.bytes = 0
        self.writes = False
        self.committed = False


class SessionTransactions:
    """Keeps the latest transaction of each session. An aborted transaction is simply forgotten."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.open: Leases[bytes, SessionTransaction] = Leases("transactions")

    def start(self, txn_id: TxnId) -> SessionTransaction:
        self.supersede(txn_id)
        transaction = SessionTransaction(txn_id, self._service.settings.transaction_seconds)
        self._keep(transaction)
        return transaction

    def supersede(self, txn_id: TxnId) -> None:
        """End the session's previous transaction, or refuse `txn_id` if it is not newer."""
        if last := self.open.get(txn_id.session):
            if last.txn_id.number >= txn_id.number:
                raise _too_old(txn_id, last)
            self.open.drop(txn_id.session)

    def resume(self, txn_id: TxnId) -> SessionTransaction:
        transaction = self._find(txn_id)
        if transaction is None:
            raise _gone()
        if transaction.committed:
            raise Refused(Mongo.TransactionCommitted, "The transaction has been committed.")
        return transaction

    async def run(
        self, transaction: SessionTransaction, step: Step, writes: bool, ms: float
    ) -> Result:
        if len(transaction.steps) >= _MAX_STATEMENTS:
            detail = f"A transaction may have {_MAX_STATEMENTS} statements."
            raise Problem(Code.LIMIT_EXCEEDED, detail)
        replay = Replay(transaction.steps, step, transaction.now)
        result = await self._service.write(lambda _: replay, dry_run=True, timeout_ms=ms)
        if result.refused or result.building is not None:
            self.abort(transaction)
        elif self.resume(transaction.txn_id) is transaction:
            transaction.steps.append((step, result.digest))
            transaction.bytes += len(msgspec.msgpack.encode(step))
            transaction.writes |= writes
            self._keep(transaction)
        return result

    async def commit(self, txn_id: TxnId) -> None:
        transaction = self._find(txn_id)
        # If the transaction is unknown here, another process may already have begun to commit it.
        # So a refusal is submitted under the commit's idempotency key. Either the earlier commit's
        # result comes back, or the refusal is stored under the key and that commit can never
        # happen.
        command: Refuse | Replay = Refuse(_GONE)
        if transaction:
            command = Replay(transaction.steps, None, transaction.now)
        try:
            if transaction is None or transaction.writes:
                await self._service.submit(command, txn_id.idempotency_key("commitTransaction"))
        except Problem as problem:
            if transaction and not is_transient(problem.code):
                self.abort(transaction)
            raise (_gone() if problem.code is _GONE.code else problem) from None
        if transaction:
            transaction.steps, transaction.writes, transaction.committed = [], False, True

    def abort(self, transaction: SessionTransaction) -> None:
        if self.open.get(transaction.txn_id.session) is transaction:
            self.open.drop(transaction.txn_id.session)

    def _find(self, txn_id: TxnId) -> SessionTransaction | None:
        last = self.open.get(txn_id.session)
        if last and last.txn_id.number > txn_id.number:
            raise _too_old(txn_id, last)
        return last if last and last.txn_id == txn_id else None

    def _keep(self, transaction: SessionTransaction) -> None:
        self.open.put(
            transaction.txn_id.session, transaction, transaction.deadline, transaction.bytes
        )


def _gone() -> Refused:
    return Refused(Mongo.NoSuchTransaction, _GONE.detail, 409)


def _too_old(txn_id: TxnId, last: SessionTransaction) -> Refused:
    message = f"The txnNumber is {txn_id.number}, and the session has reached {last.txn_id.number}."
    return Refused(Mongo.TransactionTooOld, message, 409)
