"""Makes a server shard every collection that a client creates, or that a write would create.

A collection that cannot be sharded, since it has a collation or gets a unique index, is placed whole.
"""

import asyncio

from msgspec.structs import replace

from app.service.groups.router import Router
from schemas.placement import MAIN, Placement
from storage.write.commands.bulk import Bulk
from storage.write.commands.collections import Configure, Create
from storage.write.commands.documents import Insert, Load, Save
from storage.write.commands.indexes import DeclareIndex
from storage.write.commands.merging import Merge

SHARDED, WHOLE = Placement(True), Placement(False, 0)
route = Router.route


def creates(command):
    is_writing = isinstance(command, Insert | Load | Save | Merge | DeclareIndex)
    return (is_writing or getattr(command, "upsert", False)) and not command.target.id


async def sharding(router, request, group):
    command, host = request.command, router._host
    if isinstance(command, Create) and not (command.options.cap_bytes or command.options.view_on):
        placement = command.options.placement or (WHOLE if command.options.collation else SHARDED)
        command.options = replace(command.options, placement=placement)
    for write in command.writes if isinstance(command, Bulk) else [command]:
        if creates(write) and write.target.name not in host.catalog().live:
            await router.route(
                replace(request, command=Create(write.target.name), idempotency_key=None), None
            )
    if isinstance(command, DeclareIndex) and command.index.unique:
        name = command.target.name
        if name in (live := host.catalog().live) and live[name].options.placement == SHARDED:
            await host.submit(MAIN, Configure(name, {}, None, True, WHOLE))
            await host.catch_up(host.own)
            while len(host.catalog().live[name].definition.spread.holders) > 1:
                await asyncio.sleep(0.05)
    return await route(router, request, group)


Router.route = sharding
