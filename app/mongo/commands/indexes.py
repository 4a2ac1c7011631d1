"""These commands create, list and drop indexes."""

from functools import partial
from typing import Any, get_args

from app.access import Role
from app.mongo.call import Call
from app.mongo.cursors import listing
from app.mongo.errors import Mongo, Refused, unsupported
from app.mongo.fields import Fields
from app.mongo.table import Use, command
from app.service.core import destination
from app.service.indexing import create_index
from schemas.errors import Code
from schemas.extjson import show
from schemas.indexes import PRIMARY, PRIMARY_DEFINITION, CreateIndex, Direction, IndexDefinition
from schemas.validation import validate
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.query.numbers import whole
from storage.read.description import index_warnings
from storage.write.commands.indexes import DeclareIndex, DropIndex

#: This maps the members of an index's description to MongoDB's names, where the names differ.
_NAMES = {
    "keys": "key",
    "partial_filter": "partialFilterExpression",
    "expire_after_seconds": "expireAfterSeconds",
}
_FLAGS = ("unique", "sparse", "clustering")
_SPHERE_VERSION = "2dsphereIndexVersion"
_MEMBERS = {"name", *_NAMES.values(), *_FLAGS, "v", "ns", "background", _SPHERE_VERSION}


@command(
    "createIndexes", Role.ADMIN, "indexes commitQuorum ignoreUnknownIndexOptions", Use.TRANSACTION
)
async def create_indexes(call: Call) -> Document:
    wanted = list(map(_definition, call.required("indexes", list)))
    if not wanted:
        raise Refused(Mongo.BadValue, "createIndexes needs at least one index.")
    with call.service.store.snapshot() as snapshot:
        collection = snapshot.named_or_empty(call.collection).collection
    before = after = 1 + len(collection.definition.live_indexes)
    for index in wanted:
        if call.transaction is None:
            after += await create_index(call.service, call.collection, index, None)
            continue
        declared = await call.write(partial(_declare, call.collection, index))
        if declared.building is not None:
            message = "In a transaction, an index can be made only on an empty collection."
            raise Refused(Mongo.OperationNotSupportedInTransaction, message)
        after += declared.created
    note = " ".join(warning for index in wanted for warning in index_warnings(collection, index))
    return {
        "numIndexesBefore": before,
        "numIndexesAfter": after,
        "createdCollectionAutomatically": not collection.id,
    } | ({"note": note} if note else {})


@command("listIndexes", Role.READ, "cursor includeBuildUUIDs")
async def list_indexes(call: Call) -> Document:
    return await listing(call, call.namespace, map(index_document, _existing(call)))


@command("dropIndexes deleteIndexes", Role.ADMIN, "index")
async def drop_indexes(call: Call) -> Document:
    existing, chosen = _existing(call), call.raw.get("index")
    if chosen == "*":
        names = [index.name for index in existing[1:]]
    else:
        names = [_name(existing, each) for each in (chosen if type(chosen) is list else [chosen])]
    for name in names:
        await call.service.submit(DropIndex(call.collection, name))
    return {"nIndexesWas": len(existing)}


def index_document(index: IndexDefinition) -> Document:
    described = {_NAMES.get(name, name): value for name, value in index.as_document().items()}
    spatial = {_SPHERE_VERSION: 3} if "2dsphere" in described["key"].values() else {}
    return {"v": 2, "key": described["key"], **described, **spatial}


def _definition(raw: Any) -> IndexDefinition:
    fields = Fields(raw, "an index", _MEMBERS)
    keys = {}
    for path, kind in fields.required("key", dict).items():
        if "$**" in path or (type(kind) is str and kind not in get_args(Direction)):
            raise unsupported(f"A {'wildcard' if '$**' in path else show(kind)} index")
        keys[path] = whole(kind) or kind
    if keys == {"_id": 1} and not any(map(fields.flag, _FLAGS)):
        return PRIMARY_DEFINITION  # An index on `_id` is the primary index, whatever its name.
    members = {
        "keys": keys,
        "name": fields.optional("name", str),
        "partial_filter": fields.optional("partialFilterExpression", dict),
        "expire_after_seconds": fields.integer("expireAfterSeconds"),
        **{flag: fields.flag(flag) for flag in _FLAGS},
    }
    return validate(CreateIndex, members, Code.BAD_DEFINITION).definition()


def _declare(name: str, index: IndexDefinition, snapshot: Snapshot) -> DeclareIndex:
    return DeclareIndex(destination(snapshot, name)[0], index)


def _existing(call: Call) -> list[IndexDefinition]:
    with call.service.store.snapshot() as snapshot:
        definition = snapshot.catalog.named(call.collection).definition
    return [PRIMARY_DEFINITION, *definition.live_indexes]


def _name(existing: list[IndexDefinition], chosen: Any) -> str:
    """Return the name of the index to drop, which `chosen` gives by name or by key pattern."""
    keys = tuple(chosen.items()) if type(chosen) is dict else None
    for index in existing:
        if index.name == chosen or index.keys == keys:
            if index.name == PRIMARY:
                raise Refused(Mongo.InvalidOptions, "The _id index cannot be dropped.")
            return index.name
    raise Refused(Mongo.IndexNotFound, f"index not found: {show(chosen)}", 404)
