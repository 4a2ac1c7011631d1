"""A *multi-write* changes any number of documents in parts, so that other writes go on meanwhile.

The matching documents are found once, in one snapshot, so no document is changed twice even if the
write moves it within an index. Each part is atomic, and changes only those of its documents that
still match.
"""

from collections.abc import AsyncIterator, Callable
from itertools import islice
from time import monotonic

import msgspec
from msgspec.structs import replace

from app.service.core import Service
from schemas.errors import Code, Problem
from storage.engine.store import Snapshot
from storage.write.commands.updates import DeleteWhere, UpdateWhere
from storage.write.outcomes import Result

_PART_KEYS = 500


async def write_in_parts(
    service: Service, prepare: Callable[[Snapshot], UpdateWhere | DeleteWhere], timeout_ms: float
) -> AsyncIterator[Result]:
    """Run a multi-write, and yield the result of each part."""
    deadline = monotonic() + timeout_ms / 1000

    def find(snapshot: Snapshot) -> list[bytes]:
        """Return the matching keys of each part, packed so as to take a third of the memory."""
        write = prepare(snapshot)
        with write.where.applied(records := snapshot.named_or_empty(write.target.name)):
            selection = write.where.selection(records)
            keys = map(selection.key, selection.unordered())
            parts = iter(lambda: sorted(islice(keys, _PART_KEYS)), [])
            return list(map(msgspec.msgpack.encode, parts))

    async def send(among: list[bytes] | None) -> Result:
        def narrowed(snapshot: Snapshot) -> UpdateWhere | DeleteWhere:
            write = prepare(snapshot)
            write = replace(write, where=replace(write.where, among=among))
            if among is not None and isinstance(write, UpdateWhere):
                write.upsert = False
            return write

        if monotonic() > deadline:
            raise Problem(Code.TIMEOUT, f"The write ran past its time limit of {timeout_ms} ms.")
        return await service.write(narrowed)

    await service.prepare_to_read()
    matched = 0
    # Even if nothing matches, one empty part is sent, so that an invalid update is refused.
    for packed in await service.read(find, timeout_ms) or [msgspec.msgpack.encode([])]:
        waiting = [msgspec.msgpack.decode(packed)]
        while waiting:
            keys = waiting.pop()
            try:
                result = await send(keys)
            except Problem as problem:
                if problem.code is not Code.LIMIT_EXCEEDED or len(keys) < 2:
                    raise
                waiting += keys[len(keys) // 2 :], keys[: len(keys) // 2]
            else:
                matched += result.count
                yield result
    with service.store.snapshot() as snapshot:
        upserts = isinstance(write := prepare(snapshot), UpdateWhere) and write.upsert
    if upserts and not matched:
        yield await send(None)
