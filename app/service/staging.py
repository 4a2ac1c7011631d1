"""A *staged* collection is filled while it is hidden, and then takes the place of a live one."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from msgspec import msgpack

from app.service.core import Service
from app.service.groups.member import Groups
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.fields import Schema
from schemas.placement import MAIN
from schemas.values import Document
from storage.codec import documents
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection, schema_bytes
from storage.read.description import describe
from storage.write.batch import WriteRequest
from storage.write.commands.collections import StageCollection, Unstage
from storage.write.commands.groups import Renew
from storage.write.commands.schemas import Convert, Progress, Seal, StageSchema, Swap
from storage.write.commands.target import Target

_ATTEMPTS = 3
_RENEW_SECONDS = 4


@asynccontextmanager
async def staged(service: Service, command: StageCollection | StageSchema) -> AsyncIterator[Target]:
    """Yield a new staged collection, and drop it if the block fails."""
    target = Target(command.target.name, (await service.submit(command)).collection)
    try:
        async with renewed(service, target.id):
            yield target
    except BaseException:
        with suppress(Problem):  # If this fails, maintenance drops the idle collection.
            await service.submit(Unstage(target))
        raise


@asynccontextmanager
async def renewed(service: Service, collection: int) -> AsyncIterator[None]:
    """Keep `main` from abandoning work on a collection, which it does not see in other groups."""

    async def renew(groups: Groups) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            if groups.are_several:
                await groups.host.send(MAIN, WriteRequest(Renew(collection)))

    task = service.groups and asyncio.create_task(renew(service.groups))
    try:
        yield
    finally:
        if task:
            task.cancel()


async def in_each_holder(
    service: Service, collection: Target, work: Callable[[str], Awaitable[object]]
) -> None:
    """Do some work for all the groups of a collection at once. The first failure ends it for all."""
    tasks = [asyncio.ensure_future(work(group)) for group in await service.holders(collection)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def change_schema(service: Service, name: str, schema: Schema, drop: list[str]) -> Document:
    """Give a collection a new schema, and return its description.

    The change starts again if the collection is replaced meanwhile, or its indexes change.
    """
    encoded, attempts = schema_bytes(schema), _ATTEMPTS
    while True:
        await service.consistency.catch_up()
        with service.store.snapshot() as snapshot:
            collection = snapshot.named(name).collection
        if collection.definition.schema == encoded and schema.paths().keys().isdisjoint(drop):
            return await service.read(lambda it: describe(it, name))
        _require_possible(collection, schema, drop)
        try:
            return await _convert(service, Target(name, collection.id), encoded, drop)
        except Problem as problem:
            attempts -= 1
            if problem.code is not Code.COLLECTION_CHANGED or not attempts:
                raise


async def _convert(service: Service, target: Target, schema: bytes, drop: list[str]) -> Document:
    async with staged(service, StageSchema(target, schema)) as copy:
        is_in_main = await service.holders(copy) == [MAIN]
        progress = defaultdict[str, Progress](Progress)

        async def convert(group: str) -> bytes:
            while True:
                command = Convert(target, copy, drop, progress[group], swaps=is_in_main)
                step = await service.submit(command, None, group)
                if not (step.created and is_in_main):
                    progress[group] = msgpack.decode(step.document, type=Progress)
                if step.created:
                    return step.document

        if is_in_main:
            return documents.unpack(await convert(MAIN))
        await in_each_holder(service, copy, convert)
        await service.submit(Seal(target, copy))
        await in_each_holder(service, copy, convert)
        await service.submit(Swap(target, copy))
    return await service.read(lambda it: describe(it, target.name))


def _require_possible(collection: Collection, new: Schema, drop: list[str]) -> None:
    if not isinstance(collection.codec, RowCodec):
        raise _bad(
            f"{show(collection.name)} has no schema to change. Export it, and import the file into a "
            "typed collection."
        )
    old = collection.codec.layout.schema
    if new.key != old.key or old.key in drop:
        raise _bad(f"The key makes each record's _id, so it must stay {show(old.key)}.")
    paths, kept = old.paths(), {*new.paths(), *drop}
    if unknown := [path for path in drop if path not in paths]:
        raise _bad(f"drop names {show(unknown[0])}, which is no field of the present schema.")
    dropped = tuple(f"{path}." for path in drop)
    if lost := [path for path in paths if path not in kept and not path.startswith(dropped)]:
        raise _bad(f"The new schema lacks {show(lost[0])}. To lose its values, name it in drop.")


def _bad(detail: str) -> Problem:
    return Problem(Code.BAD_DEFINITION, detail)
