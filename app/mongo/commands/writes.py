"""These commands insert, update and delete documents."""

from functools import partial

from msgspec.structs import replace

from app.access import Role
from app.mongo.call import Call
from app.mongo.errors import Refused
from app.mongo.fields import Fields, members
from app.mongo.statements import (
    Statement,
    batch_of,
    deleter,
    inserter,
    names_only,
    replacer,
    run,
    sized,
    updater,
    where_of,
)
from app.mongo.table import Use, command
from native.kernels import Encoded
from schemas.error_numbers import Mongo
from schemas.errors import Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec.record import Record
from storage.query.numbers import whole
from storage.write.commands.target import pack_request
from storage.write.commands.updates import (
    Returning,
    Where,
    upserted_id,
)
from storage.write.outcomes import Result

#: Only this many errors in a reply have a message, so that the reply fits in one document.
_TOLD_ERRORS = 1000
_USE = Use.TRANSACTION | Use.RETRY
_DOCUMENTS = frozenset({dict, Record, Problem})
#: An empty timestamp is always stored as it is, which is what `bypassEmptyTsReplacement` asks for.
_OPTIONS = "ordered:bool bypassDocumentValidation:flag bypassEmptyTsReplacement:bool"
UPDATE_MEMBERS = members(
    "q:object u upsert:bool multi:bool arrayFilters:array hint sort:object collation:object"
)
DELETE_MEMBERS = members("q:object limit hint collation:object")


@command("insert", Role.WRITE, f"documents:array {_OPTIONS}", _USE)
async def insert(call: Call) -> Document:
    name, batch = call.collection, batch_of(call, "documents")
    if not _DOCUMENTS.issuperset(map(type, batch)):
        raise Refused(Mongo.TypeMismatch, "insert takes an array of objects.")
    statements = [Statement(name, sized(call, d, partial(inserter, d))) for d in batch]
    return _reply(call, await run(call, statements))


@command("update", Role.WRITE, f"updates:array let:object {_OPTIONS}", _USE)
async def update(call: Call) -> Document:
    name, statements = call.collection, []
    for raw in batch_of(call, "updates"):
        fields = Fields(raw, "update", UPDATE_MEMBERS)
        if type(record := raw.get("u")) is Record and names_only(fields, record):
            statements.append(Statement(name, partial(replacer, call, fields, record)))
            continue
        where = where_of(fields, "q", fields.flag("multi"), call)
        make = updater(fields, "u", where)
        statements.append(
            Statement(name, make if where.many else sized(call, raw["u"], make), where.many)
        )
    total = await run(call, statements)
    reply = _reply(call, total) | {"nModified": total.modified}
    if total.upserted:
        reply["upserted"] = [{"index": at, "_id": upserted_id(ids)} for at, ids in total.upserted]
    return reply


@command("delete", Role.WRITE, f"deletes:array let:object {_OPTIONS}", _USE)
async def delete(call: Call) -> Document:
    name, statements = call.collection, []
    for raw in batch_of(call, "deletes"):
        fields = Fields(raw, "delete", DELETE_MEMBERS)
        fields.required("q", dict)
        if "limit" not in raw:
            raise Refused(Mongo.IDLFailedToParse, 'A delete needs "limit".')
        # MongoDB reads anything but a number as 0, and would delete every match.
        if (limit := whole(raw["limit"])) not in (0, 1):
            raise Refused(
                Mongo.FailedToParse, f"A delete's limit is 0 or 1, not {show(raw['limit'])}."
            )
        where = where_of(fields, "q", limit == 0, call)
        statements.append(Statement(name, partial(deleter, where), where.many))
    return _reply(call, await run(call, statements))


@command(
    "findAndModify findandmodify",
    Role.WRITE,
    "query:object sort:object remove:flag update new:flag fields:object upsert:flag "
    "arrayFilters:array hint bypassDocumentValidation:flag collation:object let:object "
    "bypassEmptyTsReplacement:bool",
    _USE,
)
async def find_and_modify(call: Call) -> Document:
    name, removes, after = call.collection, call.flag("remove"), call.flag("new")
    if removes and (call.raw.get("update") is not None or after or call.flag("upsert")):
        raise Refused(Mongo.FailedToParse, "remove cannot go with update, new or upsert.")
    where = Where.of(call.document("query"), False, call.sort(), call.hint(), call.terms())
    returning = Returning(pack_request(call.document("fields")), after)
    make = partial(deleter, where) if removes else updater(call, "update", where)
    validates = not call.flag("bypassDocumentValidation")
    result = await call.write_one(
        name, lambda target, codec: make(replace(target, validates=validates), codec, returning)
    )
    last: Document = {"n": result.count + result.created}
    if not removes:
        last["updatedExisting"] = bool(result.count)
    if result.created:
        last["upserted"] = upserted_id(result.ids)
    return {"lastErrorObject": last, "value": next(map(Encoded, result.documents), None)}


def _reply(call: Call, total: Result) -> Document:
    errors: list[Document] = []
    for at, refusal in total.refused:
        members = Refused.of(refusal.problem(), call.namespace).members
        del members["codeName"]
        if len(errors) >= _TOLD_ERRORS:
            members = {"code": members["code"], "errmsg": ""}
        errors.append({"index": at, **members})
    reply: Document = {"n": total.count + len(total.upserted)}
    return reply | {"writeErrors": errors} if errors else reply
