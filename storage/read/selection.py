"""The records that a filter selects: parsing a query, choosing its plan, and taking its matches.

`sorting` defines the *position* of a match, and puts a plan's matches in order.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from bson import Int64, ObjectId

from native.kernels import Match
from schemas.errors import Code, Problem
from schemas.indexes import PRIMARY
from schemas.ordering import invert, key_value, order_key, split_keys
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords
from storage.query import collation
from storage.query.expressions import bound_variables
from storage.query.filter.nodes import Compare, Near, leaves_of
from storage.query.filter.parser import parse_filter
from storage.query.numbers import whole
from storage.query.scores import no_score
from storage.query.sort import parse_sort
from storage.read.cursors import Bookmark, foreign
from storage.read.planning import cache
from storage.read.planning.narrowing import clauses_of
from storage.read.planning.near import with_near
from storage.read.planning.planner import UNKNOWN_SHARE, Planner
from storage.read.planning.plans import (
    EVERYTHING,
    NATURAL,
    IndexScan,
    Insertions,
    KeyStream,
    Plan,
    Query,
    Rings,
    RowScan,
    TextScan,
    Union,
    index_of,
)
from storage.read.planning.text import text_plan
from storage.read.sorting import SortedExecution
from storage.spill import Room

_LONG_COUNT = 100_000
_COMPARISONS = frozenset({Compare})
PLAIN_IDS = (str, int, Int64, ObjectId)
_BY_ID = IndexScan(PRIMARY, [KeyStream(b"", [(b"", END)])], EVERYTHING, bounded=1)


def select(
    records: Records,
    filter: Document,
    sort: Document | None = None,
    fields: frozenset[str] | None = None,
    hint: str | Document | None = None,
) -> "Selection":
    """Make a selection of records that may be in other groups."""
    made: Selection = (records.selection_class or Selection)(records, filter, sort, fields, hint)
    return made


def named_key(records: Records, filter: Document) -> bytes | None:
    """Return the key that a filter names if it is only `{"_id": value}`, which needs no plan."""
    if len(filter) == 1 and type(id := filter.get("_id")) in PLAIN_IDS:
        if type(id) is str and (records.collection.options.collation or collation.current()):
            return None
        key = order_key(records.collection.codec.cast_id(id))
        if records.read_set is not None:
            records.read_set.add_key(key)
        return key
    return None


def named_record(records: Records, key: bytes) -> bytes | None:
    """Fetch the record for a key from `named_key`, and profile the read as an `_id` lookup."""
    stored = records.get(key)
    examined = int(stored is not None)
    budget.current().profile.note_plan(
        lambda: {"collection": records.collection.name, **_explain(_BY_ID, examined, examined)}
    )
    return stored


def _explain(plan: Plan, keys: int, documents: int) -> Document:
    examined = {"keys_examined": keys, "documents_examined": documents}
    return {"index": index_of(plan), **examined, "plan": plan.describe()}


class Selection(SortedExecution):
    """Parses, plans and runs one query, and gives its matches in order, unordered or as a count."""

    #: For records in other groups, this runs a pipeline's stages, and as many of them there as it can.
    delegate: Callable[..., Iterator[Document]] | None = None

    def __init__(
        self,
        records: Records,
        filter: Document,
        sort: Document | None = None,
        fields: frozenset[str] | None = None,
        hint: str | Document | None = None,
    ) -> None:
        """`fields` are the paths that the caller will read from each match, or None for all."""
        self.filter = parse_filter(filter, records.collection.codec.casts) if filter else EVERYTHING
        self._search = filter, sort
        self._is_backward = False
        if (sort and NATURAL in sort) or (type(hint) is dict and NATURAL in hint):
            sort, hint = self._naturally(records, sort, hint), NATURAL
        self._sort = parse_sort(sort)
        near, self._text = None, None
        if not _COMPARISONS.issuperset(map(type, clauses_of(self.filter))):
            leaves = leaves_of(self.filter)
            if nears := [leaf for leaf in leaves if type(leaf) is Near]:
                self.filter, near = with_near(records, self.filter, nears)
            if planned := text_plan(records, self.filter, leaves, hint is not None):
                self.filter, self._text = planned
        if self._sort.is_scored and not self._text:
            raise no_score()
        super().__init__(
            records,
            Query(self.filter, self._sort.fields, near, fields, collation=collation.current()),
        )
        self._hint = hint
        descending = self._sort.descending or [False] * bool(near)
        self._descending = descending + (descending[-1:] or [False])
        self.plan: Plan | None = None

    def _naturally(self, records: Records, sort: Document | None, hint: Any) -> Document | None:
        """Take in a sort or a hint by `$natural`, and return the sort that stands for it."""
        order = sort if sort and NATURAL in sort else hint
        if len(order) > 1 or whole(order[NATURAL]) not in (1, -1) or hint not in (None, order):
            detail = (
                "$natural is 1 or -1, and goes with no other sort or hint in another direction."
            )
            raise Problem(Code.BAD_SORT if order is sort else Code.BAD_HINT, detail)
        if sort and order is not sort:
            return sort
        self._is_backward = whole(order[NATURAL]) == -1
        return (
            {"_id": -1} if self._is_backward and not records.collection.options.cap_bytes else None
        )

    def count(self) -> int:
        if self.records.read_set is not None:
            return sum(1 for _ in self.unordered())
        if self.filter is EVERYTHING and self._hint is None:
            return self.records.totals.count
        self._query.fields = frozenset()
        plan = self._choose(ordered=False)
        if isinstance(plan, IndexScan):
            if plan.residual is EVERYTHING and not plan.repeats:
                return self.records.kernel.count(self._number(plan.index), plan.ranges, 1 << 62)
            return self.scan_index(plan).count()
        if isinstance(plan, RowScan) and isinstance(self.records, RowRecords) and self.vector.exact:
            return self.records.scan(self.vector.predicate).count()
        return sum(1 for run in self._runs(plan, None) for _ in run)

    def estimate(self, unknown: int = 0) -> float:
        """Guess the number of matches cheaply, if they must also pass some `unknown` tests."""
        plan, size = self._choose(ordered=False), float(self.records.totals.count)
        if isinstance(plan, IndexScan) and plan.bounded:
            counted = self.records.kernel.count(self._number(plan.index), plan.ranges, _LONG_COUNT)
            size = counted if counted < _LONG_COUNT else size
        if isinstance(plan, RowScan):
            size *= self._sample()
        elif not (isinstance(plan, IndexScan) and plan.residual is EVERYTHING):
            unknown += 1
        return size * UNKNOWN_SHARE**unknown

    def unordered(self, wanted: int | None = None) -> Iterator[Match]:
        self._query.wanted = wanted
        runs = self._runs(self._choose(ordered=False), None)
        matches = runs[0] if type(runs) is list else chain.from_iterable(runs)
        return self._noted(matches, is_sorted=False)

    def ordered(
        self, wanted: int | None = None, after: Bookmark | None = None, room: Room | None = None
    ) -> Iterator[Match]:
        """Return the matches in order, starting after the bookmark `after`.

        `wanted` is how many matches the caller expects to take. It guides the plan, and is no
        limit. With a `room`, a long sort spills to it and so needs only two passes.
        """
        self._query.wanted = wanted
        if after:
            self._require_usable(after)
        plan = self._choose(ordered=True, after=after)
        position = after.position if after else None
        if isinstance(plan, TextScan):
            matches = self._by_text(plan, position)
        elif (isinstance(plan, IndexScan) and plan.complete) or (
            isinstance(plan, Union | Insertions) and not self._query.is_sorted
        ):
            matches = next(iter(self._runs(plan, position)))
        else:
            matches = self._sorted(plan, position, wanted, room)
        return self._noted(matches, self._query.is_sorted)

    @property
    def has_sort(self) -> bool:
        return bool(self._search[1])

    @property
    def is_scored(self) -> bool:
        return self._text is not None

    @property
    def needs_sorting(self) -> bool:
        """Whether the chosen plan reads every match before it can give the first one of a sort."""
        is_helped = isinstance(self.plan, Rings) or (
            isinstance(self.plan, IndexScan) and self.plan.gives
        )
        return (
            self._query.is_sorted
            and not is_helped
            and not (isinstance(self.plan, IndexScan) and self.plan.complete)
        )

    @classmethod
    def noted_as(cls, records: Records, search: bytes) -> "Selection":
        """Return the selection of one of a `ReadSet`'s searches."""
        return cls(records, *documents.unpack(search)[""])

    def would_give(self, key: bytes, stored: bytes, reached: bytes | None) -> bool:
        """Whether a record matches, at a position no later than `reached` if that is given."""
        match = Match(key, stored)
        return self._passes(match) and (reached is None or self._position(match) <= reached)

    def bookmark(self, match: Match) -> Bookmark:
        plan = self.plan
        if isinstance(plan, Insertions):
            return Bookmark((self.records.kernel.number(self.key(match)) or 0).to_bytes(8), NATURAL)
        if isinstance(plan, IndexScan) and match.entry:
            index = self._indexes[plan.index]
            if not self._query.is_sorted:
                return Bookmark(match.entry, plan.index, index.shape)
            parts = len(index.codec.descending) - plan.skips
            if len(plan.streams) == 1 and len(plan.gives) == len(self._descending) == parts:
                # The entry already holds the position, so the document need not be decoded.
                position = match.entry[len(plan.streams[0].prefix) :]
                return Bookmark(invert(position) if plan.reverse else position)
        return Bookmark(self._position(match))

    def explain(self) -> Document:
        assert self.plan is not None
        return _explain(self.plan, *self.reader.examined)

    def _noted(self, matches: Iterator[Match], is_sorted: bool) -> Iterator[Match]:
        """In a serializable transaction, add the matches to the read set as they are taken.

        An unsorted search that is not read to its end could have given any of its matches. So it
        depends only on those that it gave.
        """
        if (read_set := self.records.read_set) is None:
            return matches
        if (
            self._text
            or self._query.collation
            or bound_variables()
            or NATURAL in (self._search[1] or ())
        ):
            read_set.whole = True  # A noted search has no terms, scores or natural order.
            return matches
        search = documents.pack({"": list(self._search)})
        if self._hint is not None and not is_sorted:  # A hint may be there to choose the order.
            read_set.add_search(search, None)

        def noting() -> Iterator[Match]:
            for match in matches:
                read_set.add_key(self.key(match))
                if is_sorted:
                    read_set.add_search(search, self._position(match))
                yield match
            read_set.add_search(search, None)

        return noting()

    def _require_usable(self, after: Bookmark) -> None:
        """Refuse a bookmark whose index has gone, or whose position is malformed.

        A client can compute a cursor's checksum, so the position may be any bytes.
        """
        if after.index and after.index != NATURAL:
            index = self._indexes.get(after.index)
            if index is None or index.shape != after.shape:
                detail = "The index that the cursor was following has been dropped; start again."
                raise Problem(Code.BAD_CURSOR, detail)
        if self._query.is_sorted:
            try:
                first = split_keys(after.position, self._descending)[0]
                value = key_value(invert(first) if self._descending[0] else first)
            except (IndexError, ValueError, OverflowError, RecursionError):
                raise foreign() from None
            if not self._query.sort and type(value) is not float:
                raise foreign()

    def _choose(self, ordered: bool, after: Bookmark | None = None) -> Plan:
        self._query.ordered, profile = ordered, budget.current().profile
        if not ordered:
            self._query.sort = ()
        if self._text:
            self.plan = self._text
            profile.note_plan(self._report)
            return self._text
        hint = after.index if after and after.index else self._hint
        id_order = after is not None and not self._query.is_sorted
        shape = None if hint is not None or id_order else cache.shape_of(self._query)
        self.plan = cache.recall(self.records, shape, self._query) if shape else None
        if self.plan is None:
            # The planner is not stored on `self`: it refers back to this selection, and the cycle
            # would be left for the garbage collector.
            planner = Planner(self.records, self._indexes, self._query, self._sample)
            if hint is not None:
                self.plan = profile.timed("planning", planner.hinted, hint)
            else:
                self.plan = profile.timed("planning", planner.choose, id_order)
                if shape:
                    cache.remember(self.records, shape, self._query, self.plan, planner.has_counted)
        if ordered and self.records.collection.options.cap_bytes and not self._query.is_sorted:
            self.plan = self.plan if index_of(self.plan) else Insertions(self._is_backward)
        profile.note_plan(self._report)
        return self.plan

    def _report(self) -> Document:
        return {"collection": self.records.collection.name, **self.explain()}

    def _sample(self) -> float:
        assert isinstance(self.records, RowRecords)
        return self.records.scan(self.vector.predicate).share(16)
