"""Group commit: many commands, one transaction, one sync."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from msgspec import Struct

from schemas.errors import Code, Problem
from storage.budget import Budget
from storage.engine.effects import Effect, adds_data
from storage.engine.store import Store
from storage.write import outcomes
from storage.write.commands import Command
from storage.write.limits import Limits
from storage.write.outcomes import Once, Outcome, Refusal, is_passing
from storage.write.transaction import Edit

#: A batch closes once it has taken this much, so that its first command is not kept waiting.
_BATCH_SECONDS = 0.05
_BATCH_BYTES = 16 << 20

_logger = logging.getLogger("lodestore")


class Request(Struct, array_like=True, gc=False):
    command: Command
    once: Once | None = None
    #: Undo the command once its outcome is known.
    dry_run: bool = False
    #: The client's own time limit, which counts if it is below the writer's.
    seconds: float = math.inf


def run(
    store: Store,
    limits: Limits,
    requests: Sequence[Request],
    committed: Callable[[int, float], None] = lambda commands, seconds: None,
) -> list[Outcome]:
    """Execute one or more of the leading requests, and return their outcomes once they are durable."""
    results: list[Outcome] = []
    effects: list[Effect] = []
    try:
        with Edit(store, limits) as edit:
            results.extend(execute(edit, requests))  # It keeps those that came before a failure.
            if effects := edit.effects:
                edit.require_room()
                committed(len(results), edit.commit())
    except Problem as problem:
        tried = requests[: len(results) + 1]
        if problem.code is Code.DISK_FULL and (
            len(tried) > 1
            or store.space.recycle()
            or (not adds_data(effects) and store.space.release_if_starved())
        ):
            # Alone, or with the room that was just found, a command may still succeed.
            return [outcome for one in tried for outcome in run(store, limits, [one], committed)]
        # Even a refusal may have rested on a neighbour's write, which is now gone.
        return [Refusal.of(problem)] * len(tried)
    return results


def execute(edit: Edit, requests: Sequence[Request]) -> Iterator[Outcome]:
    """Yield the outcomes of as many of the leading requests as make one batch."""
    closing = monotonic() + _BATCH_SECONDS
    for request in requests:
        yield (
            _execute_once(edit, request, request.once) if request.once else _execute(edit, request)
        )
        if monotonic() > closing or edit.bytes > _BATCH_BYTES:
            return


def _execute_once(edit: Edit, request: Request, once: Once) -> Outcome:
    outcome = outcomes.recall(edit.txn, once)
    if outcome is None:
        outcome = _execute(edit, request)
        if not (isinstance(outcome, Refusal) and is_passing(outcome.code)):
            edit.apply(outcomes.remembering(once, outcome, edit.now))
    return outcome


def _execute(edit: Edit, request: Request) -> Outcome:
    command, mark = request.command, len(edit.effects)
    outcome: Outcome
    edit.byte_limit = edit.bytes + edit.limits.write_bytes
    seconds = min(request.seconds, edit.limits.write_seconds)
    code = Code.LIMIT_EXCEEDED if seconds == edit.limits.write_seconds else Code.TIMEOUT
    try:
        with Budget(seconds, code, "write"):
            outcome = command.execute(edit)
    except Problem as problem:
        if problem.code is Code.DISK_FULL:
            raise  # LMDB has given up on the whole transaction.
        outcome = Refusal.of(problem)
    except Exception:
        _logger.exception("The command %s failed.", type(command).__name__)
        outcome = Refusal(Code.INTERNAL, "The write failed, and was not applied.", {})
    finally:
        edit.byte_limit = None
    if len(edit.effects) > mark and (request.dry_run or isinstance(outcome, Refusal)):
        edit.rewind(mark)
    return outcome
