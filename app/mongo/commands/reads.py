"""These commands find, count and list the values of documents."""

from functools import partial
from typing import Any

from bson import Int64

from app.access import Role
from app.mongo.call import Call
from app.mongo.cursors import BATCH_BYTES, FIRST_BATCH, Cursor, awaiting
from app.mongo.errors import Refused
from app.mongo.table import Use, command
from native.kernels import Encoded
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.query.arithmetic import NUMBERS
from storage.query.numbers import whole
from storage.read import views
from storage.read.cursors import Bookmark
from storage.read.find import BSON, Search, page, remainder
from storage.read.pipeline import encoded
from storage.read.planning.plans import NATURAL
from storage.read.selection import named_key, named_record
from storage.read.tail import Tail
from storage.spill import spooled

#: Each page runs the search again, so pages after the first are never small.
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
        "maxTimeMS",
        "noCursorTimeout",
        "collation",
        "let",
        "min",
        "max",
        "returnKey",
        "tailable",
        "awaitData",
    }
)


def _search(call: Call) -> Search:
    filter = call.document("filter")
    if "min" in call.raw or "max" in call.raw:
        filter = _between(call, filter)
    return Search(filter, call.sort(), call.document("projection"), call.hint(), call.terms())


def _between(call: Call, filter: Document) -> Document:
    """Add `min` and `max` to a filter. They compare the hinted keys as a whole, across types."""
    low, high, hint = call.document("min"), call.document("max"), call.hint()
    if not (low or high):
        return filter
    if low and high and list(low) != list(high):
        raise Refused(51176, "min and max must have the same fields.")
    if hint is None:
        raise Refused(Mongo.NoQueryExecutionPlans, "min and max need a hint.")
    with call.service.store.snapshot() as snapshot:
        listed = snapshot.named_or_empty(call.collection).collection.definition.listed_indexes
    keys = next((dict(it.keys) for it in listed if hint in (it.name, dict(it.keys))), None)
    if keys is None:
        return filter  # The planner refuses the hint.
    if list(low or high) != list(keys) or set(keys.values()) != {1}:
        raise Refused(
            Mongo.BadValue, "min and max take the fields of the hinted index, which must all be 1."
        )
    values = [f"${path}" for path in keys]
    ends = (("$gte", low), ("$lt", high))
    return {
        "$and": [
            filter,
            *(
                {"$expr": {op: [values, {"$literal": list(end.values())}]}}
                for op, end in ends
                if end
            ),
        ]
    }


def _keys_of(records: Records, search: Search) -> Document:
    """Return the projection that keeps just the fields of the index which a search uses."""
    trial = page(records, search._replace(projection=None), BSON, 0, 1, 0, True)
    used = trial.selection.explain()["index"]
    paths = [
        path
        for it in records.collection.definition.listed_indexes
        if it.name == used
        for path, _ in it.keys
    ]
    return {"_id": "$$REMOVE", **{path: {"$ifNull": [f"${path}", None]} for path in paths}}


class Pages(Cursor):
    """A cursor for `find`. Each page starts where the last one ended, in a snapshot of its own.

    A sort that no index gives is made once, in the snapshot of the first page. So is a view.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call, call.namespace)
        self._name = call.collection
        self._search = _search(call)
        self._start: Bookmark | int = min(call.count("skip") or 0, _NO_LIMIT)
        self._left = min(call.count("limit") or _NO_LIMIT, _NO_LIMIT)
        self.lingers = self._left == _NO_LIMIT
        self._collection = 0
        self._service = call.service
        self._returns_keys = call.flag("returnKey")
        if call.flag("singleBatch"):
            self._left = min(self._left, call.count("batchSize") or self._left)

    def read_page(self, wanted: int | None, snapshot: Snapshot) -> list[bytes]:
        """Return the next page's documents, and move past them."""
        search = self._search
        if snapshot.catalog.is_view(self._name) and isinstance(self._start, int):
            room = self._service.room()
            with views.matches(
                snapshot, self._name, search, room, self._start, self._left
            ) as found:
                self.end_with(spooled(room, encoded(found, dump_bson)))
            return []
        records = snapshot.named_or_empty(self._name)
        if self._returns_keys:
            self._search = search = search._replace(projection=_keys_of(records, search))
            self._returns_keys = False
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
        documents, end, selection = page(
            records, search, BSON, self._start, limit, BATCH_BYTES, limit == self._left
        )
        self._left -= len(documents)
        self.more = end is not None
        if end and selection.needs_sorting:
            self.end_with(remainder(records, search, BSON, end, self._left, self._service.room()))
        elif end:
            self._start, self._collection = end, records.collection.definition.identity
        return documents

    async def fill(self, call: Call, wanted: int | None) -> None:
        if self.backlog is None:
            self.buffer.extend(await call.read(partial(self.read_page, wanted)))
        if self.backlog is not None:
            await super().fill(call, wanted)


class Tailing(Cursor):
    """A tailable cursor. As in MongoDB, one that finds its collection empty ends at once."""

    def __init__(self, call: Call) -> None:
        super().__init__(call, call.namespace)
        if call.sort() not in (None, {NATURAL: 1}) or call.transaction or call.flag("singleBatch"):
            raise Refused(
                Mongo.BadValue, "A tailable cursor takes no sort, transaction or singleBatch."
            )
        self._name, self._tail, self._waits = (
            call.collection,
            Tail(_search(call), BSON),
            call.flag("awaitData"),
        )
        self._skip, self._left = call.count("skip") or 0, call.count("limit") or _NO_LIMIT

    async def fill(self, call: Call, wanted: int | None) -> None:
        def read(snapshot: Snapshot) -> list[bytes]:
            limit = min((wanted or _LEAST_PAGE) + self._skip, _MOST_PAGE)
            return self._tail.read(snapshot.named_or_empty(self._name), limit, BATCH_BYTES)

        async for _ in awaiting(call, self._waits and self.more):
            found = await call.service.read(read)
            kept, self._skip = found[self._skip :][: self._left], max(self._skip - len(found), 0)
            self.buffer.extend(kept)
            self._left -= len(kept)
            self.more = self._tail.has_begun and self._left > 0
            if self.buffer or not self.more:
                return


@command(
    "find",
    Role.READ,
    "filter:object! sort:object! projection:object! hint skip:number limit:number batchSize:number "
    "singleBatch:bool! allowDiskUse:bool! allowPartialResults:bool! noCursorTimeout:bool! oplogReplay "
    "collation:object! let:object min:object! max:object! returnKey:bool! "
    "tailable:bool! awaitData:bool!",
    Use.TRANSACTION,
)
async def find(call: Call) -> Document:
    filter, limit, single = call.raw.get("filter"), call.count("limit"), call.flag("singleBatch")
    is_point = type(filter) is dict and "_id" in filter and _BEYOND_A_POINT.isdisjoint(call.raw)
    if is_point and not call.transaction:
        if call.service.is_grouped:
            reply = await call.service.read_briefly(partial(_by_id, call), call.is_local)
        else:
            with call.service.snapshot() as snapshot:
                reply = _by_id(call, snapshot)
        if reply:
            return reply
    size = call.count("batchSize")
    if call.flag("tailable"):
        return await Tailing(call).open(call, size)
    if call.flag("awaitData"):
        raise Refused(Mongo.FailedToParse, "awaitData needs tailable.")
    if size is None and single:
        size = limit or FIRST_BATCH
    return await Pages(call).open(call, size, single)


def _by_id(call: Call, snapshot: Snapshot) -> Document | None:
    collection = snapshot.catalog.live.get(call.collection)
    if collection is None or collection.is_view:
        return None
    if not (key := named_key(records := snapshot.records(collection), call.raw["filter"])):
        return None
    batch = [Encoded(records.bson(stored))] if (stored := records.get(key)) else []
    return {"cursor": {"firstBatch": batch, "id": _NO_CURSOR, "ns": call.namespace}}


@command("count", Role.READ, "query:object limit skip:number hint collation:object fields")
async def count(call: Call) -> Document:
    name, search = (
        call.collection,
        Search(call.document("query"), None, None, call.hint(), call.terms()),
    )
    if (limit := whole(given := call.raw.get("limit", 0))) is None:
        number = Mongo.FailedToParse if type(given) in NUMBERS else Mongo.BadValue
        raise Refused(number, f"A limit is a whole number, not {show(given)}.")

    def run(snapshot: Snapshot) -> int:
        return views.count(snapshot, name, search, call.service.room())

    total = max(await call.read(run) - (call.count("skip") or 0), 0)
    return {"n": min(total, abs(limit or total))}


@command("distinct", Role.READ, "key:text query:object hint collation:object", Use.TRANSACTION)
async def distinct(call: Call) -> Document:
    key, name = call.required("key", str), call.collection
    search = Search(call.document("query"), None, None, call.hint(), call.terms())

    def run(snapshot: Snapshot) -> list[Any]:
        return views.distinct(snapshot, name, key, search, call.service.room(), BATCH_BYTES)

    return {"values": await call.read(run)}
