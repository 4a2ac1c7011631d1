"""This module serves change streams: the change feed's events, in MongoDB's form."""

import re
from collections import deque
from typing import Any

from bson import Timestamp
from bson.datetime_ms import DatetimeMS

from app.mongo.call import Call
from app.mongo.cursors import Cursor, awaiting, first_batch_size
from app.mongo.errors import Refused, unsupported
from app.mongo.fields import Fields, members
from schemas.definitions import split_name
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document
from storage.codec.documents import dump_bson
from storage.engine.store import Snapshot
from storage.query.projection.reshape import RESHAPES
from storage.read.changes import Event, Feed

#: The token of a `drop` or `rename` event is that of its `invalidate`, followed by the event's time.
_BEFORE_END = re.compile(r"(.*):([0-9a-f]{1,11})")
_OPTIONS = members("fullDocument fullDocumentBeforeChange resumeAfter startAfter")


class Changes(Cursor):
    """A cursor over the change stream of one collection."""

    def __init__(self, call: Call, feed: Feed, stages: list[Any], full: bool) -> None:
        super().__init__(call, call.namespace)
        self._name = call.collection
        self._feed = feed
        self._stages = stages
        self._full = full
        #: This holds the resume token of the last event sent, then one for each buffered event.
        self._tokens = deque([feed.token])

    async def fill(self, call: Call, wanted: int | None) -> None:
        """Read new events into the buffer. A `getMore` waits a while if there are none yet."""
        if self._feed.ended:
            return
        async for _ in awaiting(call, self.more, lambda: self._feed.current):
            await call.service.read(lambda snapshot: self._read(call, snapshot))
            self.more = not self._feed.ended
            if self.buffer or not self.more:
                return

    def end(self, time: int) -> None:
        """Add the `invalidate` event, which is sent whatever the pipeline filters out."""
        self._feed.ended, self.more = True, False
        event = Event(self._feed.token, "invalidate", time, self._feed.revision, {})
        self._add(event.token, _head(event, "invalidate"))

    def position(self) -> Document:
        while len(self._tokens) > len(self.buffer) + 1:
            self._tokens.popleft()
        if not self.buffer:
            self._tokens[0] = self._feed.token
        return {"postBatchResumeToken": {"_data": self._tokens[0]}}

    def _read(self, call: Call, snapshot: Snapshot) -> None:
        events = self._feed.read(snapshot)
        described = list(map(self._describe, events))
        for change in call.transform(snapshot, self._stages, described):
            match change:
                case {"_id": {"_data": str(token)}}:
                    self._add(token, change)
                case _:
                    message = "A change stream's pipeline may not change _id, the resume token."
                    raise Refused(Mongo.ChangeStreamFatalError, message)
        if self._feed.ended:
            self.end(events[-1].time)

    def _add(self, token: str, change: Document) -> None:
        self.buffer.append(dump_bson(change))
        self._tokens.append(token)

    def _describe(self, event: Event) -> Document:
        document, where = event.document, {"ns": _namespace(self._name)}
        if event.op == "invalidate":
            event = event._replace(token=f"{event.token}:{event.time:x}")
            if event.renamed is None:
                return _head(event, "drop") | where
            return _head(event, "rename") | where | {"to": _namespace(event.renamed)}
        kind = "replace" if event.op == "update" and event.fields is None else event.op
        change = _head(event, kind) | where | {"documentKey": {"_id": document["_id"]}}
        if kind in ("insert", "replace") or (kind == "update" and self._full):
            change["fullDocument"] = document
        if event.fields is not None:
            change["updateDescription"] = {
                "updatedFields": {
                    name: document[name] for name in event.fields if name in document
                },
                "removedFields": [name for name in event.fields if name not in document],
                "truncatedArrays": [],
            }
        return change


async def watch(call: Call, spec: Any, stages: list[Any]) -> Document:
    options = Fields(spec, "$changeStream", _OPTIONS)
    if options.optional("fullDocumentBeforeChange", str) not in (None, "off"):
        raise unsupported("fullDocumentBeforeChange")
    for stage in stages:
        if type(stage) is dict and (others := stage.keys() - {"$match", *RESHAPES}):
            raise unsupported(f"The stage {show(min(others))} in a change stream")
    resume = options.optional("resumeAfter", dict) or options.optional("startAfter", dict)
    token = (
        Fields(resume, "a resume token", members("_data")).required("_data", str)
        if resume
        else None
    )
    full = options.optional("fullDocument", str) not in (None, "default")
    await call.service.consistency.reach_token(token)
    with call.service.store.snapshot() as snapshot:
        before_end = _BEFORE_END.fullmatch(token or "")
        feed = Feed(snapshot, call.collection, before_end[1] if before_end else token)
    changes = Changes(call, feed, stages, full)
    if before_end:
        changes.end(int(before_end[2], 16))
    return await changes.open(call, first_batch_size(call))


def _head(event: Event, kind: str) -> Document:
    return {
        "_id": {"_data": event.token},
        "operationType": kind,
        "clusterTime": Timestamp(event.time // 1000 & 0xFFFFFFFF, event.revision & 0xFFFFFFFF),
        "wallTime": DatetimeMS(event.time),
    }


def _namespace(name: str) -> Document:
    return dict(zip(("db", "coll"), split_name(name), strict=True))
