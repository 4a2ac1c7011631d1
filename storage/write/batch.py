"""Group commit: many commands, one transaction, one sync."""

import logging
import math
from collections.abc import Iterator, Sequence
from time import monotonic

from msgspec import Struct

from schemas.errors import Code, Problem
from storage.budget import Budget
from storage.write import outcomes
from storage.write.commands import Command
from storage.write.outcomes import IdempotencyKey, Outcome, Refusal, Result, is_transient, result_of
from storage.write.store import WritableStore
from storage.write.transaction import WriteTransaction

#: A batch closes after this much time or data, so that its first command does not wait long.
_BATCH_SECONDS = 0.05
_BATCH_BYTES = 16 << 20

_logger = logging.getLogger("lodestore")


class WriteRequest(Struct, array_like=True, gc=False):
    """A command for the writer, with the options that say how to execute it."""

    command: Command
    idempotency_key: IdempotencyKey | None = None
    #: If true, the command is undone once its outcome is known.
    dry_run: bool = False
    #: The client's own time limit, which applies if it is shorter than the writer's.
    seconds: float = math.inf


def run(store: WritableStore, request: WriteRequest) -> Result:
    """Execute and commit one request, as a command does when no server is running."""
    with store.begin() as transaction:
        [outcome] = execute(transaction, [request])
        transaction.require_room()
        store.commit(transaction)
    return result_of(outcome)


def execute(transaction: WriteTransaction, requests: Sequence[WriteRequest]) -> Iterator[Outcome]:
    """Yield the outcomes of as many of the leading requests as make one batch."""
    closing = monotonic() + _BATCH_SECONDS
    for request in requests:
        yield (
            _execute_idempotently(transaction, request, request.idempotency_key)
            if request.idempotency_key
            else _execute(transaction, request)
        )
        if monotonic() > closing or transaction.bytes > _BATCH_BYTES:
            return


def _execute_idempotently(
    transaction: WriteTransaction, request: WriteRequest, idempotency_key: IdempotencyKey
) -> Outcome:
    outcome = outcomes.recall(transaction.txn, idempotency_key)
    if outcome is None:
        outcome = _execute(transaction, request)
        if not (isinstance(outcome, Refusal) and is_transient(outcome.code)):
            transaction.apply(outcomes.remembering(idempotency_key, outcome, transaction.now))
    return outcome


def _execute(transaction: WriteTransaction, request: WriteRequest) -> Outcome:
    command, mark = request.command, len(transaction.effects)
    outcome: Outcome
    transaction.byte_limit = transaction.bytes + transaction.limits.write_bytes
    seconds = min(request.seconds, transaction.limits.write_seconds)
    code = Code.LIMIT_EXCEEDED if seconds == transaction.limits.write_seconds else Code.TIMEOUT
    try:
        with Budget(seconds, code, "write"):
            outcome = command.execute(transaction)
    except Problem as problem:
        if problem.code is Code.DISK_FULL:
            raise  # LMDB has given up on the whole transaction.
        outcome = Refusal.of(problem)
    except Exception:
        _logger.exception("The command %s failed.", type(command).__name__)
        outcome = Refusal(Code.INTERNAL, "The write failed, and was not applied.", {})
    finally:
        transaction.byte_limit = None
    if len(transaction.effects) > mark and (request.dry_run or isinstance(outcome, Refusal)):
        transaction.rewind(mark)
    return outcome
