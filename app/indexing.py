"""Building an index beside other reads and writes.

The worker reads the records a part at a time, and sorts each part's keys into the index's order, so
that the writer fills neighbouring pages. In the order of their ids, each would dirty a page.
"""

from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec.structs import replace

from app.service import Service, destination
from schemas.errors import Problem
from schemas.indexes import IndexDefinition
from storage import budget
from storage.codec.entries import IndexCodec
from storage.commands.indexes import DeclareIndex, DropIndex, FillIndex, PublishIndex
from storage.commands.target import Target, changed
from storage.outcomes import Once
from storage.records import END
from storage.store import Snapshot

#: Sorted at once, which cannot pause for other requests.
_RUN_RECORDS = 100_000
#: Read from one snapshot, which keeps the writer from reusing pages while it is open.
_READ_RECORDS = 10_000
_FILL_RECORDS = 1000
_FILL_BYTES = 2 << 20
_SORTED_BYTES = 40

#: The head of a record's first entry, its key, and its size.
_Item = tuple[bytes, bytes, int]


async def create_index(
    service: Service, name: str, index: IndexDefinition, once: Once | None
) -> bool:
    """Returns once the index is usable, with whether it is new."""
    declared = await service.write(lambda s: DeclareIndex(destination(s, name)[0], index), once)
    if declared.building is None:
        return declared.created
    target = Target(name, declared.collection)
    index = replace(index, number=declared.building, state="building")
    try:
        await _fill(service, target, index)
        await service.submit(PublishIndex(target, index))
    except BaseException:
        with suppress(Problem):  # The writer also drops an index that is left idle.
            await service.submit(DropIndex(name, index.name, abandon=True))
        raise
    return True


async def _fill(service: Service, target: Target, index: IndexDefinition) -> None:
    start: bytes | None = b""
    while start is not None:
        run: list[_Item] = []
        while start is not None and len(run) < _RUN_RECORDS:
            items = await service.read(partial(_read, target, index, start))
            start = items[-1][1] + END if len(items) == _READ_RECORDS else None
            run += items
        run.sort()
        keys: list[bytes] = []
        size = 0
        for number, (_, key, record_bytes) in enumerate(run, 1):
            keys.append(key)
            size += record_bytes
            if len(keys) == _FILL_RECORDS or size >= _FILL_BYTES or number == len(run):
                await service.submit(FillIndex(target, index, keys))
                keys, size = [], 0


def _read(target: Target, index: IndexDefinition, start: bytes, snapshot: Snapshot) -> list[_Item]:
    collection = snapshot.catalog.by_id.get(target.id)
    if collection is None or collection.definition.state != "live":
        raise changed(target.name)
    records, codec = snapshot.records(collection), IndexCodec(index, collection.codec.casts)
    items = []
    for key, stored in islice(records.walk(start, END), _READ_RECORDS):
        budget.check()
        values = codec.entries(records.decode(stored)).values
        items.append((values[0][:_SORTED_BYTES] if values else b"", key, len(stored)))
    return items
