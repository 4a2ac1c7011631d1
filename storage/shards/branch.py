"""One group's part of a coordinator's read or transaction."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from time import monotonic
from typing import Any, NamedTuple

from schemas.keys import Scope
from schemas.values import Document
from storage.engine.effects import Effect, Put
from storage.engine.locks import WHOLE, Extent, Lock, cursor_of, hindrance
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.query.collation import collating, collation_of
from storage.query.expressions import at_time, bind
from storage.read.pipeline import context_for
from storage.spill import Room
from storage.write.commands.phases import Part
from storage.write.interactive import InteractiveTransaction
from storage.write.transaction import UNLIMITED

#: A batch of a stream ends after this long, which also bounds its size.
_BATCH_SECONDS = 0.02


class Opening(NamedTuple):
    writes: bool
    is_local: bool
    scope: Scope | None


class Question(NamedTuple):
    """A call of one of a branch's methods."""

    method: str
    arguments: tuple[Any, ...]
    #: These effects are applied first, and these streams are ended.
    effects: list[Effect]
    ended: list[int]
    #: The coordinator's collation, variables and `$$NOW`.
    collation: bytes
    variables: Mapping[str, Any]
    now: int


class Handle(NamedTuple):
    """A collection as the coordinator knows it. With `keys`, the work reads no other documents."""

    id: int
    digest: bytes
    keys: list[bytes] | None = None


class Batch(NamedTuple):
    #: The stream's number, or 0 if it has ended.
    stream: int
    items: list[Any]
    #: What the stream's search has done so far.
    report: Document


class Branch:
    def __init__(self, snapshot: Snapshot, room: Room, stuck: list[Lock]) -> None:
        """`stuck` are the locks whose work may be committed, and is not yet in the snapshot."""
        self.snapshot = snapshot
        self._context = context_for(snapshot, "", room)
        self._stuck = stuck
        self._version = snapshot.catalog.version
        self._digests: dict[int, bytes] = {}
        self._streams: dict[int, tuple[Iterator[Any], Callable[[], Document]]] = {}
        self._numbers = count(1)
        if isinstance(snapshot, InteractiveTransaction):
            snapshot.byte_limit = UNLIMITED  # The coordinator keeps the whole write to its limit.

    def answer(self, question: Question) -> Any:
        for number in question.ended:
            self._streams.pop(number, None)
        for effect in question.effects:
            self._transaction.apply(effect)
        with (
            collating(collation_of(question.collation)),
            bind(question.variables),
            at_time(question.now),
        ):
            return getattr(self, question.method)(*question.arguments)

    def close(self) -> None:
        self._streams.clear()
        self.snapshot.txn.abort()

    def records(self, handle: Handle) -> Records:
        collection = self.snapshot.catalog.by_id.get(handle.id)
        if collection is None or collection.digest != handle.digest:
            raise hindrance("stale", group=self.snapshot.catalog.group)
        extent = WHOLE if handle.keys is None else Extent(set(handle.keys))
        if any(lock.meets({handle.id: extent}) for lock in self._stuck):
            raise hindrance("locked")
        self._digests.setdefault(handle.id, handle.digest)
        return self.snapshot.records(collection)

    def is_stuck(self, collection: int) -> bool:
        return any(collection in lock.footprint for lock in self._stuck)

    def cursor(self, handle: Handle) -> bytes:
        return cursor_of(self.snapshot.txn, self.records(handle).collection)

    def lacks(self, name: str) -> None:
        """Confirm that there is no collection of a name."""
        if name in self.snapshot.catalog.live:
            raise hindrance("stale", group=self.snapshot.catalog.group)
        if (read_set := self.snapshot.named_or_empty(name).read_set) is not None:
            read_set.whole = True

    def look(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return work(self.snapshot, *arguments)

    def run(self, handle: Handle, work: Callable[..., Any], *arguments: Any) -> Any:
        with self._reading(handle) as records:
            return work(records, *arguments)

    def start(self, handle: Handle, size: int, work: Callable[..., Any], *arguments: Any) -> Batch:
        """Begin a stream. Its work returns an iterator, and a function that makes the report."""
        with self._reading(handle) as records:
            self._streams[number := next(self._numbers)] = work(self._context, records, *arguments)
        return self.more(number, size)

    def more(self, number: int, size: int) -> Batch:
        (stream, report), items, closing = self._streams[number], [], monotonic() + _BATCH_SECONDS
        for item in stream:
            items.append(item)
            if len(items) >= size or monotonic() > closing:
                return Batch(number, items, report())
        del self._streams[number]
        return Batch(0, items, report())

    def version(self) -> int:
        return self._version

    def last_id(self) -> int:
        return self._transaction.state.last_id

    def part(self, probes: list[Put]) -> Part:
        commit, by_id = self._transaction.commit_command(), self.snapshot.catalog.by_id
        searched = (it.id for it in commit.dependencies if it.id and (it.searches or it.whole))
        return Part(
            commit,
            self._digests,
            {id: cursor_of(self.snapshot.txn, by_id[id]) for id in searched},
            probes,
        )

    @property
    def _transaction(self) -> InteractiveTransaction:
        assert isinstance(self.snapshot, InteractiveTransaction)
        return self.snapshot

    @contextmanager
    def _reading(self, handle: Handle) -> Iterator[Records]:
        """Work that reads only some keys depends on those, and not on how it searches them."""
        records = self.records(handle)
        if (read_set := records.read_set) is not None and handle.keys is not None:
            for key in handle.keys:
                read_set.add_key(key)
            records.read_set = None
        try:
            yield records
        finally:
            records.read_set = read_set
