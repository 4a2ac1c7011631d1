"""These commands manage collections and databases. A database exists while it has a collection."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any

from bson import Binary, Int64

from app.access import Role
from app.mongo.call import Call, qualified
from app.mongo.commands.indexes import chosen_index, index_document
from app.mongo.cursors import listing
from app.mongo.errors import Refused
from app.mongo.fields import Fields, members
from app.mongo.table import Use, command
from schemas import extjson
from schemas.definitions import Options, split_name
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.placement import MAIN
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.query.arithmetic import to_double
from storage.query.collation import spec_of
from storage.read.description import shown_options
from storage.write.commands.collections import Configure, Create, Drop, Rename
from storage.write.commands.indexes import ConfigureIndex

_IMAGES = "changeStreamPreAndPostImages"
_RULES = (
    "validator:object validationLevel:text validationAction:text viewOn:text pipeline:array "
    f"{_IMAGES}:object"
)
_CHOICES = {
    "validationLevel": ("validation_level", ("strict", "moderate", "off")),
    "validationAction": ("validation_action", ("error", "warn")),
}
_INDEX_CHANGE = members("name:text keyPattern:object hidden:flag expireAfterSeconds:number")
_MAX_CAP_BYTES = 1 << 50


@command(
    "create",
    Role.ADMIN,
    f"idIndex capped:flag size:number max:number collation:object {_RULES}",
    Use.TRANSACTION,
)
async def create(call: Call) -> Document:
    name, changes = call.collection, _changes(call) | _cap(call, "size", "max")
    if call.flag("capped") != ("cap_bytes" in changes) or (
        "cap_count" in changes and not call.flag("capped")
    ):
        raise Refused(Mongo.InvalidOptions, "capped needs a size, and size and max need capped.")
    if "view_on" in changes:
        changes.setdefault("pipeline", b"[]")
    collation = b"" if (raw := call.raw.get("collation")) is None else spec_of(raw)
    await call.write(lambda _: Create(name, options=Options(**changes, collation=collation)))
    return {}


@command("collMod", Role.ADMIN, f"index:object cappedSize:number cappedMax:number {_RULES}")
async def modify(call: Call) -> Document:
    name, changes = call.collection, _changes(call) | _cap(call, "cappedSize", "cappedMax")
    with call.service.store.snapshot() as snapshot:
        options = snapshot.catalog.named(name).options
    if changes.keys() & {"validator", "validation_level", "validation_action"}:
        changes.setdefault("validation_level", options.validation_level or "strict")
        changes.setdefault("validation_action", options.validation_action or "error")
    index, reply = _index_change(call) if call.raw.get("index") is not None else (None, {})
    await call.service.submit(Configure(name, changes, index))
    return reply


def _changes(call: Call) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if (validator := call.raw.get("validator")) is not None:
        changes["validator"] = extjson.dumps_exact(validator) if validator else b""
    for member, (name, choices) in _CHOICES.items():
        if (choice := call.raw.get(member)) is not None:
            if choice not in choices:
                raise Refused(
                    Mongo.BadValue, f"{member} is one of {', '.join(choices)}, not {show(choice)}."
                )
            changes[name] = choice
    if (source := call.raw.get("viewOn")) is not None:
        if not source:
            raise Refused(Mongo.BadValue, "viewOn cannot be empty.")
        changes["view_on"] = source
    if (pipeline := call.raw.get("pipeline")) is not None:
        changes["pipeline"] = extjson.dumps_exact(pipeline)
    if (images := call.raw.get(_IMAGES)) is not None:
        changes["pre_images"] = Fields(images, _IMAGES, members("enabled:bool")).required(
            "enabled", bool
        )
    return changes


def _cap(call: Call, size: str, count: str) -> dict[str, Any]:
    changes = {}
    if (most := call.integer(size)) is not None:
        if not 0 < most <= _MAX_CAP_BYTES:
            raise Refused(Mongo.BadValue, f"{size} is from 1 to {_MAX_CAP_BYTES}, not {most}.")
        changes["cap_bytes"] = most
    if (most := call.integer(count)) is not None:
        if most >= 1 << 31:
            raise Refused(Mongo.BadValue, f"{count} is below 2^31, unlike {most}.")
        changes["cap_count"] = most if most > 0 else (1 << 31) - 1
    return changes


def _index_change(call: Call) -> tuple[ConfigureIndex, Document]:
    """Return the change of an index that `collMod` asks for, and what to reply once it is made."""
    fields = Fields(call.raw["index"], "index", _INDEX_CHANGE)
    chosen = [it for it in map(fields.raw.get, ("name", "keyPattern")) if it is not None]
    hidden, seconds = (
        fields.flag("hidden") if fields.raw.get("hidden") is not None else None,
        fields.integer("expireAfterSeconds"),
    )
    if fields.raw.get("expireAfterSeconds") is not None and math.isnan(
        to_double(fields.raw["expireAfterSeconds"])
    ):
        raise Refused(Mongo.InvalidOptions, "expireAfterSeconds cannot be NaN.")
    if len(chosen) != 1 or (hidden is None and seconds is None) or (seconds or 0) < 0:
        message = (
            "index takes a name or a keyPattern, and hidden or an expireAfterSeconds of at least 0."
        )
        raise Refused(Mongo.InvalidOptions, message)
    old, seconds = chosen_index(call, chosen[0]), seconds and min(seconds, (1 << 31) - 1)
    changed = {
        "hidden": (old.hidden, hidden),
        "expireAfterSeconds": (old.expire_after_seconds, seconds),
    }
    return ConfigureIndex(call.collection, old.name, hidden, seconds), {
        f"{name}_{when}": value
        for name, (before, after) in changed.items()
        if after not in (None, before)
        for when, value in (("old", before), ("new", after))
        if value is not None
    }


def _options(options: Options) -> Document:
    described: Document = {}
    if options.cap_bytes:
        described = {"capped": True, "size": options.cap_bytes} | (
            {"max": options.cap_count} if options.cap_count else {}
        )
    if options.view_on:
        described = {"viewOn": options.view_on, "pipeline": extjson.loads(options.pipeline)}
    if options.validator:
        described["validator"] = extjson.loads(options.validator)
    if options.pre_images:
        described[_IMAGES] = {"enabled": True}
    for member, (name, _) in _CHOICES.items():
        if choice := getattr(options, name):
            described[member] = choice
    return described | (
        {"collation": extjson.loads(options.collation)} if options.collation else {}
    )


@command("drop", Role.ADMIN)
async def drop(call: Call) -> Document:
    with _if_it_exists():
        with call.service.store.snapshot() as snapshot:
            count = len(snapshot.catalog.named(call.collection).definition.listed_indexes)
        await call.service.submit(Drop(call.collection))
        return {"nIndexesWas": count, "ns": call.namespace}
    return {}


@command("dropDatabase", Role.ADMIN)
async def drop_database(call: Call) -> Document:
    for name in await call.service.read(lambda snapshot: names_in(snapshot, call.database)):
        with _if_it_exists():
            await call.service.submit(Drop(name))
    return {}


@command("renameCollection", Role.ADMIN, "to:text dropTarget:bool! stayTemp:bool")
async def rename(call: Call) -> Document:
    name, to = (qualified(call.required(member, str)) for member in (call.owner, "to"))
    if name == to:
        raise Refused(Mongo.IllegalOperation, "A collection cannot be renamed to itself.")
    await call.service.submit(Rename(name, to, call.flag("dropTarget")))
    return {}


@command(
    "listCollections",
    Role.READ,
    "filter:object nameOnly:bool authorizedCollections:bool cursor:object",
)
async def list_collections(call: Call) -> Document:
    def describe(snapshot: Snapshot, name: str) -> Document:
        definition = snapshot.catalog.live[name].definition
        kind = "view" if definition.options.view_on else "collection"
        described = {
            "name": split_name(name)[1],
            "type": kind,
            "options": _options(shown_options(snapshot, definition)),
        }
        if definition.options.view_on:
            return described | {"info": {"readOnly": True}}
        atlas = snapshot.catalog.atlas
        epoch = (atlas.groups[MAIN] if atlas else snapshot.catalog.stamp).epoch
        identity = f"{epoch}-{definition.identity}"
        uuid = Binary(blake2b(identity.encode(), digest_size=16).digest(), 4)
        primary = index_document(definition.listed_indexes[0])
        return described | {"info": {"readOnly": False, "uuid": uuid}, "idIndex": primary}

    def read(snapshot: Snapshot) -> list[Document]:
        found = [describe(snapshot, name) for name in names_in(snapshot, call.database)]
        return call.transform(snapshot, _narrowing(call, "type"), found)

    namespace = f"{call.database}.$cmd.listCollections"
    return await listing(call, namespace, await call.service.read(read))


@command("listDatabases", Role.READ, "filter:object nameOnly:flag authorizedDatabases:bool")
async def list_databases(call: Call) -> Document:
    needs_sizes = not call.flag("nameOnly") or call.document("filter").keys() - {"name"}

    def read(snapshot: Snapshot) -> list[Document]:
        sizes: dict[str, int] = {}
        for name, collection in snapshot.catalog.live.items():
            database = split_name(name)[0]
            size = snapshot.records(collection).totals.bytes if needs_sizes else 0
            sizes[database] = sizes.get(database, 0) + size
        found = [
            {"name": name, "sizeOnDisk": Int64(size), "empty": not size}
            for name, size in sorted(sizes.items())
        ]
        return call.transform(snapshot, _narrowing(call), found)

    databases = await call.service.read(read)
    total = sum(database.get("sizeOnDisk", 0) for database in databases)
    return {"databases": databases} | ({} if call.flag("nameOnly") else {"totalSize": Int64(total)})


def names_in(snapshot: Snapshot, database: str) -> list[str]:
    return sorted(name for name in snapshot.catalog.live if split_name(name)[0] == database)


def _narrowing(call: Call, *beside_name: str) -> list[Document]:
    names = [{"$project": dict.fromkeys(("name", *beside_name), 1)}] * call.flag("nameOnly")
    return [{"$match": call.document("filter")}, *names]


@contextmanager
def _if_it_exists() -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        if problem.code is not Code.COLLECTION_NOT_FOUND:
            raise
