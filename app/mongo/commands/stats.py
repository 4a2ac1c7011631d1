"""These commands describe the server and its data. They report only what Lodestore counts."""

import os
import socket
from functools import partial
from time import monotonic
from typing import Any

from bson import Int64
from bson.datetime_ms import DatetimeMS

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.collections import names_in
from app.mongo.commands.handshake import VERSION
from app.mongo.commands.indexes import index_document
from app.mongo.cursors import OPEN_CURSORS
from app.mongo.errors import Refused
from app.mongo.fields import Fields, members
from app.mongo.table import COMMANDS, Use, command
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document, now_ms
from storage.admin.checker import index_faults
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.read.description import index_bytes


@command("collStats collstats", Role.READ, "scale:number verbose:flag")
async def collection_stats(call: Call) -> Document:
    stats = await call.service.read(
        lambda snapshot: _storage(snapshot.named_or_empty(call.collection), call)
    )
    return {"ns": call.namespace, **stats}


def _collection_stats_stage(call: Call, spec: Any, snapshot: Snapshot) -> list[Document]:
    if type(spec) is not dict:
        raise Refused(5447000, f"$collStats takes an object, not {show(spec)}.")
    options = Fields(spec, "$collStats", members("storageStats:object count:object"))
    records = snapshot.named(call.collection)
    stats: Document = {"ns": call.namespace, **_here_and_now()}
    if "storageStats" in spec:
        scaled = Fields(options.document("storageStats"), "storageStats", members("scale:number"))
        stats["storageStats"] = _storage(records, scaled)
    return [stats | ({"count": records.totals.count} if "count" in spec else {})]


def _index_stats_stage(call: Call, spec: Any, snapshot: Snapshot) -> list[Document]:
    """Lodestore does not count the uses of an index, so there is no `accesses`."""
    if spec != {}:
        raise Refused(28803, f"$indexStats takes {{}}, not {show(spec)}.")
    collection = snapshot.named_or_empty(call.collection).collection
    listed = map(index_document, collection.definition.listed_indexes if collection.id else ())
    return [
        {"name": it["name"], "key": it["key"], "host": socket.gethostname(), "spec": it}
        for it in listed
    ]


def _plan_cache_stage(call: Call, spec: Any, snapshot: Snapshot) -> list[Document]:
    """List no plans: only a choice among competing plans would be listed, and none of those is kept."""
    if spec != {}:
        raise Refused(Mongo.FailedToParse, f"$planCacheStats takes {{}}, not {show(spec)}.")
    return []


def _sessions_stage(call: Call, spec: Any, snapshot: Snapshot) -> list[Document]:
    """List only the caller's session. The server keeps no list, since a session holds nothing."""
    Fields(spec, "$listLocalSessions", members("allUsers:bool users:array"))
    return (
        [{"_id": call.raw["lsid"], "lastUse": DatetimeMS(now_ms())}] if "lsid" in call.raw else []
    )


#: Each of these makes the documents of a pipeline that starts with it.
STATS_STAGES = {
    "$collStats": _collection_stats_stage,
    "$indexStats": _index_stats_stage,
    "$listLocalSessions": _sessions_stage,
    "$planCacheStats": _plan_cache_stage,
}


@command("validate", Role.ADMIN, None)
async def validate(call: Call) -> Document:
    """Compare each index with the records, as `lodestore check` does."""

    def check(snapshot: Snapshot) -> Document:
        records = snapshot.named(call.collection)
        errors = [fault for part in records.gather(index_faults) for fault in part]
        count = len(records.collection.definition.listed_indexes)
        totals = {"nrecords": records.totals.count, "nIndexes": count}
        return {
            "ns": call.namespace,
            **totals,
            "valid": not errors,
            "warnings": [],
            "errors": errors,
        }

    return await call.service.read(check, call.timeout_ms, call.client)


@command("dbStats dbstats", Role.READ, "scale:number freeStorage:flag")
async def database_stats(call: Call) -> Document:
    return await call.service.read(partial(_database_stats, call))


def _database_stats(call: Call, snapshot: Snapshot) -> Document:
    names = names_in(snapshot, call.database)
    every = [snapshot.named(name) for name in names if not snapshot.catalog.is_view(name)]
    count, size = sum(r.totals.count for r in every), sum(r.totals.bytes for r in every)
    indexes = sum(sum(index_bytes(records).values()) for records in every)
    scale = _scale(call)
    return {
        "db": call.database,
        "collections": len(every),
        "views": len(names) - len(every),
        "objects": count,
        "avgObjSize": size / (count or 1),
        "dataSize": size / scale,
        "storageSize": size / scale,
        "indexes": sum(len(r.collection.definition.listed_indexes) for r in every),
        "indexSize": indexes / scale,
        "totalSize": (size + indexes) / scale,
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
    totals, scale, cap = records.totals, _scale(options), records.collection.options
    indexes = index_bytes(records) if records.collection.id else {}
    return {
        "count": totals.count,
        "size": totals.bytes // scale,
        "avgObjSize": totals.bytes // (totals.count or 1),
        "storageSize": totals.bytes // scale,
        "nindexes": len(indexes),
        "indexSizes": {name: size // scale for name, size in indexes.items()},
        "totalIndexSize": sum(indexes.values()) // scale,
        "capped": bool(cap.cap_bytes),
        **({"max": cap.cap_count, "maxSize": cap.cap_bytes // scale} if cap.cap_bytes else {}),
        "sharded": bool(cap.placement and cap.placement.sharded),
        "scaleFactor": scale,
    }


def _scale(options: Fields) -> int:
    if (scale := options.integer("scale")) is not None and scale < 1:
        raise Refused(Mongo.BadValue, f"A scale is at least 1, not {scale}.")
    return scale or 1


def _here_and_now() -> Document:
    return {"host": socket.gethostname(), "localTime": DatetimeMS(now_ms())}
