"""These commands describe the server and its data. They report only what Lodestore counts."""

import os
import socket
from time import monotonic
from typing import Any

from bson import Int64
from bson.datetime_ms import DatetimeMS

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.collections import names_in
from app.mongo.commands.handshake import VERSION
from app.mongo.cursors import OPEN_CURSORS, listing
from app.mongo.errors import Mongo, Refused
from app.mongo.fields import Fields
from app.mongo.table import COMMANDS, Use, command
from schemas.values import Document, now_ms
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.read.description import index_bytes


@command("collStats collstats", Role.READ, "scale verbose")
async def collection_stats(call: Call) -> Document:
    stats = await call.service.read(
        lambda snapshot: _storage(snapshot.named_or_empty(call.collection), call)
    )
    return {"ns": call.namespace, **stats}


async def collection_stats_stage(call: Call, spec: Any, stages: list[Any]) -> Document:
    """Answer a pipeline that starts with `$collStats`."""
    options = Fields(spec, "$collStats", {"storageStats", "count"})

    def read(snapshot: Snapshot) -> list[Document]:
        records = snapshot.named(call.collection)
        stats: Document = {"ns": call.namespace, **_here_and_now()}
        if "storageStats" in spec:
            scaled = Fields(options.document("storageStats"), "storageStats", {"scale"})
            stats["storageStats"] = _storage(records, scaled)
        if "count" in spec:
            stats["count"] = records.totals.count
        return call.transform(snapshot, stages, [stats])

    return await listing(call, call.namespace, await call.service.read(read))


@command("dbStats dbstats", Role.READ, "scale freeStorage")
async def database_stats(call: Call) -> Document:
    with call.service.store.snapshot() as snapshot:
        every = [snapshot.named(name) for name in names_in(snapshot, call.database)]
        count, size = sum(r.totals.count for r in every), sum(r.totals.bytes for r in every)
    scale = _scale(call)
    return {
        "db": call.database,
        "collections": len(every),
        "views": 0,
        "objects": count,
        "avgObjSize": size / (count or 1),
        "dataSize": size / scale,
        "storageSize": size / scale,
        "indexes": sum(1 + len(r.collection.definition.live_indexes) for r in every),
        "scaleFactor": scale,
    }


@command("serverStatus", Role.READ, None, Use.LOCAL)
async def server_status(call: Call) -> Document:
    server = call.server
    uptime = monotonic() - server.started
    connections, cursors = server.connections, len(OPEN_CURSORS)
    unfinished = sum(not each.committed for _, each in server.transactions.open.items())
    for other in await call.ask_other_workers():
        connections += other["connections"]["current"]
        cursors += other["metrics"]["cursor"]["open"]["total"]
        unfinished += other["transactions"]["currentOpen"]
    return {
        **_here_and_now(),
        "version": VERSION,
        "process": "lodestore",
        "pid": Int64(os.getpid()),
        "uptime": uptime,
        "uptimeMillis": Int64(uptime * 1000),
        "connections": {"current": connections},
        "storageEngine": {"name": "lmdb", "persistent": True},
        "transactions": {"currentOpen": unfinished},
        "metrics": {"cursor": {"open": {"total": cursors}}},
    }


@command("getParameter", Role.READ, None, Use.LOCAL)
async def get_parameter(call: Call) -> Document:
    settings = call.service.settings
    parameters = {
        "featureCompatibilityVersion": {"version": VERSION.rpartition(".")[0]},
        "transactionLifetimeLimitSeconds": settings.transaction_seconds,
        "cursorTimeoutMillis": settings.cursor_seconds * 1000,
        "enableTestCommands": False,
    }
    chosen = {n: v for n, v in parameters.items() if n in call.raw or call.argument == "*"}
    if not chosen:
        raise Refused(Mongo.InvalidOptions, f"The parameters are {', '.join(parameters)}.")
    return chosen


@command("getCmdLineOpts", Role.READ, use=Use.LOCAL)
async def command_line(call: Call) -> Document:
    """Report no options: Lodestore has none of MongoDB's, and its own may hold access keys."""
    return {"argv": ["lodestore"], "parsed": {}}


@command("getLog", Role.READ, use=Use.LOCAL)
async def startup_warnings(call: Call) -> Document:
    """Report no startup warnings, which mongosh asks for. No other log can be read back."""
    if call.argument != "startupWarnings":
        raise Refused(Mongo.CommandNotSupported, "Reading the log is not supported.")
    return {"totalLinesWritten": 0, "log": []}


@command("listCommands", Role.ANYONE)
async def list_commands(call: Call) -> Document:
    commands = {c.name: {"requiresAuth": c.role is not Role.ANYONE} for c in COMMANDS.values()}
    return {"commands": dict(sorted(commands.items()))}


def _storage(records: Records, options: Fields) -> Document:
    totals, scale = records.totals, _scale(options)
    indexes = index_bytes(records) if records.collection.id else {}
    return {
        "count": totals.count,
        "size": totals.bytes // scale,
        "avgObjSize": totals.bytes // (totals.count or 1),
        "storageSize": totals.bytes // scale,
        "nindexes": len(indexes),
        "indexSizes": {name: size // scale for name, size in indexes.items()},
        "totalIndexSize": sum(indexes.values()) // scale,
        "capped": False,
        "sharded": False,
        "scaleFactor": scale,
    }


def _scale(options: Fields) -> int:
    return options.count("scale") or 1


def _here_and_now() -> Document:
    return {"host": socket.gethostname(), "localTime": DatetimeMS(now_ms())}
