"""The change feed: the journal's effects on one collection, as events.

A resume token holds the catalog's epoch (a random string that a restore replaces), the last
revision that the client has seen, and the id of the collection that had the name at that revision.
With the id, a feed can deliver all of a collection's events even if the collection has since been
renamed or dropped. After an `invalidate` event the id is 0, and the feed then follows whichever
collection gets the name next. A change of schema hands the name on without a gap, and the feed goes
on with it.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from zlib import crc32

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.engine import history
from storage.engine.catalog import Codec, Collection
from storage.engine.effects import Define, Delete, Effect, Put, size_of
from storage.engine.store import Snapshot

#: The most that one read returns, which bounds the memory that a slow listener can hold.
_READ_BYTES = 128 << 10
_EVENT_BYTES = 200
_READ_EFFECTS = 20_000
_TOKEN = re.compile(r"([0-9a-f]{1,32})-([0-9a-f]{1,15})-([0-9a-f]{1,8})-([0-9a-f]{1,8})")


class Event(NamedTuple):
    token: str
    op: Literal["insert", "update", "delete", "invalidate"]
    #: Milliseconds since 1970.
    time: int
    revision: int
    #: The document that was written. For a delete, it holds only the `_id`.
    document: Document
    #: The top-level fields that an update named; None if it replaced the document whole.
    fields: list[str] | None = None
    #: The name that an invalidated collection has now, unless it was dropped.
    renamed: str | None = None


class Feed:
    """One listener's position in the change feed of one collection."""

    def __init__(self, snapshot: Snapshot, name: str, token: str | None) -> None:
        """Start just after `token`, or at the current revision if there is no token."""
        self._name = name
        self._check = f"{crc32(name.encode()):x}"
        self._epoch = snapshot.catalog.stamp.epoch
        self._codec: Codec | None = None
        #: Where in the journal to look for the next effect, or 0 if that is not known yet.
        self._offset = 0
        self.revision = snapshot.load_state().revision
        #: Whether the collection has lost its name, which ends the feed.
        self.ended = False
        #: Whether the last read reached the end of the journal.
        self.current = False
        if token is None:
            self._id = snapshot.named_or_empty(name).collection.id
            return
        parts = _TOKEN.fullmatch(token)
        if not parts or parts[4] != self._check:
            detail = (
                f"{extjson.show(token)} is not a token from the changes of {extjson.show(name)}."
            )
            raise Problem(Code.BAD_PARAMETER, detail, path="after")
        if parts[1] != self._epoch or int(parts[2], 16) > self.revision:
            raise history.expired("The token is from before the data was restored")
        self.revision, self._id = int(parts[2], 16), int(parts[3], 16)
        self._require_retained(snapshot)

    @property
    def token(self) -> str:
        return f"{self._epoch}-{self.revision:x}-{self._id:x}-{self._check}"

    def read(self, snapshot: Snapshot) -> list[Event]:
        """Return the next few events, and move past them."""
        self._require_retained(snapshot)
        events, size = [], 0
        stop = self.revision + _READ_EFFECTS
        self.current = False
        for revision, time, effect, offset in self._later_effects(snapshot):
            self.revision, self._offset = revision, offset
            if event := self._describe(snapshot, time, effect):
                events.append(event)
                size += size_of(effect) + _EVENT_BYTES
            if self.ended or size > _READ_BYTES or self.revision >= stop:
                return events
        self.current = True
        return events

    def _describe(self, snapshot: Snapshot, time: int, effect: Effect) -> Event | None:
        when = time, self.revision
        match effect:
            case Put(self._id, record, created, fields):
                document = self._decoder(snapshot).decode(record)
                return Event(self.token, "insert" if created else "update", *when, document, fields)
            case Delete(self._id, _, id):
                return Event(self.token, "delete", *when, documents.unpack(id))
            case Define(definition):
                named = definition.name == self._name and definition.state == "live"
                if named and definition.id != self._id:
                    self._id, self._codec = definition.id, None
                elif not named and definition.id == self._id:
                    self._id, self.ended = 0, True
                    renamed = definition.name if definition.state == "live" else None
                    return Event(self.token, "invalidate", *when, {}, None, renamed)
        return None

    def _decoder(self, snapshot: Snapshot) -> Codec:
        if self._codec is None:
            # If the collection has left the catalog, its definition is in the later effect that
            # dropped it.
            later = (effect for _, _, effect, _ in self._later_effects(snapshot))
            defined = (e.definition for e in later if isinstance(e, Define))
            collection = snapshot.catalog.by_id.get(self._id)
            self._codec = (
                collection or Collection(next(d for d in defined if d.id == self._id))
            ).codec
        return self._codec

    def _later_effects(self, snapshot: Snapshot) -> Iterator[tuple[int, int, Effect, int]]:
        """Yield each later effect's revision and time, the effect, and an offset to go on from."""
        since, offset = self.revision, self._offset
        for entry, end in history.entries(snapshot, since, offset):
            last = entry.revision + len(entry.effects) - 1
            for revision, effect in enumerate(entry.effects, entry.revision):
                budget.check()
                if revision > since:
                    yield revision, entry.time, effect, end if revision == last else offset
            offset = end

    def _require_retained(self, snapshot: Snapshot) -> None:
        if self.revision < snapshot.load_state().trimmed:
            raise history.expired()
