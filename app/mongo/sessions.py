"""Sessions: writes that may be retried, and transactions."""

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
from storage.write.outcomes import Once, Refusal, Result, is_passing

_MAX_STATEMENTS = 1000
#: Sets a session's keys apart from HTTP's, which start with a role.
_KEY_MARK = b"\x80"
_GONE = Refusal(Code.TOKEN_EXPIRED, "The transaction was aborted, has expired, or never began.", {})


class Turn(NamedTuple):
    """One of a session's numbered writes or transactions."""

    #: The role and the session's id.
    session: bytes
    number: int

    def once(self, command: str, part: int = 0) -> Once:
        return Once(_KEY_MARK + self.session + part.to_bytes(4), command.encode(), self.number)


class Transaction:
    def __init__(self, turn: Turn, seconds: float) -> None:
        self.turn = turn
        self.deadline = monotonic() + seconds
        self.now = clock.now()
        self.steps: list[tuple[Step, bytes]] = []
        self.bytes = 0
        self.writes = False
        self.committed = False


class Transactions:
    """Each session's latest. An aborted one is simply forgotten."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.open: Leases[bytes, Transaction] = Leases("transactions")

    def start(self, turn: Turn) -> Transaction:
        self.supersede(turn)
        transaction = Transaction(turn, self._service.settings.transaction_seconds)
        self._keep(transaction)
        return transaction

    def supersede(self, turn: Turn) -> None:
        """A session's next turn ends its last."""
        if last := self.open.get(turn.session):
            if last.turn.number >= turn.number:
                raise _too_old(turn, last)
            self.open.drop(turn.session)

    def resume(self, turn: Turn) -> Transaction:
        transaction = self._find(turn)
        if transaction is None:
            raise _gone()
        if transaction.committed:
            raise Refused(Mongo.TransactionCommitted, "The transaction has been committed.")
        return transaction

    async def run(self, transaction: Transaction, step: Step, writes: bool, ms: float) -> Result:
        if len(transaction.steps) >= _MAX_STATEMENTS:
            detail = f"A transaction may have {_MAX_STATEMENTS} statements."
            raise Problem(Code.LIMIT_EXCEEDED, detail)
        replay = Replay(transaction.steps, step, transaction.now)
        result = await self._service.write(lambda _: replay, dry_run=True, timeout_ms=ms)
        if result.refused or result.building is not None:
            self.abort(transaction)
        elif self.resume(transaction.turn) is transaction:
            transaction.steps.append((step, result.digest))
            transaction.bytes += len(msgspec.msgpack.encode(step))
            transaction.writes |= writes
            self._keep(transaction)
        return result

    async def commit(self, turn: Turn) -> None:
        transaction = self._find(turn)
        # Another process may have begun to commit one that is not known here. Either that commit is
        # recalled, or this refusal is remembered in its place, and then it never happens.
        command: Refuse | Replay = Refuse(_GONE)
        if transaction:
            command = Replay(transaction.steps, None, transaction.now)
        try:
            if transaction is None or transaction.writes:
                await self._service.submit(command, turn.once("commitTransaction"))
        except Problem as problem:
            if transaction and not is_passing(problem.code):
                self.abort(transaction)
            raise (_gone() if problem.code is _GONE.code else problem) from None
        if transaction:
            transaction.steps, transaction.writes, transaction.committed = [], False, True

    def abort(self, transaction: Transaction) -> None:
        if self.open.get(transaction.turn.session) is transaction:
            self.open.drop(transaction.turn.session)

    def _find(self, turn: Turn) -> Transaction | None:
        last = self.open.get(turn.session)
        if last and last.turn.number > turn.number:
            raise _too_old(turn, last)
        return last if last and last.turn == turn else None

    def _keep(self, transaction: Transaction) -> None:
        self.open.put(
            transaction.turn.session, transaction, transaction.deadline, transaction.bytes
        )


def _gone() -> Refused:
    return Refused(Mongo.NoSuchTransaction, _GONE.detail, 409)


def _too_old(turn: Turn, last: Transaction) -> Refused:
    message = f"The txnNumber is {turn.number}, and the session has reached {last.turn.number}."
    return Refused(Mongo.TransactionTooOld, message, 409)
