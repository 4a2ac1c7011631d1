"""This command takes inserts, updates and deletes for several collections at once."""

from functools import partial
from typing import Any

from app.access import Role
from app.mongo.call import Call, qualified
from app.mongo.cursors import first_batch_size, listing
from app.mongo.errors import Refused
from app.mongo.fields import Fields, members
from app.mongo.statements import (
    Statement,
    batch_of,
    deleter,
    inserter,
    run,
    sized,
    updater,
    where_of,
)
from app.mongo.table import Use, command
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document
from storage.write.commands.updates import upserted_id

_NAMESPACE = members("ns:text")
_SEARCH = "filter:object multi:bool hint collation:object"
_OPERATIONS = {
    "insert": members("insert:number document:object"),
    "update": members(
        f"update:number updateMods upsert:bool arrayFilters:array sort:object {_SEARCH}"
    ),
    "delete": members(f"delete:number {_SEARCH}"),
}
_TOTALS = {"insert": "nInserted", "update": "nMatched", "delete": "nDeleted"}


@command(
    "bulkWrite",
    Role.WRITE,
    "ops:array nsInfo:array ordered:bool errorsOnly:bool bypassDocumentValidation:flag "
    "cursor:object let:object",
    Use.TRANSACTION | Use.RETRY,
)
async def bulk_write(call: Call) -> Document:
    names = [
        Fields(it, "nsInfo", _NAMESPACE).required("ns", str) for it in call.required("nsInfo", list)
    ]
    operations = batch_of(call, "ops")
    first_batch_size(call)  # This refuses a bad size before anything is written.
    total = await run(call, [_statement(call, names, raw) for raw in operations])
    refused, upserted, replies = dict(total.refused), dict(total.upserted), []
    counts = {"nErrors": len(refused), "nInserted": 0, "nMatched": 0, "nModified": total.modified}
    counts |= {"nUpserted": len(upserted), "nDeleted": 0}
    for at, (raw, step) in enumerate(zip(operations, total.steps, strict=False)):
        kind = next(iter(raw))
        counts[_TOTALS[kind]] += step.count
        reply: Document = {"ok": 0.0 if at in refused else 1.0, "idx": at}
        if at in refused:
            reply |= Refused.of(refused[at].problem(), names[int(raw[kind])]).members
            del reply["codeName"]
        reply["n"] = step.count + (at in upserted)
        if kind == "update":
            reply["nModified"] = step.modified
        if at in upserted:
            reply["upserted"] = {"_id": upserted_id(upserted[at])}
        if at in refused or not call.flag("errorsOnly"):
            replies.append(reply)
    return await listing(call, call.namespace, replies) | counts


def _statement(call: Call, names: list[str], raw: Any) -> Statement:
    kind = next(iter(raw), "") if type(raw) is dict else "insert"
    if kind not in _OPERATIONS:
        raise Refused(
            Mongo.IDLUnknownField,
            f"An operation is an insert, an update or a delete, not {show(kind)}.",
        )
    fields = Fields(raw, kind, _OPERATIONS[kind])
    if (number := fields.count(kind)) is None or number >= len(names):
        raise Refused(
            Mongo.IDLFailedToParse if number is None else Mongo.BadValue,
            f"{kind} takes a place in nsInfo.",
        )
    raw[kind], name = number, qualified(names[number])
    if kind == "insert":
        document = fields.required("document", dict)
        return Statement(name, sized(call, document, partial(inserter, document)))
    where = where_of(fields, "filter", fields.flag("multi"), call)
    if kind == "delete":
        return Statement(name, partial(deleter, where), where.many)
    make = updater(fields, "updateMods", where)
    return Statement(name, make if where.many else sized(call, raw["updateMods"], make), where.many)
