"""Cursors. Each holds documents that are read and not yet sent, and never a snapshot."""

import secrets
from collections import deque
from collections.abc import Iterable
from time import monotonic

from bson import Int64
from bson.raw_bson import RawBSONDocument

from app.mongo.call import Call
from app.mongo.fields import Fields
from app.mongo.leases import Leases
from app.mongo.messages import MAX_BSON_BYTES
from schemas.values import Document
from storage.codec.documents import dump_bson

FIRST_BATCH = 101
#: Leaves room for the reply around the documents.
BATCH_BYTES = MAX_BSON_BYTES - (16 << 10)
#: What a document's place in the array takes.
_ELEMENT_BYTES = 8
#: Even with `noCursorTimeout`, an abandoned cursor goes in the end.
_PATIENT_SECONDS = 86_400


class Cursor:
    """As it stands, a cursor over documents that are all at hand."""

    def __init__(self, call: Call, namespace: str, documents: Iterable[bytes] = ()) -> None:
        #: Given when it first outlasts a reply.
        self.id = 0
        self._closed = False
        self.namespace = namespace
        self.role = call.client.role
        self.transaction = call.transaction
        self.buffer = deque(documents)
        #: Whether more may follow what is in the buffer.
        self.more = False
        self.busy = False
        patient = call.flag("noCursorTimeout")
        self._patience = _PATIENT_SECONDS if patient else call.service.settings.cursor_seconds

    async def fill(self, call: Call, wanted: int | None) -> None:
        """Add to the buffer, towards a batch of `wanted`, or with None of any number."""

    def position(self) -> Document:
        """Return what else a batch's reply says."""
        return {}

    async def open(self, call: Call, size: int | None, single: bool = False) -> Document:
        """Return the reply to the command that made it."""
        size = FIRST_BATCH if size is None else size
        await self.fill(call, size)
        return self._reply(call, "firstBatch", size, single)

    async def advance(self, call: Call, size: int | None) -> Document:
        if self.more and (size is None or len(self.buffer) < size) and not self._is_full():
            await self.fill(call, size)
        return self._reply(call, "nextBatch", size, False)

    def close(self) -> None:
        OPEN_CURSORS.drop(self.id)
        self.id, self._closed = 0, True

    def _is_full(self) -> bool:
        return sum(map(len, self.buffer)) >= BATCH_BYTES

    def _reply(self, call: Call, name: str, size: int | None, close: bool) -> Document:
        batch: list[RawBSONDocument] = []
        buffer, room = self.buffer, BATCH_BYTES
        while buffer and len(batch) != size:
            room -= len(buffer[0]) + _ELEMENT_BYTES
            if room < 0 and batch:
                break
            batch.append(RawBSONDocument(buffer.popleft()))
        if close or self._closed or not (buffer or self.more):
            self.close()
        else:
            self.id = self.id or secrets.randbits(62) + 1
            deadline = monotonic() + self._patience
            OPEN_CURSORS.put(self.id, self, deadline, sum(map(len, buffer)))
        cursor = {name: batch, "id": Int64(self.id), "ns": self.namespace}
        return {"cursor": cursor | self.position()}


#: The cursors of this process that have more to give, by id.
OPEN_CURSORS: Leases[int, Cursor] = Leases("cursors")


def first_batch_size(call: Call) -> int | None:
    return Fields(call.document("cursor"), "cursor", {"batchSize"}).count("batchSize")


async def listing(call: Call, namespace: str, documents: Iterable[Document]) -> Document:
    return await Cursor(call, namespace, map(dump_bson, documents)).open(
        call, first_batch_size(call)
    )
