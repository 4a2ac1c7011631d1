"""The proposer executes submissions in a write transaction, appends their record, and then commits.

Even a batch with no effects is appended, because only a successful append proves that the batch ran
on the latest data. If the append fails or gets no answer, the transaction is rolled back. The
record may still reach the log, and then it is applied like any other. Of all the records that were
computed on the same data, at most one is ever appended.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from app.cluster import records
from app.cluster.jetstream.connection import Unavailable
from app.cluster.jetstream.log import Log
from app.cluster.quorum import Quorum
from app.cluster.records import LogRecord, Submission
from app.cluster.replica import Replica
from app.commit_loop import CommitLoop
from app.metrics import Metrics
from schemas.errors import Problem
from storage.engine.store import State
from storage.write.outcomes import Outcome
from storage.write.transaction import WriteTransaction

#: Work that takes this long delays heartbeats, so the other nodes may take this node for dead.
_SLOW_SECONDS = 0.5


class Proposer:
    """Executes the submissions that are offered to this node, and appends them to the log."""

    def __init__(self, log: Log, replica: Replica, quorum: Quorum, metrics: Metrics) -> None:
        self._log = log
        self._replica = replica
        self._quorum = quorum
        self._commit_loop = CommitLoop(replica.store, metrics)
        self._queue: dict[bytes, Submission] = {}
        self._arrived = asyncio.Event()
        #: The next attempt may hold up this node's heartbeats for this many seconds.
        self.busy = 0.0

    def accept(self, submission: Submission) -> None:
        self._queue[submission.id] = submission
        self._arrived.set()

    def withdraw(self, id: bytes) -> None:
        self._queue.pop(id, None)

    async def run(self, done: Callable[[set[str]], Awaitable[None]]) -> None:
        """Execute submissions as they arrive.

        After each record, call `done` with the names of the members that the record answers.
        """
        while True:
            await self._arrived.wait()
            started = monotonic()
            try:
                if not self._quorum.held:
                    await self._quorum.attempt()
                if (origins := await self._write()) is not None:
                    self.busy = 0
                    await done(origins)
                    continue
                # Another node appended a record first, so catch up and try again.
                if (took := monotonic() - started) > _SLOW_SECONDS:
                    self.busy = 2 * took
                    await asyncio.sleep(_SLOW_SECONDS)
                await self._quorum.attempt()
            except Unavailable as error:
                self._quorum.lose(error)
                self._queue.clear()  # The senders offer these again, perhaps to another node.
                self._arrived.clear()

    async def _write(self) -> set[str] | None:
        replica = self._replica
        async with replica.lock:
            self._queue = {id: s for id, s in self._queue.items() if replica.is_unanswered(s)}
            if not (waiting := list(self._queue.values())):
                self._arrived.clear()
                return set()
            requests = [request for submission in waiting for request in submission.requests]
            before, kept = replica.state, list[tuple[int, LogRecord, State]]()

            async def replicate(transaction: WriteTransaction, outcomes: list[Outcome]) -> bool:
                answers, state = _answers(waiting, outcomes), transaction.state
                effects, now = transaction.effects, transaction.now
                record = LogRecord(before.chain, before.revision, now, effects, answers)
                sealed = records.seal(record)
                if (sequence := await self._log.append(sealed, before.position)) is None:
                    return False
                state.position, state.chain = sequence, records.hash_of(sealed)
                kept.append((sequence, record, state))
                return True

            try:
                if await self._commit_loop.commit(requests, replicate) is None:
                    return None
            except Problem as problem:
                raise Unavailable(f"its own commit failed: {problem.code.value}") from None
            [(sequence, record, state)] = kept
            replica.advance(state, sequence, [], [(sequence, record)])
        self._quorum.prove()
        return {submission.origin for submission in waiting[: len(record.answers)]}


def _answers(submissions: list[Submission], outcomes: list[Outcome]) -> dict[bytes, bytes]:
    answers, start = {}, 0
    for submission in submissions:
        if own := outcomes[start : start + len(submission.requests)]:
            answers[submission.id] = records.encode(own)
        start += len(submission.requests)
    return answers
