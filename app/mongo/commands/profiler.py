"""MongoDB's profiler, which records a database's commands in its collection `system.profile`."""

from contextlib import suppress
from functools import partial

from bson.datetime_ms import DatetimeMS

from app.access import Role
from app.mongo.call import Call, collection_of
from app.mongo.errors import Refused
from app.mongo.statements import inserter
from app.mongo.table import Use, command
from schemas.definitions import Options
from schemas.error_numbers import Mongo
from schemas.errors import Problem
from schemas.keys import PROFILE
from schemas.values import Document, now_ms
from storage.write.commands.collections import Create

_CAP_BYTES = 1 << 20
#: Of a larger command, only the name is recorded.
_COMMAND_BYTES = 50 << 10
_OPS = {
    "find": "query",
    "getMore": "getmore",
    "insert": "insert",
    "update": "update",
    "delete": "remove",
}
_LEFT_OUT = ("lsid", "documents", "updates", "deletes")


@command("profile", Role.ADMIN, "slowms:number", Use.LOCAL)
async def profile(call: Call) -> Document:
    """Level 1 records the slow commands, and level 2 all. Any other but 0 only asks for the level."""
    call.client.grant.require_whole_server()
    if (level := call.integer("profile")) is None:
        raise Refused(Mongo.BadValue, "profile takes a level: 0, 1, 2 or -1.")
    levels = call.server.profiling
    was, slow_ms = levels.get(call.database, (0, int(call.service.settings.slow_query_ms)))
    if level in (0, 1, 2):
        wanted_ms = call.integer("slowms")
        levels[call.database] = level, slow_ms if wanted_ms is None else wanted_ms
        await call.ask_other_workers()
    return {"was": was, "slowms": slow_ms, "sampleRate": 1.0}


async def record(call: Call, seconds: float) -> None:
    """Record a command that has succeeded, if its database's level asks for that."""
    level, slow_ms = call.server.profiling[call.database]
    if not level or (level == 1 and seconds * 1000 < slow_ms) or call.owner == "profile":
        return
    names = [call.owner] if call.size > _COMMAND_BYTES else call.raw
    entry = {
        "op": _OPS.get(call.owner, "command"),
        "ns": f"{call.database}.{call.raw['collection']}"
        if call.owner == "getMore"
        else call.namespace,
        "command": {
            name: call.raw[name] for name in names if name not in _LEFT_OUT and name[0] != "$"
        },
        "millis": round(seconds * 1000),
        "ts": DatetimeMS(now_ms()),
    }
    service = call.server.service  # The caller's own key need not reach this collection.
    name = collection_of(f"{call.database}.{PROFILE}")
    with suppress(Problem):  # The command has succeeded, whether or not there is room to say so.
        with service.store.snapshot() as snapshot:
            is_missing = name not in snapshot.catalog.live
        if is_missing:
            await service.submit(Create(name, options=Options(cap_bytes=_CAP_BYTES)))
        await service.write_to(name, partial(inserter, entry))
