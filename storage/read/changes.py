"""One group's change feed: its journal's effects on one collection or on many, as events.

A resume token holds the catalog's epoch (a random string that a restore replaces), the last
revision that the client has seen, and the id of the collection that had the name at that revision.
With the id, a feed can deliver all of a collection's events even if the collection has since been
renamed or dropped. After an `invalidate` event the id is 0, and the feed then follows whichever
collection gets the name next. A change of schema hands the name on without a gap, and the feed goes
on with it. In a feed of many collections the id is always 0.
"""

import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import Struct

from schemas import extjson
from schemas.definitions import split_name
from schemas.errors import Code, Problem
from schemas.keys import out_of_scope
from schemas.placement import MAIN
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.engine import history
from storage.engine.catalog import Codec, Collection
from storage.engine.effects import Define, Delete, Effect, Handover, Put, SetAtlas, size_of
from storage.engine.store import Snapshot

#: The most that one read returns, which bounds the memory that a slow listener can hold.
_READ_BYTES = 128 << 10
_EVENT_BYTES = 200
_READ_EFFECTS = 20_000
_TOKEN = re.compile(r"([0-9a-f]{1,32})-([0-9a-f]{1,15})-([0-9a-f]{1,8})-([0-9a-f]{1,8})")
_ALONE = MappingProxyType({MAIN: 0})


class Event(NamedTuple):
    token: str
    op: Literal["insert", "update", "delete", "invalidate"]
    #: Milliseconds since 1970.
    time: int
    revision: int
    collection: str
    #: The document that was written. For a delete, it holds only the `_id`.
    document: Document
    #: This and `before` are as in `Put`.
    fields: list[str | list[str]] | None = None
    before: bytes = b""
    #: The name that an invalidated collection has now, unless it was dropped.
    renamed: str | None = None


class Obstacle(Struct):
    #: The groups that the listener must follow from the effect on. With none, others must catch up first.
    joining: list[str] = []


class Feed:
    """One listener's position in the change feed of one collection."""

    def __init__(self, snapshot: Snapshot, name: str, token: str | int | None) -> None:
        """Start just after a token or a revision, or else at the current revision."""
        self._name = name
        self._check = f"{crc32(name.encode()):x}"
        self._epoch = snapshot.catalog.stamp.epoch
        self._codecs: dict[int, Codec] = {}
        #: Where in the journal to look for the next effect, or 0 if that is not known yet.
        self._offset = 0
        self.revision = snapshot.load_state().revision
        #: Whether the collection has lost its name, which ends the feed.
        self.ended = False
        #: Whether the last read reached the end of the journal.
        self.current = False
        #: If the last read stopped before an effect for the sake of other groups, this says why.
        self.obstacle: Obstacle | None = None
        if not isinstance(token, str):
            self.revision = self.revision if token is None else token
            self._id = self._first_id(snapshot)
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
        # A client can write any id into a token.
        if snapshot.catalog.scope and self._id not in (self._first_id(snapshot), 0):
            raise out_of_scope()

    @property
    def token(self) -> str:
        return f"{self._epoch}-{self.revision:x}-{self._id:x}-{self._check}"

    def __getstate__(self) -> dict[str, object]:
        """A feed that is sent to another node leaves behind what only this one can use."""
        return vars(self) | {"_codecs": {}, "_offset": 0}

    def holders(self, snapshot: Snapshot) -> set[str]:
        """Return the groups that now hold what the feed follows."""
        collection = snapshot.catalog.by_id.get(self._id)
        is_live = collection and collection.definition.state == "live"
        return set(collection.definition.spread.holders) if collection and is_live else set()

    def former_holders(self, snapshot: Snapshot) -> set[str]:
        """Return the groups that have held what the feed follows, at any time since its revision."""
        later = self._later_effects(snapshot) if snapshot.catalog.atlas else ()
        return {
            group
            for _, _, effect, _ in later
            if type(effect) is Define and effect.was and self._follows(snapshot, effect.was)
            for group in effect.held_by
        }

    def read(
        self, snapshot: Snapshot, passed: Mapping[str, int] = _ALONE, cleared: int = 0
    ) -> list[Event]:
        """Return the next few events, and move past them.

        `passed` has the revision that the listener has reached in each group that it follows. The end
        of a collection waits for the other groups, unless its revision is `cleared`.
        """
        self._require_retained(snapshot)
        events, size = list[Event](), 0
        stop = self.revision + _READ_EFFECTS
        self.current, self.obstacle = False, None
        is_mirror = snapshot.catalog.group != MAIN
        for revision, time, effect, offset in self._later_effects(snapshot):
            if revision <= self.revision:
                continue
            if type(effect) is not Put and (
                obstacle := self._obstacle(snapshot, effect, passed, revision == cleared)
            ):
                self.obstacle = obstacle
                return events
            self.revision, self._offset = revision, offset
            if type(effect) is Handover:
                self.revision += effect.count
            elif (
                (event := self._describe(snapshot, time, effect))
                and event.op == "invalidate"
                and is_mirror
            ):
                self.ended = False  # The feed of `main` tells of it.
            elif event:
                events.append(event)
                size += size_of(effect) + _EVENT_BYTES
            if self.ended or size > _READ_BYTES or self.revision >= stop:
                return events
        self.current = True
        return events

    def _obstacle(
        self, snapshot: Snapshot, effect: Effect, passed: Mapping[str, int], may_end: bool
    ) -> Obstacle | None:
        is_main = snapshot.catalog.group == MAIN
        match effect:
            case Handover(source=source, revision=revision) if (
                passed.get(source, revision) < revision
            ):
                return Obstacle()
            case SetAtlas(atlas) if atlas and not is_main and passed[MAIN] < atlas.version:
                return Obstacle()
            case Define(definition, was) if is_main:
                name = definition.name if definition.state == "live" else ""
                joining = [it for it in definition.spread.holders if it not in passed]
                if was != name and self._follows(snapshot, was) and len(passed) > 1 and not may_end:
                    return Obstacle()
                if joining and self._follows(snapshot, name):
                    return Obstacle(joining)
        return None

    def _follows(self, snapshot: Snapshot, name: str) -> bool:
        return name == self._name

    def _first_id(self, snapshot: Snapshot) -> int:
        if self.revision == snapshot.load_state().revision:
            return snapshot.named_or_empty(self._name).collection.id
        snapshot.catalog.options_of(self._name)  # This refuses a name that is out of scope.
        return max(
            (id for id, name in self._names_then(snapshot).items() if name == self._name), default=0
        )

    def _names_then(self, snapshot: Snapshot) -> dict[int, str]:
        """Return the name of each collection that was live at the feed's revision, by its id."""
        names: dict[int, str] = {}
        for _, _, effect, _ in self._later_effects(snapshot):
            if isinstance(effect, Define):
                names.setdefault(effect.definition.id, effect.was)
        names = {it.id: name for name, it in snapshot.catalog.live.items()} | names
        return {id: name for id, name in names.items() if name}

    def _describe(self, snapshot: Snapshot, time: int, effect: Effect) -> Event | None:
        match effect:
            case Put(self._id) | Delete(self._id):
                return self._written(snapshot, time, effect, self._name)
            case Define(definition):
                named = definition.name == self._name and definition.state == "live"
                if named and definition.id != self._id:
                    self._id, self._codecs = definition.id, {}
                elif not named and definition.id == self._id:
                    self._id, self.ended = 0, True
                    return self._lost(snapshot, time, effect, self._name)
        return None

    def _written(self, snapshot: Snapshot, time: int, effect: Put | Delete, name: str) -> Event:
        where = time, self.revision, name
        if isinstance(effect, Delete):
            return Event(
                self.token, "delete", *where, documents.unpack(effect.id), None, effect.before
            )
        document = self._decoder(snapshot, effect.collection).decode(effect.record)
        op: Literal["insert", "update"] = "insert" if effect.created else "update"
        return Event(self.token, op, *where, document, effect.fields, effect.before)

    def _lost(self, snapshot: Snapshot, time: int, effect: Define, name: str) -> Event:
        now = effect.definition
        renamed = now.name if now.state == "live" and snapshot.catalog.shows(now.name) else None
        return Event(self.token, "invalidate", time, self.revision, name, {}, renamed=renamed)

    def _decoder(self, snapshot: Snapshot, id: int) -> Codec:
        if id not in self._codecs:
            # If the collection has left the catalog, its definition is in the later effect that
            # dropped it.
            later = (effect for _, _, effect, _ in self._later_effects(snapshot))
            defined = (e.definition for e in later if isinstance(e, Define))
            collection = snapshot.catalog.by_id.get(id) or Collection(
                next(d for d in defined if d.id == id)
            )
            self._codecs[id] = collection.codec
        return self._codecs[id]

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


class WideFeed(Feed):
    """A position in the changes of all the collections of a database or, with None, of the server.

    An `invalidate` event here says that one collection has lost its name. The feed itself never ends.
    """

    def __init__(self, snapshot: Snapshot, database: str | None, token: str | int | None) -> None:
        super().__init__(snapshot, f"{database or ''}.$", token)
        self._database = database
        self._names = self._names_then(snapshot)

    def holders(self, snapshot: Snapshot) -> set[str]:
        followed = (
            it for name, it in snapshot.catalog.live.items() if self._follows(snapshot, name)
        )
        return {group for it in followed for group in it.definition.spread.holders}

    def _first_id(self, snapshot: Snapshot) -> int:
        return 0

    def _describe(self, snapshot: Snapshot, time: int, effect: Effect) -> Event | None:
        match effect:
            case Put(id) | Delete(id) if self._follows(snapshot, name := self._names.get(id, "")):
                return self._written(snapshot, time, effect, name)
            case Define(definition):
                was = self._names.pop(definition.id, "")
                self._codecs.pop(definition.id, None)
                if definition.state == "live":
                    self._names[definition.id] = definition.name
                if self._follows(snapshot, was) and was not in self._names.values():
                    return self._lost(snapshot, time, effect, was)
        return None

    def _follows(self, snapshot: Snapshot, name: str) -> bool:
        return (
            bool(name)
            and self._database in (None, split_name(name)[0])
            and snapshot.catalog.shows(name)
        )


def revision_before_mirror(snapshot: Snapshot, version: int) -> int:
    """Return the revision before this group's catalog first had a version, or a later one."""
    state = snapshot.load_state()
    for entry, _ in (
        history.entries(snapshot, state.trimmed) if snapshot.catalog.version >= version else ()
    ):
        budget.check()
        for revision, effect in enumerate(entry.effects, entry.revision):
            if (
                type(effect) is SetAtlas
                and effect.atlas
                and effect.was < version <= effect.atlas.version
            ):
                return revision - 1
    if snapshot.catalog.version >= version:
        raise history.expired()
    return state.revision


def revision_before(snapshot: Snapshot, second: int, low_bits: int) -> int:
    """Return the revision before the first effect of a second, or of any later one.

    Within that second, effects are skipped until the low 32 bits of their revision reach `low_bits`.
    """
    state = snapshot.load_state()
    earlier = (
        revision for revision, (_, time) in history.marks(snapshot.txn) if time < second * 1000
    )
    since = max(earlier, default=0)
    if not since and state.trimmed and state.trimmed_time >= second * 1000:
        raise history.expired("The log no longer reaches back to that time")
    for entry, _ in history.entries(snapshot, since or state.trimmed):
        budget.check()
        for revision in range(entry.revision, entry.revision + len(entry.effects)):
            if (entry.time // 1000, revision & 0xFFFFFFFF) >= (second, low_bits):
                return revision - 1
    return state.revision
