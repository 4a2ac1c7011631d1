"""Group commit: many commands, one transaction, one sync."""

import logging
from collections.abc import Sequence
from time import monotonic

from msgspec import Struct

from schemas.errors import Code, Problem
from storage import outcomes
from storage.budget import Budget
from storage.commands import Command
from storage.edit import Edit, Limits
from storage.outcomes import Once, Outcome, Refusal
from storage.store import Store

#: A batch closes once it has taken this much, so that its first command is not kept waiting.
_BATCH_SECONDS = 0.05
_BATCH_BYTES = 16 << 20

_logger = logging.getLogger("lodestore")


class Request(Struct, array_like=True, gc=False):
    command: Command
    once: Once | None = None


def run(store: Store, limits: Limits, requests: Sequence[Request]) -> list[Outcome]:
    """Execute one or more of the leading requests, and return their outcomes once they are durable."""
    results: list[Outcome] = []
    closing = monotonic() + _BATCH_SECONDS
    try:
        with Edit(store, limits) as edit:
            for request in requests:
                results.append(_run_once(edit, request))
                if monotonic() > closing or edit.bytes > _BATCH_BYTES:
                    break
            if edit.effects:
                edit.commit()
    except Problem as problem:
        # Even a refusal may have rested on a neighbour's write, which is now gone.
        return [Refusal.of(problem)] * (len(results) or 1)
    return results


def _run_once(edit: Edit, request: Request) -> Outcome:
    if request.once is None:
        return _execute(edit, request.command)
    outcome = outcomes.recall(edit.txn, request.once)
    if outcome is None:
        outcome = _execute(edit, request.command)
        if not (isinstance(outcome, Refusal) and _is_passing(outcome.code)):
            edit.apply(outcomes.remembering(request.once, outcome))
    return outcome


def _is_passing(code: Code) -> bool:
    return code.status >= 500 or code is Code.COLLECTION_CHANGED


def _execute(edit: Edit, command: Command) -> Outcome:
    mark = len(edit.effects)
    edit.byte_limit = edit.bytes + edit.limits.write_bytes
    try:
        with Budget(edit.limits.write_seconds, Code.LIMIT_EXCEEDED, "write"):
            return command.execute(edit)
    except Problem as problem:
        refusal = Refusal.of(problem)
    except Exception:
        _logger.exception("The command %s failed.", type(command).__name__)
        refusal = Refusal(Code.INTERNAL, "The write failed, and was not applied.", {})
    finally:
        edit.byte_limit = None
    if len(edit.effects) > mark:
        edit.rewind(mark)
    return refusal
