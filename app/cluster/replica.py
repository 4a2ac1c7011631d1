"""This node's copy, and how far into the log it is. It takes each message in turn, and skips none."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

from app.cluster import records
from app.cluster.jetstream.connection import Unavailable
from app.cluster.jetstream.log import Log, LogMessage
from app.cluster.records import Damaged, LogRecord, Submission
from schemas.errors import Code, Problem
from storage.engine.store import Store
from storage.write.limits import Limits
from storage.write.transaction import WriteTransaction

#: How many submissions' ids are kept, to know a repeat by.
_RECENT = 50_000
#: A replica of the log may be a moment behind the one that acknowledged.
_LAG_SECONDS = 0.001
_STALL_SECONDS = 2


class Replica:
    def __init__(
        self, store: Store, limits: Limits, log: Log, answered: Callable[[bytes, bytes], None]
    ) -> None:
        """`answered` is told of each submission's outcomes, once they can be read here."""
        self.store = store
        self.limits = limits
        #: Held while a write transaction is open.
        self.lock = asyncio.Lock()
        with store.snapshot() as snapshot:
            self.state = snapshot.load_state()
        #: The last message taken. Only barriers, or parts of a record, lie between `position` and it.
        self.seen = self.state.position
        #: The furthest position that another member has reported.
        self.ahead = 0
        #: Why the next message cannot be taken, and whether a peer's copy would mend that.
        self.fault: str | None = None
        self.needs_copy = False
        self._log = log
        self._answered = answered
        self._parts: list[bytes] = []
        self._pulling = asyncio.Lock()
        self._recent: set[bytes] = set()
        self._recent_order: deque[tuple[int, bytes]] = deque()
        #: Every submission that a record after this position answers is in `_recent`.
        self._floor = self.state.position

    def is_unanswered(self, submission: Submission) -> bool:
        """Whether it is certain that no record so far answers it."""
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
        """Read again all that follows the last record."""
        async with self._pulling, self.lock:
            self.seen, self._parts = self.state.position, []

    def keep(
        self, transaction: WriteTransaction, record: LogRecord, sealed: bytes, sequence: int
    ) -> float:
        """Commit the transaction that a record was made from, now that the log has it."""
        transaction.state.position, transaction.state.chain = sequence, records.hash_of(sealed)
        seconds = transaction.commit()
        self._advance(transaction, sequence, [], [(sequence, record)])
        return seconds

    async def _take(self, messages: list[LogMessage]) -> None:
        async with self.lock:
            try:
                self._apply([message for message in messages if message.sequence > self.seen])
            except (Damaged, Problem) as error:
                full = isinstance(error, Problem) and error.code is Code.DISK_FULL
                self.fault, self.needs_copy = str(error), not full
                if full and not self.store.space.recycle():
                    self.store.space.release_if_starved()
                if isinstance(error, Problem):  # Its detail may quote a document.
                    self.fault = f"The log's next record cannot be applied: {error.code.value}."
                raise Unavailable(self.fault) from None

    def _apply(self, messages: list[LogMessage]) -> None:
        if not messages:
            return
        if messages[0].sequence != self.seen + 1:
            lacking = f"{self.seen + 1} to {messages[0].sequence - 1}"
            raise Damaged(f"The log lacks the messages {lacking}: they were trimmed, or lost.")
        parts, applied = list(self._parts), list[tuple[int, LogRecord]]()
        with WriteTransaction(self.store, self.limits) as transaction:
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
                        break  # What came before it is kept, and the next read meets it first.
                    _apply_record(transaction, record)
                    transaction.state.position, transaction.state.chain = (
                        sequence,
                        records.hash_of(sealed),
                    )
                    applied.append((sequence, record))
                    parts = []
                elif part is not None:
                    parts.append(part)
                seen = sequence
            if applied:
                transaction.commit()
            self._advance(transaction, seen, parts, applied)

    def _advance(
        self,
        transaction: WriteTransaction,
        seen: int,
        parts: list[bytes],
        applied: list[tuple[int, LogRecord]],
    ) -> None:
        self.state, self.seen, self._parts = transaction.state, seen, parts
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


def _apply_record(transaction: WriteTransaction, record: LogRecord) -> None:
    transaction.now = record.time
    for effect in record.effects:
        transaction.apply(effect)
    transaction.finish()
