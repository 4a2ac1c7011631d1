"""A *statement* is one insert, update or delete of a command. This module prepares and runs them.

Statements that change one document each are sent to the writer many at a time, as a `Bulk`. A
statement that changes many documents is a multi-write, which `app/service/multi_write.py` does in
parts. In a transaction, the whole command is one step.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from bson import ObjectId
from msgspec.structs import replace

from app.mongo.call import Call
from app.mongo.errors import Refused
from app.mongo.fields import Fields
from app.mongo.messages import MAX_BSON_BYTES
from app.service.core import destination
from app.service.multi_write import write_in_parts
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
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
)
from storage.write.outcomes import Refusal, Result, is_transient

MAX_WRITES = 100_000
_PART_WRITES = 1000
_PART_BYTES = 2 << 20
_OF_A_REPLACEMENT = frozenset({"q", "u", "upsert", "multi"})

Make = Callable[[Target, Codec], Write]


class Statement(NamedTuple):
    collection: str
    make: Make
    many: bool = False


def batch_of(call: Call, name: str) -> list[Any]:
    batch = call.required(name, list)
    if not 0 < len(batch) <= MAX_WRITES:
        message = f"A batch takes 1 to {MAX_WRITES} writes, and this has {len(batch)}."
        raise Refused(Mongo.InvalidLength, message)
    return batch


def sized(call: Call, document: Any, make: Make) -> Make:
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


def inserter(document: Any, target: Target, codec: Codec) -> Write:
    if type(document) is Problem:
        return Refuse(Refusal.of(document), target)
    if lacks_id := type(document) is dict and "_id" not in document and not codec.keyed:
        document = {"_id": ObjectId(), **document}
    try:
        record = codec.adopt(document) if type(document) is Record else codec.encode(document)[1]
    except Problem as problem:
        return Refuse(Refusal.of(problem), target)
    return Insert(target, [record], returning=lacks_id)


def where_of(fields: Fields, filter: str, many: bool, call: Call) -> Where:
    return Where.of(
        fields.required(filter, dict), many, fields.sort(), fields.hint(), fields.terms(call)
    )


def names_only(fields: Fields, record: Record) -> bool:
    """Whether a statement replaces the document that has its replacement's `_id`, with no options."""
    filter = fields.required("q", dict)
    return (
        fields.raw.keys() <= _OF_A_REPLACEMENT
        and not fields.flag("multi")
        and filter.keys() == {"_id"}
        and order_key(filter["_id"]) == record.key
    )


def replacer(call: Call, fields: Fields, record: Record, target: Target, codec: Codec) -> Write:
    if isinstance(codec, DocumentCodec):
        return Replace(target, codec.adopt(record), fields.flag("upsert"))
    return updater(fields, "u", where_of(fields, "q", False, call))(target, codec)


def updater(fields: Fields, name: str, where: Where) -> Callable[..., UpdateWhere]:
    raw = fields.raw.get(name)
    if type(raw) is Record:
        raw = documents.unpack(raw.body)
    if type(raw) not in (list, dict):
        is_missing = name not in fields.raw and name != "update"
        message = f"In {fields.owner}, {show(name)} is an object or a pipeline, not {show(raw)}."
        raise Refused(Mongo.IDLFailedToParse if is_missing else Mongo.FailedToParse, message)
    filters = fields.optional("arrayFilters", list) or []
    if any(type(it) is not dict for it in (*filters, *(raw if type(raw) is list else ()))):
        raise Refused(Mongo.TypeMismatch, "A pipeline and arrayFilters are arrays of objects.")
    update = pack_request([raw, filters])
    upsert = fields.flag("upsert")
    new_id = documents.pack({"_id": ObjectId()}) if upsert else b""
    return lambda target, _, returning=None: UpdateWhere(
        target, where, update, upsert, new_id, returning
    )


def deleter(
    where: Where, target: Target, _: Codec, returning: Returning | None = None
) -> DeleteWhere:
    return DeleteWhere(target, where, returning)


async def run(call: Call, statements: list[Statement]) -> Result:
    """Run the statements in parts, and combine the results as if they had been one `Bulk`."""
    ordered, (name, make, many) = call.flag("ordered", True), statements[0]
    if len(statements) == 1 and not many:
        return await call.write_one(
            name,
            lambda target, codec: Bulk(
                [_made(call, make, target, codec)], True, False, call.owner == "bulkWrite"
            ),
        )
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
        total.steps += result.steps
        total.done += result.done
        part += 1
        if total.refused and (ordered or call.transaction):
            break
    return total


def _made(call: Call, make: Make, target: Target, codec: Codec) -> Write:
    if "bypassDocumentValidation" in call.raw and call.flag("bypassDocumentValidation"):
        target = replace(target, validates=False)
    return make(target, codec)


def _bulk(
    call: Call, statements: list[Statement], start: int, ordered: bool, snapshot: Snapshot
) -> Bulk:
    found = cache(partial(destination, snapshot, optional=True))
    if call.transaction:
        return Bulk(
            [_made(call, it.make, *found(it.collection)) for it in statements],
            True,
            False,
            call.owner == "bulkWrite",
        )
    writes, size = list[Write](), 0
    for name, make, many in statements[start : start + _PART_WRITES]:
        if many or size > _PART_BYTES:
            break
        budget.check()
        writes.append(write := _made(call, make, *found(name)))
        size += _size_of(write)
    return Bulk(writes, ordered, True, call.owner == "bulkWrite")


def _size_of(write: Write) -> int:
    if isinstance(write, UpdateWhere):
        return len(write.update)
    if isinstance(write, Replace):
        return len(write.record.body)
    return len(write.records[0].body) if isinstance(write, Insert) else 0


async def _run_many(call: Call, statement: Statement) -> Result:
    def prepare(snapshot: Snapshot) -> UpdateWhere | DeleteWhere:
        write = _made(
            call, statement.make, *destination(snapshot, statement.collection, optional=True)
        )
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
    total.steps = [Result(count=total.count, modified=total.modified)] * (call.owner == "bulkWrite")
    return total
