"""This command runs a pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bson import ObjectId

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.changes import watch
from app.mongo.commands.stats import STATS_STAGES
from app.mongo.cursors import (
    Cursor,
    first_batch_size,
    listing,
)
from app.mongo.errors import Refused, unsupported
from app.mongo.table import Use, command
from app.service.pipelines import split_sink
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.engine.store import Snapshot
from storage.query.arithmetic import NUMBERS
from storage.query.numbers import whole
from storage.read.pipeline import aggregation, encoded, transform
from storage.spill import Spool, spooled

_WITH_NO_COLLECTION = ("$documents", "$changeStream", "$listLocalSessions")


@command(
    "aggregate",
    Role.READ,
    "pipeline:array! cursor:object! hint allowDiskUse:bool! bypassDocumentValidation:flag "
    "collation:object let:object",
    Use.TRANSACTION,
)
async def aggregate(call: Call) -> Document:
    pipeline = call.required("pipeline", list)
    call.required("cursor", dict, Mongo.FailedToParse)
    size = first_batch_size(call)
    head = next(iter(pipeline[0]), "") if pipeline and type(pipeline[0]) is dict else ""
    if type(call.argument) in NUMBERS and head not in _WITH_NO_COLLECTION:
        if head == "$currentOp":
            raise unsupported(head)
        number = Mongo.InvalidNamespace if whole(call.argument) == 1 else Mongo.BadValue
        raise Refused(
            number, f"aggregate needs a collection for a pipeline that starts with {show(head)}."
        )
    pipeline, sink = split_sink(f"{call.database}.", pipeline)
    if call.transaction and (sink or head in ("$changeStream", *STATS_STAGES)):
        raise Refused(
            Mongo.OperationNotSupportedInTransaction,
            "This pipeline cannot be run in a transaction.",
        )
    if head == "$changeStream":
        return await watch(call, pipeline[0][head], call.raw["pipeline"][1:])

    def answer(snapshot: Snapshot) -> Spool[bytes]:
        with run_pipeline(call, pipeline, snapshot) as documents:
            if sink:
                return sink.take(call.service, documents, ObjectId)
            return spooled(call.service.room(), encoded(documents, dump_bson))

    if sink and call.document("readConcern").get("level") == "linearizable":
        raise Refused(Mongo.InvalidOptions, "A pipeline that writes cannot be linearizable.")
    call.require(sink.role if sink else Role.READ)
    found = await call.read(answer)
    if sink:
        await sink.write(call.service, found, not call.flag("bypassDocumentValidation"))
        return await listing(call, call.namespace, [])
    return await Cursor(call, call.namespace).end_with(found).open(call, size)


@contextmanager
def run_pipeline(call: Call, stages: list[Any], snapshot: Snapshot) -> Iterator[Iterator[Document]]:
    room = call.service.room(call.flag("allowDiskUse", True))
    match stages:
        case [{**first}, *rest] if len(first) == 1 and (head := next(iter(first))) in STATS_STAGES:
            yield transform(
                snapshot, call.database, rest, room, STATS_STAGES[head](call, first[head], snapshot)
            )
        case _:
            # A pipeline that brings its own documents reads no collection, so any name serves.
            name = f"{call.database}.$cmd" if type(call.argument) in NUMBERS else call.collection
            with aggregation(snapshot, name, stages, room, call.hint(), call.terms()) as documents:
                yield documents
