"""These commands run queries, and continue or close the cursors that the queries open."""

from functools import partial

from bson import Int64

from app.access import Role
from app.mongo.call import Call
from app.mongo.commands.changes import watch
from app.mongo.commands.stats import collection_stats_stage
from app.mongo.cursors import BATCH_BYTES, FIRST_BATCH, OPEN_CURSORS, Cursor, first_batch_size
from app.mongo.errors import Mongo, Refused, unsupported
from app.mongo.table import Use, command
from native.kernels import Encoded
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.engine.store import Snapshot
from storage.read import pipeline as pipelines
from storage.read.cursors import Bookmark
from storage.read.distinct import distinct as distinct_values
from storage.read.find import BSON, Search, page
from storage.read.selection import Selection, named_key, named_record

#: Each page runs the search again, and may sort again, so pages after the first are never small.
_LEAST_PAGE = 1000
_MOST_PAGE = 100_000
_NO_LIMIT = 1 << 62
_NO_CURSOR = Int64(0)
#: A search by `_id` with none of these options is a point read, which needs no cursor.
_BEYOND_A_POINT = frozenset(
    {
        "sort",
        "projection",
        "hint",
        "skip",
        "batchSize",
        "autocommit",
        "maxTimeMS",
        "noCursorTimeout",
    }
)


class Pages(Cursor):
    """A cursor for `find`. Each page starts where the last one ended, in a snapshot of its own."""

    def __init__(self, call: Call) -> None:
        super().__init__(call, call.namespace)
        self._name = call.collection
        self._search = Search(
            call.document("filter"), call.sort(), call.document("projection"), call.hint()
        )
        self._start: Bookmark | int = min(call.count("skip") or 0, _NO_LIMIT)
        self._left = call.count("limit") or _NO_LIMIT
        self._collection = 0
        if call.flag("singleBatch"):
            self._left = min(self._left, call.count("batchSize") or self._left)

    def read_page(self, wanted: int | None, snapshot: Snapshot) -> list[bytes]:
        """Return the next page's documents, and move past them."""
        records, search = snapshot.named_or_empty(self._name), self._search
        if self._collection not in (0, records.collection.definition.identity):
            detail = f"The collection {show(self._name)} was dropped or replaced under the cursor."
            raise Problem(Code.COLLECTION_CHANGED, detail)
        if (
            self._start == 0
            and search.is_only_filter
            and (key := named_key(records, search.filter))
        ):
            stored = named_record(records, key)
            return [records.bson(stored)] if stored else []
        least = _LEAST_PAGE if self.more else 1
        limit = min(_MOST_PAGE if wanted is None else max(wanted, least), _MOST_PAGE, self._left)
        found = page(records, search, BSON, self._start, limit, BATCH_BYTES, limit == self._left)
        self._left -= len(found.documents)
        self.more = found.end is not None
        if found.end:
            self._start, self._collection = found.end, records.collection.definition.identity
        return found.documents

    async def fill(self, call: Call, wanted: int | None) -> None:
        self.buffer.extend(await call.read(partial(self.read_page, wanted)))


@command(
    "find",
    Role.READ,
    "filter sort projection hint skip limit batchSize singleBatch "
    "allowDiskUse allowPartialResults noCursorTimeout oplogReplay",
    Use.TRANSACTION,
)
async def find(call: Call) -> Document:
    filter, limit, single = call.raw.get("filter"), call.count("limit"), call.flag("singleBatch")
    if type(filter) is dict and "_id" in filter and _BEYOND_A_POINT.isdisjoint(call.raw):
        with call.service.snapshot() as snapshot:
            records = snapshot.named_or_empty(call.collection)
            if key := named_key(records, filter):
                batch = [Encoded(records.bson(stored))] if (stored := records.get(key)) else []
                return {"cursor": {"firstBatch": batch, "id": _NO_CURSOR, "ns": call.namespace}}
    size = call.count("batchSize")
    if size is None and single:
        size = limit or FIRST_BATCH
    return await Pages(call).open(call, size, single)


@command(
    "aggregate",
    Role.READ,
    "pipeline cursor hint allowDiskUse bypassDocumentValidation",
    Use.TRANSACTION,
)
async def aggregate(call: Call) -> Document:
    pipeline = call.required("pipeline", list)
    call.required("cursor", dict)
    head = next(iter(pipeline[0]), "") if pipeline and type(pipeline[0]) is dict else ""
    if type(call.argument) is not str:
        raise unsupported(f"{show(head)} on a whole database")
    if head in ("$changeStream", "$collStats"):
        if call.transaction:
            message = f"{head} cannot be run in a transaction."
            raise Refused(Mongo.OperationNotSupportedInTransaction, message)
        start = watch if head == "$changeStream" else collection_stats_stage
        return await start(call, pipeline[0][head], pipeline[1:])
    documents = await call.read(partial(run_pipeline, call))
    return await Cursor(call, call.namespace, documents).open(call, first_batch_size(call))


def run_pipeline(call: Call, snapshot: Snapshot) -> list[bytes]:
    settings, stages = call.service.settings, call.required("pipeline", list)
    limits = settings.stage_bytes, settings.answer_bytes
    return pipelines.aggregate(snapshot, call.collection, stages, *limits, dump_bson, call.hint())


@command("count", Role.READ, "query limit skip hint")
async def count(call: Call) -> Document:
    name, filter, hint = call.collection, call.document("query"), call.hint()
    total = await call.service.read(
        lambda snapshot: Selection(
            snapshot.named_or_empty(name), filter, None, frozenset(), hint
        ).count(),
        call.timeout_ms,
        call.client,
    )
    total = max(total - (call.count("skip") or 0), 0)
    return {"n": min(total, abs(call.integer("limit") or total))}


@command("distinct", Role.READ, "key query", Use.TRANSACTION)
async def distinct(call: Call) -> Document:
    name, key, filter = call.collection, call.required("key", str), call.document("query")
    values = await call.read(
        lambda snapshot: distinct_values(snapshot.named_or_empty(name), key, filter, BATCH_BYTES)
    )
    return {"values": values}


@command("getMore", Role.READ, "collection batchSize", Use.TRANSACTION | Use.LOCAL)
async def get_more(call: Call) -> Document:
    id = call.integer("getMore") or 0
    cursor = OPEN_CURSORS.get(id)
    if cursor is None:
        raise Refused(Mongo.CursorNotFound, f"The cursor {id} has ended, or has expired.", 404)
    if not _owns(call, cursor, call.required("collection", str)):
        raise Refused(
            Mongo.Unauthorized, f"The cursor {id} is another user's or collection's.", 403
        )
    if cursor.transaction is not call.transaction:
        raise Refused(Mongo.IllegalOperation, "A cursor must stay in, or out of, its transaction.")
    if cursor.busy:
        raise Refused(Mongo.CursorInUse, f"The cursor {id} is in use.", 409)
    size = call.count("batchSize") or None
    cursor.busy = True
    try:
        return await cursor.advance(call, size)
    except Exception:
        OPEN_CURSORS.drop(id)
        raise
    finally:
        cursor.busy = False


@command("killCursors", Role.READ, "cursors", Use.TRANSACTION | Use.LOCAL)
async def kill_cursors(call: Call) -> Document:
    killed, missing = list[Int64](), list[Int64]()
    for id in call.required("cursors", list):
        if not isinstance(id, int):
            raise Refused(Mongo.TypeMismatch, f"{show(id)} is not a cursor's id.")
        cursor = OPEN_CURSORS.get(id)
        if cursor and _owns(call, cursor, call.argument):
            cursor.close()
            killed.append(Int64(id))
        else:
            missing.append(Int64(id))
    if missing:
        for reply in await call.ask_other_workers():
            killed += reply.get("cursorsKilled", [])
        missing = sorted({*missing} - {*killed})
    return {
        "cursorsKilled": killed,
        "cursorsNotFound": missing,
        "cursorsAlive": [],
        "cursorsUnknown": [],
    }


def _owns(call: Call, cursor: Cursor, collection: object) -> bool:
    return cursor.role is call.client.role and cursor.namespace == f"{call.database}.{collection}"
