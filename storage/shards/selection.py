"""Searching a collection that other groups hold. Each runs the search, and the answers are merged."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, repeat, takewhile
from operator import itemgetter
from typing import Any

from native.kernels import Match
from schemas.ordering import order_key
from schemas.values import Document
from storage import budget
from storage.query import collation
from storage.query.filter.nodes import Compare, In
from storage.query.scores import Scored
from storage.read.cursors import Bookmark
from storage.read.pipeline.access import wanted as wanted_by
from storage.read.pipeline.stage import Context, Documents, Stage, through
from storage.read.planning.narrowing import clauses_of
from storage.read.selection import Selection
from storage.shards import errands
from storage.shards.errands import Found, Order, Search
from storage.shards.scattered import Scattered
from storage.spill import Room

_FIRST_BATCH = 500
#: This bookmark is before every key. An unsorted search that starts from it is in the order of
#: `_id` under any plan.
_BEFORE_ALL = Bookmark(b"\0")


class ScatteredSelection(Selection):
    records: Scattered

    def __init__(self, records: Scattered, *search: Any) -> None:
        super().__init__(records, *search)
        self._asked = Search(*search)
        self._reports: dict[str, Document] = {}
        self._recent = deque[Found](maxlen=4)
        self.delegate = self._through

    def count(self) -> int:
        answers = self.records.run(self._keys(), errands.count, self._asked)
        self._reports |= {group: report for group, (_, report) in answers.items() if report}
        if self._reports:
            self._note_plan()
        return sum(count for count, _ in answers.values())

    def estimate(self, unknown: int = 0) -> float:
        return sum(self.records.run(self._keys(), errands.estimate, self._asked, unknown).values())

    def unordered(self, wanted: int | None = None) -> Iterator[Match]:
        return self._matches(self._order(False, wanted, None))

    def ordered(
        self, wanted: int | None = None, after: Bookmark | None = None, room: Room | None = None
    ) -> Iterator[Match]:
        return self._matches(self._order(True, wanted, after))

    @property
    def needs_sorting(self) -> bool:
        return any(report["needs_sorting"] for report in self._reports.values())

    def document(self, match: Match) -> Document:
        if match.document is None:
            match.document = self.records.decode(self.stored(match))
            if self.is_scored and (score := self._found(match).score) is not None:
                match.document = Scored(match.document).scoring(score)
        return match.document

    def documents(self, matches: Iterator[Match]) -> Iterator[Document]:
        return map(self.document, matches)

    def bookmark(self, match: Match) -> Bookmark:
        bookmark = self._found(match).bookmark
        assert bookmark is not None
        return bookmark

    def explain(self) -> Document:
        shards = {
            group: {name: it for name, it in report.items() if name != "needs_sorting"}
            for group, report in self._reports.items()
        }
        sums = {
            name: sum(it[name] for it in shards.values())
            for name in ("keys_examined", "documents_examined")
        }
        return next(iter(shards.values())) | sums | {"shards": shards}

    def _through(self, context: Context, stages: list[Stage], is_ordered: bool) -> Documents:
        wanted = wanted_by(stages)
        # A stage must not fail on a document that a limit would have kept from it.
        sent = list(takewhile(_is_for_each, stages if wanted is None else ()))
        rest, recipes = stages[len(sent) :], [it.recipe for it in sent]
        if rest and rest[0].recipe and not is_ordered:
            if rest[0].grouper and rest[0].grouper.outputs.can_merge:
                parts = self._streams(None, errands.groups, [*recipes, rest[0].recipe])
                return through(rest[1:], rest[0].grouper.merged(parts.values()))
            recipes += [rest[0].recipe] * rest[0].is_top
        parts = self._streams(
            wanted, errands.documents, self._order(is_ordered, wanted, None), recipes
        )
        if is_ordered:
            return through(
                rest, map(itemgetter(1), heapq.merge(*parts.values(), key=itemgetter(0)))
            )
        return through(rest, chain(*parts.values()))

    def _order(self, is_ordered: bool, wanted: int | None, after: Bookmark | None) -> Order:
        is_free = is_ordered and not (after or self._query.is_sorted or self._hint is not None)
        return Order(
            is_ordered,
            wanted,
            _BEFORE_ALL if is_free and self.records.spread.holders[1:] else after,
        )

    def _matches(self, order: Order) -> Iterator[Match]:
        parts = [
            zip(repeat(group), it)
            for group, it in self._streams(order.wanted, errands.matches, order).items()
        ]
        merged = (
            heapq.merge(*parts, key=lambda it: it[1].bookmark.position)
            if order.is_ordered
            else chain(*parts)
        )
        return (self._match(*it) for it in merged)

    def _match(self, group: str, found: Found) -> Match:
        self._recent.append(found)
        return Match(found.key, self.records.remember(found.key, found.stored, group) or b"")

    def _found(self, match: Match) -> Found:
        """Return what a group sent with a match, which must be one of the last few that were taken."""
        return next(it for it in reversed(self._recent) if it.key == match.key)

    def _streams(
        self, wanted: int | None, work: Callable[..., Any], *arguments: Any
    ) -> dict[str, Iterator[Any]]:
        # One more than is wanted saves a question, since a merge looks ahead in each stream.
        size = wanted + 1 if wanted else _FIRST_BATCH
        streams = self.records.streams(
            self._keys(), size, self._reports, work, self._asked, *arguments
        )
        self._note_plan()
        return streams

    def _note_plan(self) -> None:
        budget.current().profile.note_plan(
            lambda: {"collection": self.records.collection.name, **self.explain()}
        )

    def _keys(self) -> list[bytes] | None:
        """Return the only keys that can match, if the filter names them."""
        for clause in () if collation.current() else clauses_of(self.filter):
            if isinstance(clause, In) and clause.path == "_id":
                return list(map(order_key, clause.values))
            if isinstance(clause, Compare) and (clause.path, clause.op) == ("_id", "$eq"):
                return [order_key(clause.value)]
        return None


def _is_for_each(stage: Stage) -> bool:
    """Whether other groups can run a stage on each of their documents by itself."""
    return stage.recipe is not None and not (stage.grouper or stage.is_top)
