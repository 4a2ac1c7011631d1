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
from storage.codec.documents import dump_bson, unpack
from storage.engine.store import Snapshot
from storage.query.paths import MISSING, element_at
from storage.query.projection.reshape import RESHAPES
from storage.read.changes import Event
from storage.read.listening import Listener, Moment, Subject

#: The token of a `drop` or `rename` event is that of its `invalidate`, followed by the event's time.
_BEFORE_END = re.compile(r"(.*):([0-9a-f]{1,11})")
_OPTIONS = members(
    "fullDocument:text fullDocumentBeforeChange:text resumeAfter:object startAfter:object "
    "startAtOperationTime allChangesForCluster:bool showExpandedEvents:bool"
)
_IMAGES = ("whenAvailable", "required")


class Changes(Cursor):
    """A cursor over a change stream."""

    def __init__(self, call: Call, feed: Listener, stages: list[Any], options: Fields) -> None:
        super().__init__(call, call.namespace)
        self._feed = feed
        self._stages = stages
        self._full = (
            _choice(options, "fullDocument", "default", "updateLookup", *_IMAGES) != "default"
        )
        self._before = _choice(options, "fullDocumentBeforeChange", "off", *_IMAGES)
        #: This holds the resume token of the last event sent, then one for each buffered event.
        self._tokens = deque([feed.token])

    async def fill(self, call: Call, wanted: int | None) -> None:
        """Read new events into the buffer. A `getMore` waits a while if there are none yet."""
        if self._feed.ended:
            return
        is_polling = False
        async for _ in awaiting(call, self.more, lambda: self._feed.is_waiting):
            await call.service.read(lambda snapshot: self._read(call, snapshot), local=is_polling)
            is_polling = self._feed.current
            self.more = not self._feed.ended
            if self.buffer or not self.more:
                return

    def end(self, time: int) -> None:
        """Add the `invalidate` event, which is sent whatever the pipeline filters out."""
        self.more = False
        event = Event(self._feed.token, "invalidate", time, self._feed.end(), "", {})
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
        document, where = event.document, {"ns": _namespace(event.collection)}
        if event.op == "invalidate":
            if not self._feed.subject.is_wide:
                event = event._replace(token=f"{event.token}:{event.time:x}")
            if event.renamed is None:
                return _head(event, "drop") | where
            return _head(event, "rename") | where | {"to": _namespace(event.renamed)}
        kind = "replace" if event.op == "update" and event.fields is None else event.op
        change = _head(event, kind) | where | {"documentKey": {"_id": document["_id"]}}
        if kind in ("insert", "replace") or (kind == "update" and self._full):
            change["fullDocument"] = document
        if event.fields is not None:
            change["updateDescription"] = _description(document, event.fields)
        if self._before != "off" and kind != "insert":
            if self._before == "required" and not event.before:
                message = "The change has no pre-image; turn on changeStreamPreAndPostImages."
                raise Refused(Mongo.NoMatchingDocument, message)
            change["fullDocumentBeforeChange"] = unpack(event.before) if event.before else None
        return change


async def watch(call: Call, spec: Any, stages: list[Any]) -> Document:
    options = Fields(spec, "$changeStream", _OPTIONS)
    if options.flag("showExpandedEvents"):
        raise unsupported("showExpandedEvents")
    for stage in stages:
        if type(stage) is dict and (others := stage.keys() - {"$match", "$redact", *RESHAPES}):
            raise unsupported(f"The stage {show(min(others))} in a change stream")
    is_wide = type(call.argument) is not str
    if options.flag("allChangesForCluster") != (is_wide and call.database == "admin"):
        message = (
            "allChangesForCluster goes with the whole database admin, which has no other stream."
        )
        raise Refused(
            Mongo.InvalidOptions
            if options.flag("allChangesForCluster")
            else Mongo.InvalidNamespace,
            message,
        )
    start = _start(options)
    before_end = _BEFORE_END.fullmatch(start) if isinstance(start, str) and not is_wide else None

    def open_feed(snapshot: Snapshot) -> Listener:
        after = Moment(start.time, start.inc) if isinstance(start, Timestamp) else start
        if is_wide:
            return Listener(
                snapshot, Subject(None if call.database == "admin" else call.database, True), after
            )
        return Listener(snapshot, Subject(call.collection), before_end[1] if before_end else after)

    if start or call.service.is_grouped:  # A token may be from a node that is ahead of this one.
        await call.service.consistency.catch_up()
    changes = Changes(call, await call.service.read(open_feed), stages, options)
    if before_end:
        changes.end(int(before_end[2], 16))
    return await changes.open(call, first_batch_size(call))


def _start(options: Fields) -> str | Timestamp | None:
    time = options.optional("startAtOperationTime", Timestamp)
    if resume := options.optional("resumeAfter", dict) or options.optional("startAfter", dict):
        if time:
            raise Refused(40674, "A change stream starts after a token or at a time, not both.")
        return Fields(resume, "a resume token", members("_data")).required("_data", str)
    return time


def _choice(options: Fields, name: str, *choices: str) -> str:
    """Read an option whose default is the first of its choices."""
    if (choice := options.optional(name, str) or choices[0]) not in choices:
        raise Refused(Mongo.BadValue, f"{name} is one of {', '.join(choices)}, not {show(choice)}.")
    return choice


def _description(document: Document, fields: list[str | list[str]]) -> Document:
    updated, removed = {}, []
    for path in fields:
        parts = [path] if isinstance(path, str) else path
        value: Any = document
        for part in parts:
            holder = value if isinstance(value, dict) else {}
            value = element_at(value, part) if type(value) is list else holder.get(part, MISSING)
        if value is MISSING:
            removed.append(".".join(parts))
        else:
            updated[".".join(parts)] = value
    return {"updatedFields": updated, "removedFields": removed, "truncatedArrays": []}


def _head(event: Event, kind: str) -> Document:
    return {
        "_id": {"_data": event.token},
        "operationType": kind,
        "clusterTime": Timestamp(event.time // 1000 & 0xFFFFFFFF, event.revision & 0xFFFFFFFF),
        "wallTime": DatetimeMS(event.time),
    }


def _namespace(name: str) -> Document:
    return dict(zip(("db", "coll"), split_name(name), strict=True))
