"""This module builds an index while other reads and writes go on."""

from contextlib import suppress

from app.service.core import Service, destination
from app.service.staging import in_each_holder, renewed
from schemas.errors import Problem
from schemas.indexes import IndexDefinition
from storage.write.commands.indexes import (
    AbandonIndex,
    DeclareIndex,
    FillIndex,
    PublishIndex,
    being_built,
)
from storage.write.commands.target import Target
from storage.write.outcomes import IdempotencyKey


async def create_index(
    service: Service, name: str, index: IndexDefinition, idempotency_key: IdempotencyKey | None
) -> bool:
    """Build an index, wait until it is usable, and return whether it is new."""
    declared = await service.write(
        lambda s: DeclareIndex(destination(s, name)[0], index), idempotency_key
    )
    if (building := being_built(index, declared)) is None:
        return declared.created
    target = Target(name, declared.collection)

    async def fill(group: str) -> None:
        start = b""
        while start := (
            await service.submit(FillIndex(target, building, start), None, group)
        ).document:
            pass

    try:
        async with renewed(service, target.id):
            await in_each_holder(service, target, fill)
        await service.submit(PublishIndex(target, building))
    except BaseException:
        with suppress(Problem):  # If this fails, maintenance drops the idle, unfinished index.
            await service.submit(AbandonIndex(target.id, building))
        raise
    return True
