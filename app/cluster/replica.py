"""This module applies the log to this node's copy of the data, in order and without gaps."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

from app.cluster import records
from app.cluster.jetstream.connection import Unavailable
from app.cluster.jetstream.log import Log, LogMessage
from app.cluster.records import Damaged, LogRecord, Submission
from schemas.errors import Code, Problem
from storage.engine.store import State
from storage.write.store import WritableStore
from storage.write.transaction import WriteTransaction

#: The ids of this many recent submissions are kept, so that a repeated submission is recognised.
_RECENT = 50_000
#: A read is retried after this pause, because the replica that answered it may be a moment behind
#: the replica that acknowledged the append.
_LAG_SECONDS = 0.001
_STALL_SECONDS = 2


class Replica:
    """Holds this node's copy of the data, and knows how much of the log has been applied to it."""

    def __init__(
        self, store: WritableStore, log: Log, answered: Callable[[bytes, bytes], None]
    ) -> None:
        """`answered` is called with a submission's id and outcomes once its record is applied."""
        self.store = store
        #: This lock is held while a write transaction is open.
        self.lock = asyncio.Lock()
        with store.snapshot() as snapshot:
            self.state = snapshot.load_state()
        #: This is the sequence of the last message that was processed. Only barriers, or the parts
        #: of an unfinished record, lie between `state.position` and it.
        self.seen = self.state.position
        #: This is the highest position that another member has reported.
        self.ahead = 0
        #: `fault` says why the next message cannot be applied, and `needs_copy` says whether
        #: fetching a peer's copy would mend that.
        self.fault: str | None = None
        self.needs_copy = False
        self._log = log
        self._answered = answered
        self._parts: list[bytes] = []
        self._pulling = asyncio.Lock()
        self._recent: set[bytes] = set()
        self._recent_order: deque[tuple[int, bytes]] = deque()
        #: `_recent` holds every submission that is answered by a record after this position.
        self._floor = self.state.position

    def is_unanswered(self, submission: Submission) -> bool:
        """Return whether it is certain that no record applied so far answers the submission."""
        return submission.since >= self._floor and submission.id not in self._recent

    async def reach(self, sequence: int) -> None:
        moved, pause = monotonic(), _LAG_SECONDS
        while self.seen < sequence:
            before = self.seen
            async with self._pulling:
                if self.seen < sequence:
                    await self._take(await self._log.read(self.seen + 1))
            if self.seen > before:
                moved, pause = monotonic(), _LAG_SECONDS
            elif monotonic() > moved + _STALL_SECONDS:
                raise Unavailable("no replica has the log's next message")
            else:
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.1)

    async def rewind(self) -> None:
        """Go back to the last applied record, so that the messages after it are read again."""
        async with self._pulling, self.lock:
            self.seen, self._parts = self.state.position, []

    async def _take(self, messages: list[LogMessage]) -> None:
        async with self.lock:
            try:
                self._apply([message for message in messages if message.sequence > self.seen])
            except (Damaged, Problem) as error:
                full = isinstance(error, Problem) and error.code is Code.DISK_FULL
                self.fault, self.needs_copy = str(error), not full
                if full:
                    self.store.free_room(is_deleting=True)
                if isinstance(error, Problem):  # The problem's detail may quote a document.
                    self.fault = f"The log's next record cannot be applied: {error.code.value}."
                raise Unavailable(self.fault) from None

    def _apply(self, messages: list[LogMessage]) -> None:
        if not messages:
            return
        if messages[0].sequence != self.seen + 1:
            lacking = f"{self.seen + 1} to {messages[0].sequence - 1}"
            raise Damaged(f"The log lacks the messages {lacking}: they were trimmed, or lost.")
        parts, applied = list(self._parts), list[tuple[int, LogRecord]]()
        with self.store.begin() as transaction:
            seen = self.seen
            for sequence, part, last in messages:
                if part is None and parts:
                    raise Damaged(f"The log's record before {sequence} is cut short.")
                if part is not None and last:
                    sealed = b"".join([*parts, part])
                    try:
                        record = _following(transaction, sealed, sequence)
                    except Damaged:
                        if seen == self.seen:
                            raise
                        break  # Commit the earlier records. The next read starts with this one.
                    transaction.apply_all(record.effects, record.time)
                    transaction.state.position = sequence
                    transaction.state.chain = records.hash_of(sealed)
                    applied.append((sequence, record))
                    parts = []
                elif part is not None:
                    parts.append(part)
                seen = sequence
            if applied:
                self.store.commit(transaction)
            self.advance(transaction.state, seen, parts, applied)

    def advance(
        self,
        state: State,
        seen: int,
        parts: list[bytes],
        applied: list[tuple[int, LogRecord]],
    ) -> None:
        """Note that the log is applied up to the message `seen`, and answer its submissions."""
        self.state, self.seen, self._parts = state, seen, parts
        self.fault, self.needs_copy = None, False
        for sequence, record in applied:
            for id, outcomes in record.answers.items():
                self._recent.add(id)
                self._recent_order.append((sequence, id))
                self._answered(id, outcomes)
        while len(self._recent_order) > _RECENT:
            self._floor, id = self._recent_order.popleft()
            self._recent.discard(id)


def _following(transaction: WriteTransaction, sealed: bytes, sequence: int) -> LogRecord:
    record = records.unseal(sealed, sequence)
    if (record.previous, record.revision) != (transaction.state.chain, transaction.state.revision):
        raise Damaged(f"The log's record {sequence} does not follow from this copy.")
    return record
