"""This module builds an index while other reads and writes go on."""

from contextlib import suppress

from msgspec.structs import replace

from app.service.core import Service, destination
from schemas.errors import Problem
from schemas.indexes import IndexDefinition
from storage.write.commands.indexes import DeclareIndex, DropIndex, FillIndex, PublishIndex
from storage.write.commands.target import Target
from storage.write.outcomes import IdempotencyKey


async def create_index(
    service: Service, name: str, index: IndexDefinition, idempotency_key: IdempotencyKey | None
) -> bool:
    """Build an index, wait until it is usable, and return whether it is new."""
    declared = await service.write(
        lambda s: DeclareIndex(destination(s, name)[0], index), idempotency_key
    )
    if declared.building is None:
        return declared.created
    target = Target(name, declared.collection)
    index = replace(index, number=declared.building, state="building")
    try:
        start = b""
        while start := (await service.submit(FillIndex(target, index, start))).document:
            pass
        await service.submit(PublishIndex(target, index))
    except BaseException:
        with suppress(Problem):  # If this fails, maintenance drops the idle, unfinished index.
            await service.submit(DropIndex(name, index.name, abandon=True))
        raise
    return True
