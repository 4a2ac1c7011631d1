"""The steps that every batch of writes takes: execute, append, commit, answer.

A single node and a cluster differ only in the second step. A cluster appends the batch to its
replicated log, and may find that another node has written first. Both then append it to the journal.
"""

from collections.abc import Awaitable, Callable

from app.metrics import Metrics
from schemas.errors import Code, Problem
from storage.engine.effects import Effect, adds_data
from storage.write import batch
from storage.write.batch import WriteRequest
from storage.write.commands.bulk import Refuse
from storage.write.commands.phases import Finish
from storage.write.outcomes import Outcome, Refusal
from storage.write.store import WritableStore
from storage.write.transaction import WriteTransaction

#: Appends an executed batch to a cluster's log, and returns whether the log took it.
Replicate = Callable[[WriteTransaction, list[Outcome]], Awaitable[bool]]


class CommitLoop:
    def __init__(self, store: WritableStore, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        #: After a batch has failed, this many requests are run alone, since some may still fit.
        self._singly = 0

    async def commit(
        self, requests: list[WriteRequest], replicate: Replicate | None = None
    ) -> list[Outcome] | None:
        """Commit one or more of the leading requests, and return their outcomes.

        The result is None if `replicate` refused the batch. In a cluster, a Problem is raised if
        this node cannot commit what the log has already taken.
        """
        store, is_refusing = self._store, False
        while True:
            requests = requests[:1] if self._singly else requests
            outcomes: list[Outcome] = []
            effects: list[Effect] = []
            is_replicated = False
            try:
                with store.begin() as transaction:
                    batch.execute(transaction, requests, outcomes)
                    # What the groups have committed may use the reserve.
                    is_promised = len(outcomes) == 1 and type(requests[0].command) is Finish
                    if (effects := transaction.effects) and not is_promised:
                        transaction.require_room()
                    if replicate:
                        transaction.flush()  # If that fails, the log must not have the batch.
                        if not (is_replicated := await replicate(transaction, outcomes)):
                            return None
                    if effects or is_replicated:
                        self._metrics.commit(len(outcomes), store.commit(transaction))
            except Problem as problem:
                if replicate and (is_replicated or is_refusing):
                    raise
                if len(requests) > 1:
                    self._singly = min(len(outcomes) + 1, len(requests))
                    continue
                if problem.code is Code.DISK_FULL and store.free_room(not adds_data(effects)):
                    continue
                if replicate:  # The node that sent the request reads its refusal from the log.
                    requests, is_refusing = [WriteRequest(Refuse(Refusal.of(problem)))], True
                    continue
                outcomes = [Refusal.of(problem)]
            self._singly = max(self._singly - 1, 0)
            return outcomes
