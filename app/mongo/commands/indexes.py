"""These commands create, list and drop indexes."""

import math
from functools import partial
from typing import Any

from msgspec.structs import replace

from app.access import Role
from app.mongo.call import Call
from app.mongo.cursors import listing
from app.mongo.errors import Refused, unsupported
from app.mongo.fields import Fields, members
from app.mongo.table import Use, command
from app.service.core import destination
from app.service.indexing import create_index
from schemas import extjson
from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.extjson import show
from schemas.indexes import PRIMARY, PRIMARY_DEFINITION, CreateIndex, IndexDefinition
from schemas.validation import validate
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.collation import spec_of
from storage.query.numbers import clamped, whole
from storage.read.description import index_warnings
from storage.write.commands.indexes import DeclareIndex, DropIndex

#: This maps the members of an index's description to MongoDB's names, where the names differ.
_NAMES = {
    "keys": "key",
    "partial_filter": "partialFilterExpression",
    "expire_after_seconds": "expireAfterSeconds",
    "wildcard_projection": "wildcardProjection",
}
_FLAGS = ("unique", "sparse", "clustering", "hidden")
_SPHERE_VERSION = "2dsphereIndexVersion"
_MEMBERS = members(
    "name:text! key:object! partialFilterExpression:object! wildcardProjection:object! "
    "expireAfterSeconds weights default_language:text! language_override:text! textIndexVersion "
    f"unique:flag! sparse:flag! clustering:flag! hidden:bool! "
    f"collation:object! v:number! ns background:flag! {_SPHERE_VERSION} "
    "min:number! max:number! bits:number! coarsestIndexedLevel:number! finestIndexedLevel:number!"
)
_TEXT_OPTIONS = {"weights", "default_language", "language_override"}


@command(
    "createIndexes",
    Role.ADMIN,
    "indexes:array commitQuorum ignoreUnknownIndexOptions",
    Use.TRANSACTION,
)
async def create_indexes(call: Call) -> Document:
    name, wanted = call.collection, list(map(_definition, call.required("indexes", list)))
    if not wanted:
        raise Refused(Mongo.BadValue, "createIndexes needs at least one index.")
    with call.service.store.snapshot() as snapshot:
        collection = snapshot.named_or_empty(name).collection
    before = after = len(collection.definition.listed_indexes)
    for index in wanted:
        if call.transaction is None:
            after += await create_index(call.service, name, index, None)
            continue
        declared = await call.write(partial(_declare, name, index))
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


@command("listIndexes", Role.READ, "cursor:object includeBuildUUIDs")
async def list_indexes(call: Call) -> Document:
    return await listing(call, call.namespace, map(index_document, _existing(call)))


@command("dropIndexes deleteIndexes", Role.ADMIN, "index")
async def drop_indexes(call: Call) -> Document:
    chosen = call.raw.get("index")
    each: list[Any] = chosen if type(chosen) is list else [chosen]
    if chosen is None or not all(
        type(it) is str or (it is chosen and type(it) is dict) for it in each
    ):
        number = Mongo.IDLFailedToParse if chosen is None else Mongo.TypeMismatch
        raise Refused(number, "dropIndexes takes an index's name or keys, or an array of names.")
    existing = _existing(call)
    if chosen == "*":
        names = [index.name for index in existing[1:]]
    else:
        names = [_chosen(existing, it).name for it in each]
    if PRIMARY in names:
        raise Refused(Mongo.InvalidOptions, "The _id index cannot be dropped.")
    for name in names:
        await call.service.submit(DropIndex(call.collection, name))
    return {"nIndexesWas": len(existing)}


def index_document(index: IndexDefinition) -> Document:
    described = {_NAMES.get(name, name): value for name, value in index.as_document().items()}
    spatial = {_SPHERE_VERSION: 3} if "2dsphere" in described["key"].values() else {}
    remarks = extjson.loads(index.remarks or b"{}")
    if index.text:
        remarks |= {"key": _listed_keys(index), "textIndexVersion": 3}
    return {"v": 2, "key": described["key"], **described, **remarks, **spatial}


def _definition(raw: Any) -> IndexDefinition:
    fields = Fields(raw, "an index", _MEMBERS, Mongo.InvalidIndexSpecificationOption)
    keys = {
        path: _kind(kind)
        for path, kind in fields.required("key", dict, Mongo.FailedToParse).items()
    }
    _check_options(fields)
    collation = spec_of(raw["collation"]) if "collation" in raw else None
    if keys == {"_id": 1} and not any(map(fields.flag, _FLAGS)):
        # An index on `_id` is the primary index, whatever its name.
        return replace(PRIMARY_DEFINITION, collation=collation)
    text = (
        _text_options(fields, keys) if "text" in keys.values() or raw.keys() & _TEXT_OPTIONS else {}
    )
    given = {
        **text,
        **(_span(fields) if "2d" in keys.values() else {}),
        "keys": keys,
        "name": fields.optional("name", str),
        "partial_filter": fields.optional("partialFilterExpression", dict),
        "wildcard_projection": fields.optional("wildcardProjection", dict),
        "expire_after_seconds": fields.integer("expireAfterSeconds"),
        **{flag: fields.flag(flag) for flag in _FLAGS},
    }
    index = validate(CreateIndex, given, Code.BAD_DEFINITION).definition(collation)
    remarks = _remarks(fields) | (
        {"key": raw["key"]} if not text and repr(raw["key"]) != repr(keys) else {}
    )
    return replace(index, remarks=extjson.dumps_exact(remarks) if remarks else b"")


def _check_options(fields: Fields) -> None:
    raw = fields.raw
    if type(seconds := raw.get("expireAfterSeconds", 0)) not in NUMBERS or math.isnan(
        to_double(seconds)
    ):
        raise Refused(Mongo.CannotCreateIndex, "expireAfterSeconds is a number.")
    if whole(raw.get("v", 2)) not in (1, 2):
        raise Refused(
            Mongo.CannotCreateIndex if whole(raw["v"]) is not None else Mongo.BadValue,
            "v is 1 or 2.",
        )
    if raw.get("wildcardProjection") == {}:
        raise Refused(Mongo.FailedToParse, "A wildcardProjection cannot be empty.")
    for path, flag in fields.document("wildcardProjection").items():
        if type(flag) not in (bool, *NUMBERS):
            raise Refused(51271, f"A wildcardProjection takes 1 or 0 for {show(path)}.")


def _span(fields: Fields) -> Document:
    """Read the `min` and `max` of a 2d index."""
    span: Document = {
        name: to_double(fields.raw[name]) for name in ("min", "max") if name in fields.raw
    }
    bits = fields.integer("bits") if "bits" in fields.raw else 26
    if not span.get("min", -180) < span.get("max", 180) or bits not in range(1, 33):
        raise Refused(Mongo.InvalidOptions, "A 2d index has a min below its max, and 1 to 32 bits.")
    return span


def _remarks(fields: Fields) -> Document:
    raw = fields.raw
    remarks: Document = {
        name: fields.flag(name) for name in ("background", "sparse") if name in raw
    }
    if "2d" in raw["key"].values():
        remarks |= _span(fields) | ({"bits": fields.integer("bits")} if "bits" in raw else {})
    remarks |= {"partialFilterExpression": {}} if raw.get("partialFilterExpression") == {} else {}
    return remarks | ({"v": 1} if whole(raw.get("v")) == 1 else {})


def _text_options(fields: Fields, keys: Document) -> Document:
    """Read the options of a text index. `keys` may be as they are listed, and is then rewritten."""
    if type(weights := fields.raw.get("weights", {})) is not dict:
        raise Refused(
            Mongo.CannotCreateIndex if type(weights) in (list, str) else Mongo.TypeMismatch,
            "weights is an object.",
        )
    if fields.raw.get("textIndexVersion", 3) != 3:
        raise unsupported("A text index of a version other than 3")
    if keys.get("_fts") == "text":
        listed = [(path, kind) for path, kind in keys.items() if path != "_ftsx"]
        keys.clear()
        for path, kind in listed:
            keys |= dict.fromkeys(weights, "text") if path == "_fts" else {path: kind}
    languages: Document = {
        name: fields.raw[name]
        for name in ("default_language", "language_override")
        if name in fields.raw
    }
    return {"weights": {path: clamped(weight) for path, weight in weights.items()}, **languages}


def _listed_keys(index: IndexDefinition) -> Document:
    """MongoDB lists all the text keys of an index as two others."""
    keys: Document = {}
    for path, kind in index.keys:
        keys |= {"_fts": "text", "_ftsx": 1} if kind == "text" else {path: kind}
    return keys


def _kind(kind: Any) -> Any:
    """Any positive number is ascending, and any negative one descending."""
    return (to_double(kind) > 0) - (to_double(kind) < 0) if type(kind) in NUMBERS else kind


def _declare(name: str, index: IndexDefinition, snapshot: Snapshot) -> DeclareIndex:
    return DeclareIndex(destination(snapshot, name)[0], index)


def _existing(call: Call) -> list[IndexDefinition]:
    with call.service.store.snapshot() as snapshot:
        return snapshot.named(call.collection).collection.definition.listed_indexes


def chosen_index(call: Call, chosen: str | Document) -> IndexDefinition:
    return _chosen(_existing(call), chosen)


def _chosen(existing: list[IndexDefinition], chosen: str | Document) -> IndexDefinition:
    """Find an index by its name or by its keys."""
    keys = tuple(chosen.items()) if isinstance(chosen, dict) else None
    found = [
        index
        for index in existing
        if index.name == chosen or keys in (index.keys, tuple(_listed_keys(index).items()))
    ]
    if len(found) > 1:
        raise Refused(
            Mongo.AmbiguousIndexKeyPattern,
            f"Several indexes have the keys {show(chosen)}; name one.",
        )
    if not found:
        raise Refused(Mongo.IndexNotFound, f"index not found: {show(chosen)}", 404)
    return found[0]
