"""Group commit: many commands, one transaction, one sync."""

import logging
import math
from collections.abc import Sequence
from time import monotonic

from msgspec import Struct

from schemas.errors import Code, Problem
from storage.budget import Budget
from storage.engine.locks import IDEMPOTENCY_KEYS, WHOLE, Extent, hindrance
from storage.write import fence
from storage.write.commands import Command
from storage.write.commands.bulk import Refuse
from storage.write.commands.reach import WRITES, touches
from storage.write.outcomes import (
    IdempotencyKey,
    Outcome,
    Refusal,
    Result,
    is_transient,
    recall,
    remembering,
    result_of,
)
from storage.write.store import WritableStore
from storage.write.transaction import UNLIMITED, WriteTransaction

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
        execute(transaction, [request], outcomes := list[Outcome]())
        transaction.require_room()
        store.commit(transaction)
    return result_of(outcomes[0])


def execute(
    transaction: WriteTransaction, requests: Sequence[WriteRequest], outcomes: list[Outcome]
) -> None:
    """Execute as many of the leading requests as make one batch, and append their outcomes."""
    limits, now = transaction.limits, monotonic()
    closing = now + _BATCH_SECONDS
    with Budget(math.inf, Code.TIMEOUT, "write", limits.memory_bytes) as budget:
        for request in requests:
            key = request.idempotency_key
            if not (outcome := key and recall(transaction.txn, key)):
                if request.seconds < limits.write_seconds:
                    budget.restart(request.seconds, Code.TIMEOUT, now)
                else:
                    budget.restart(limits.write_seconds, Code.LIMIT_EXCEEDED, now)
                mark = len(transaction.effects)
                transaction.byte_limit = transaction.bytes + limits.write_bytes
                try:
                    if transaction.catalog.atlas:
                        _admit(transaction, request)
                    outcome = request.command.execute(transaction)
                except Exception as error:
                    outcome = _refusal(error, request.command)
                transaction.byte_limit = UNLIMITED
                if (request.dry_run or type(outcome) is Refusal) and (
                    len(transaction.effects) > mark or _may_be_half_done(outcome)
                ):
                    budget.restart(math.inf, Code.TIMEOUT, now)
                    transaction.rewind(mark)
                if key and not (type(outcome) is Refusal and is_transient(outcome.code)):
                    transaction.apply(remembering(key, outcome, transaction.now))
            outcomes.append(outcome)
            if (now := monotonic()) > closing or transaction.bytes > _BATCH_BYTES:
                return


def _admit(transaction: WriteTransaction, request: WriteRequest) -> None:
    """Pass a write of documents through the fence. The commands between groups do so themselves."""
    if isinstance(request.command, WRITES):
        if key := request.idempotency_key:
            fence.require_free(transaction, {IDEMPOTENCY_KEYS: Extent({key.key})})
        for collection, keys in touches(request.command, transaction.catalog):
            fence.require_owned(transaction, collection, keys)
            if collection:
                if fence.needs_probes(collection):
                    raise hindrance("stale")
                extent = WHOLE if keys is None else Extent(set(keys))
                fence.require_free(transaction, {collection.id: extent})


def _may_be_half_done(outcome: Outcome) -> bool:
    """Whether a command may have changed something that is in none of its effects."""
    return type(outcome) is Refusal and outcome.code in (Code.DAMAGED, Code.INTERNAL)


def _refusal(error: Exception, command: Command) -> Refusal:
    if not isinstance(error, Problem):
        _logger.exception("The command %s failed.", type(command).__name__)
        return Refusal(Code.INTERNAL, "The write failed, and was not applied.", {})
    if error.code is Code.DISK_FULL and not isinstance(command, Refuse):
        raise error  # LMDB has given up on the whole transaction.
    return Refusal.of(error)
