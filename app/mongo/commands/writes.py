"""These commands insert, update and delete documents.

Statements that change one document each are sent to the writer many at a time, as a `Bulk`. A
statement that changes many documents is a multi-write, which `app/service/multi_write.py` does in
parts. In a transaction, the whole command is one step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bson import ObjectId

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.handshake import MAX_WRITES
from app.mongo.errors import Mongo, Refused
from app.mongo.fields import Fields
from app.mongo.messages import MAX_BSON_BYTES
from app.mongo.table import Use, command
from app.service.core import destination
from app.service.multi_write import write_in_parts
from native.kernels import Encoded
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.codec.documents import DocumentCodec
from storage.codec.record import Record
from storage.engine.catalog import Codec
from storage.engine.store import Snapshot
from storage.write.commands.bulk import Bulk, Refuse, Write
from storage.write.commands.documents import Insert
from storage.write.commands.target import Target, pack_request
from storage.write.commands.updates import (
    DeleteWhere,
    Replace,
    Returning,
    UpdateWhere,
    Where,
    upserted_id,
)
from storage.write.outcomes import Refusal, Result, is_transient

_PART_WRITES = 1000
_PART_BYTES = 2 << 20
#: Only this many errors in a reply have a message, so that the reply fits in one document.
_TOLD_ERRORS = 1000
_USE = Use.TRANSACTION | Use.RETRY
UPDATE_MEMBERS = frozenset({"q", "u", "upsert", "multi", "arrayFilters", "hint", "sort"})
DELETE_MEMBERS = frozenset({"q", "limit", "hint"})
_OF_A_REPLACEMENT = frozenset({"q", "u", "upsert", "multi"})

_Make = Callable[[Target, Codec], Write]


class _Statement(NamedTuple):
    make: _Make
    many: bool = False


@command("insert", Role.WRITE, "documents ordered bypassDocumentValidation", _USE)
async def insert(call: Call) -> Document:
    batch = _batch(call, "documents")
    statements = [_Statement(_sized(call, d, partial(_insert, d))) for d in batch]
    return _reply(call, await _run(call, statements))


@command("update", Role.WRITE, "updates ordered bypassDocumentValidation", _USE)
async def update(call: Call) -> Document:
    statements = []
    for raw in _batch(call, "updates"):
        fields = Fields(raw, "update", UPDATE_MEMBERS)
        if type(record := raw.get("u")) is Record and _names_only(fields, record):
            statements.append(_Statement(partial(_replace, fields, record)))
            continue
        where = _where(fields)
        make = _updater(fields, "u", where)
        statements.append(
            _Statement(make if where.many else _sized(call, raw["u"], make), where.many)
        )
    total = await _run(call, statements)
    reply = _reply(call, total) | {"nModified": total.modified}
    if total.upserted:
        reply["upserted"] = [{"index": at, "_id": upserted_id(ids)} for at, ids in total.upserted]
    return reply


@command("delete", Role.WRITE, "deletes ordered", _USE)
async def delete(call: Call) -> Document:
    statements = []
    for raw in _batch(call, "deletes"):
        fields = Fields(raw, "delete", DELETE_MEMBERS)
        if (limit := fields.integer("limit")) not in (0, 1):
            raise Refused(Mongo.FailedToParse, f"A delete's limit is 0 or 1, not {show(limit)}.")
        where = Where.of(fields.required("q", dict), limit == 0, None, fields.hint())
        statements.append(_Statement(partial(_delete, where), where.many))
    return _reply(call, await _run(call, statements))


@command(
    "findAndModify findandmodify",
    Role.WRITE,
    "query sort remove update new fields upsert arrayFilters hint bypassDocumentValidation",
    _USE,
)
async def find_and_modify(call: Call) -> Document:
    removes, after = call.flag("remove"), call.flag("new")
    if removes and (call.raw.get("update") is not None or after or call.flag("upsert")):
        raise Refused(Mongo.FailedToParse, "remove cannot go with update, new or upsert.")
    where = Where.of(call.document("query"), False, call.sort(), call.hint())
    returning = Returning(pack_request(call.document("fields")), after)
    make = partial(_delete, where) if removes else _updater(call, "update", where)
    result = await call.write_one(lambda target, codec: make(target, codec, returning))
    last: Document = {"n": result.count + result.created}
    if not removes:
        last["updatedExisting"] = bool(result.count)
    if result.created:
        last["upserted"] = upserted_id(result.ids)
    return {"lastErrorObject": last, "value": next(map(Encoded, result.documents), None)}


def _batch(call: Call, name: str) -> list[Any]:
    batch = call.required(name, list)
    if not 0 < len(batch) <= MAX_WRITES:
        message = f"A batch takes 1 to {MAX_WRITES} writes, and this has {len(batch)}."
        raise Refused(Mongo.InvalidLength, message)
    return batch


def _sized(call: Call, document: Any, make: _Make) -> _Make:
    """Wrap `make` so that it refuses a document above the size limit that `hello` reports.

    MongoDB's tools cannot read a larger document.
    """
    if call.size <= MAX_BSON_BYTES or type(document) is not dict:
        return make

    def checked(target: Target, codec: Codec) -> Write:
        if (size := len(documents.dump_bson(document))) <= MAX_BSON_BYTES:
            return make(target, codec)
        detail = f"The document takes {size} bytes, and may take {MAX_BSON_BYTES}."
        return Refuse(Refusal.of(Problem(Code.TOO_LARGE, detail)))

    return checked


def _insert(document: Any, target: Target, codec: Codec) -> Write:
    if type(document) is Problem:
        return Refuse(Refusal.of(document), target)
    if type(document) is dict and "_id" not in document and not codec.keyed:
        document = {"_id": ObjectId(), **document}
    try:
        record = codec.adopt(document) if type(document) is Record else codec.encode(document)[1]
    except Problem as problem:
        return Refuse(Refusal.of(problem), target)
    return Insert(target, [record])


def _where(fields: Fields) -> Where:
    return Where.of(fields.required("q", dict), fields.flag("multi"), fields.sort(), fields.hint())


def _names_only(fields: Fields, record: Record) -> bool:
    """Whether a statement replaces the document that has its replacement's `_id`, with no options."""
    filter = fields.required("q", dict)
    return (
        fields.raw.keys() <= _OF_A_REPLACEMENT
        and not fields.flag("multi")
        and filter.keys() == {"_id"}
        and order_key(filter["_id"]) == record.key
    )


def _replace(fields: Fields, record: Record, target: Target, codec: Codec) -> Write:
    if isinstance(codec, DocumentCodec):
        return Replace(target, codec.adopt(record), fields.flag("upsert"))
    return _updater(fields, "u", _where(fields))(target, codec)


def _updater(fields: Fields, name: str, where: Where) -> Callable[..., UpdateWhere]:
    raw = fields.raw.get(name)
    if type(raw) is Record:
        raw = documents.unpack(raw.body)
    changes = raw if type(raw) in (list, dict) else fields.required(name, dict)
    update = pack_request([changes, fields.optional("arrayFilters", list) or []])
    upsert = fields.flag("upsert")
    new_id = documents.pack({"_id": ObjectId()}) if upsert else b""
    return lambda target, _, returning=None: UpdateWhere(
        target, where, update, upsert, new_id, returning
    )


def _delete(
    where: Where, target: Target, _: Codec, returning: Returning | None = None
) -> DeleteWhere:
    return DeleteWhere(target, where, returning)


def _destination(call: Call, snapshot: Snapshot) -> tuple[Target, Codec]:
    return destination(snapshot, call.collection, optional=True)


async def _run(call: Call, statements: list[_Statement]) -> Result:
    """Run the statements in parts, and combine the results as if they had been one `Bulk`."""
    ordered, (make, many) = call.flag("ordered", True), statements[0]
    if len(statements) == 1 and not many:
        return await call.write_one(lambda target, codec: Bulk([make(target, codec)], True, False))
    total, part = Result(), 0
    if call.txn_id and not call.transaction and any(statement.many for statement in statements):
        raise Refused(Mongo.InvalidOptions, "A write to many documents cannot be retried.")
    while total.done < len(statements):
        first = statements[total.done]
        if first.many and not call.transaction:
            result = await _run_many(call, first)
        else:
            prepare = partial(_bulk, call, statements, total.done, ordered)
            result = await call.write(prepare, part, long=len(statements) > 1)
        call.has_written = True
        total.count += result.count
        total.modified += result.modified
        total.refused += [(total.done + at, refusal) for at, refusal in result.refused]
        total.upserted += [(total.done + at, ids) for at, ids in result.upserted]
        total.done += result.done
        part += 1
        if total.refused and (ordered or call.transaction):
            break
    return total


def _bulk(
    call: Call, statements: list[_Statement], start: int, ordered: bool, snapshot: Snapshot
) -> Bulk:
    target, codec = _destination(call, snapshot)
    if call.transaction:
        return Bulk([statement.make(target, codec) for statement in statements], True, False)
    writes, size = list[Write](), 0
    for make, many in statements[start : start + _PART_WRITES]:
        if many or size > _PART_BYTES:
            break
        budget.check()
        writes.append(write := make(target, codec))
        size += _size_of(write)
    return Bulk(writes, ordered, True)


def _size_of(write: Write) -> int:
    if isinstance(write, UpdateWhere):
        return len(write.update)
    if isinstance(write, Replace):
        return len(write.record.body)
    return len(write.records[0].body) if isinstance(write, Insert) else 0


async def _run_many(call: Call, statement: _Statement) -> Result:
    def prepare(snapshot: Snapshot) -> UpdateWhere | DeleteWhere:
        write = statement.make(*_destination(call, snapshot))
        assert isinstance(write, UpdateWhere | DeleteWhere)
        return write

    total = Result(done=1)
    try:
        async for result in write_in_parts(call.service, prepare, call.timeout_ms):
            total.count += result.count
            total.modified += result.modified
            if result.created:
                total.upserted.append((0, result.ids))
    except Problem as problem:
        if is_transient(problem.code):
            raise
        total.refused.append((0, Refusal.of(problem)))
    return total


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
