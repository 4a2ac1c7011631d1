"""A cursor buffers documents that have been read but not yet sent. It never holds a snapshot."""

import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from time import monotonic
from typing import Self

from bson import Int64

from app.mongo.call import Call
from app.mongo.fields import Fields, members
from app.mongo.leases import Leases
from app.mongo.messages import MAX_BSON_BYTES
from native.kernels import Encoded
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.spill import Spool, spooled

FIRST_BATCH = 101
#: A batch is smaller than the largest document, to leave room for the rest of the reply.
BATCH_BYTES = MAX_BSON_BYTES - (16 << 10)
#: Each document takes this many extra bytes as an element of the batch's array.
_ELEMENT_BYTES = 8
#: Even with `noCursorTimeout`, an abandoned cursor expires after this long.
_PATIENT_SECONDS = 86_400
_WAIT_MS = 1000
_CURSOR = members("batchSize:number")


class Cursor:
    """A cursor over documents that have all been found. Subclasses override `fill` to find more."""

    def __init__(self, call: Call, namespace: str) -> None:
        #: The cursor gets an id when a reply first leaves it open.
        self.id = 0
        self._closed = False
        self.namespace = namespace
        self.owner = call.client.grant.identity
        self.transaction = call.transaction
        self.buffer = deque[bytes]()
        #: This is true if more documents may follow those in the buffer.
        self.more = False
        self.busy = False
        #: As in MongoDB, a plain search stays open after a `getMore` that its last documents just fill.
        self.lingers = False
        #: The documents that follow those in the buffer, once all have been found.
        self.backlog: Iterator[bytes] | None = None
        self._backlog_bytes = 0
        patient = call.flag("noCursorTimeout")
        self._patience = _PATIENT_SECONDS if patient else call.service.settings.cursor_seconds

    async def fill(self, call: Call, wanted: int | None) -> None:
        """Read more documents into the buffer, for a batch of `wanted`. None means any number."""
        size = sum(map(len, self.buffer))
        if size > BATCH_BYTES:
            return
        for document in self.backlog or ():
            self.buffer.append(document)
            if (size := size + len(document)) > BATCH_BYTES or (
                wanted is not None and len(self.buffer) > wanted
            ):
                return
        self.more = False

    def end_with(self, documents: Spool[bytes]) -> Self:
        self.backlog, self._backlog_bytes, self.more = iter(documents), documents.size, True
        return self

    def position(self) -> Document:
        """Return any extra members for the `cursor` object of a reply, such as a resume token."""
        return {}

    async def open(self, call: Call, size: int | None, single: bool = False) -> Document:
        """Return the first batch, as the reply to the command that created the cursor."""
        size = FIRST_BATCH if size is None else size
        await self.fill(call, size)
        return self._reply(call, "firstBatch", size, single)

    async def advance(self, call: Call, size: int | None) -> Document:
        is_short = size is None or len(self.buffer) < size + (self.backlog is not None)
        if self.more and is_short and not self._is_full():
            await self.fill(call, size)
        return self._reply(call, "nextBatch", size, False)

    def close(self) -> None:
        OPEN_CURSORS.drop(self.id)
        self.id, self._closed = 0, True

    def _is_full(self) -> bool:
        return sum(map(len, self.buffer)) >= BATCH_BYTES

    def _reply(self, call: Call, name: str, size: int | None, close: bool) -> Document:
        batch: list[Encoded] = []
        buffer, room = self.buffer, BATCH_BYTES
        while buffer and len(batch) != size:
            room -= len(buffer[0]) + _ELEMENT_BYTES
            if room < 0 and batch:
                break
            batch.append(Encoded(buffer.popleft()))
        lingers = self.lingers and self.id and len(batch) == size
        if close or self._closed or not (buffer or self.more or lingers):
            self.close()
        else:
            # The id says which worker holds the cursor, since any may be asked for the next batch.
            siblings = call.server.siblings
            self.id = self.id or (secrets.randbits(56) + 1) * siblings.count + siblings.own
            deadline = monotonic() + self._patience
            OPEN_CURSORS.put(self.id, self, deadline, sum(map(len, buffer)) + self._backlog_bytes)
        cursor = {name: batch, "id": Int64(self.id), "ns": self.namespace}
        return {"cursor": cursor | self.position()}


#: This holds the process's cursors that have more documents to return, by id.
OPEN_CURSORS: Leases[int, Cursor] = Leases("cursors")


async def awaiting(
    call: Call, waits: bool, is_idle: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Yield at once, and again after each commit, until the time that a `getMore` may wait is up."""
    commits = call.service.commits
    deadline = monotonic() + ((call.count("maxTimeMS") or _WAIT_MS) / 1000 if waits else 0)
    while True:
        seen = commits.latest()
        yield
        if commits.closing or monotonic() >= deadline:
            return
        if is_idle():
            await commits.wait(seen, deadline - monotonic())


def first_batch_size(call: Call) -> int | None:
    return Fields(call.document("cursor"), "cursor", _CURSOR).count("batchSize")


async def listing(call: Call, namespace: str, documents: Iterable[Document]) -> Document:
    found = spooled(call.service.room(), map(dump_bson, documents))
    return await Cursor(call, namespace).end_with(found).open(call, first_batch_size(call))
