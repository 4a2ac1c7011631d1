"""Putting a plan's matches in order, and resuming that order after a page.

Every match has a *position*, and matches come in the order of their positions. With a sort, the
position is the sort key followed by the `_id`'s key in the direction of the last sort field. That
is the same under every plan, so a later page may use a different plan. Without a sort, the position
is the `_id`'s key, or the entry of the index being scanned, and later pages must then use the same
index.

A plan gives its matches in *runs*: all of one run sorts before all of the next, but the matches
within a run are unsorted. A plan that gives no order has a single run. Only the leading positions
of a run are ever held in memory.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from operator import itemgetter

from native.kernels import Match, Refused, Walk
from schemas.indexes import PRIMARY
from schemas.ordering import invert, key_value, order_key, split_keys
from storage import budget
from storage.engine.rows import RowRecords
from storage.query.columnar.top_k import top_k_for
from storage.query.sort import SCORE, Sort, unsortable
from storage.read.execution import Execution
from storage.read.planning.plans import IndexScan, Insertions, Plan, Rings, TextScan, Union
from storage.spill import Room, Sorter

#: The most positions that a sort holds in memory. It makes another pass if more are wanted.
_SORT_PASS = 100_000
#: A sort of at most `_HELD_MATCHES` matches keeps each record of up to `_HELD_BYTES` in memory, so
#: that the record need not be fetched again.
_HELD_MATCHES = 10_001
_HELD_BYTES = 4096
_BEST_FEW = 128


def _best_first(scores: dict[bytes, float]) -> Iterator[bytes]:
    """Most searches take only the first few, so the rest is sorted only if it is asked for."""
    least = min(heapq.nlargest(_BEST_FEW, scores.values()), default=0)
    for is_best in (True, False):
        part = [
            (score, key)
            for key, score in budget.paced(scores.items())
            if (score >= least) is is_best
        ]
        yield from map(itemgetter(1), reversed(list(budget.paced_sort(part))))


class SortedExecution(Execution):
    """Runs the plans of one query, and sorts their matches as far as the plan does not.

    `Selection` sets the two attributes below, which saves each query a call of another `__init__`.
    """

    _sort: Sort
    #: Whether each part of a position descends. The last part is the `_id`.
    _descending: list[bool]

    def _by_text(self, plan: TextScan, after: bytes | None) -> Iterator[Match]:
        """Give the matches of `$text` in order. Only a sort by fields needs every document fetched."""
        scores = self.text_scores(plan)
        keys: Iterable[bytes]
        if not self._query.sort:
            keys = (key for key in budget.paced_sort(scores) if after is None or key > after)
        elif self._query.sort == ((SCORE, -1),):
            keys = _best_first(scores)
            if after:
                keys = dropwhile(lambda key: invert(order_key(scores[key]) + key) <= after, keys)
        else:
            placed = [(self._position(match), match.key) for match in self.scored(plan, scores)]
            keys = (
                key
                for position, key in budget.paced_sort(placed)
                if after is None or position > after
            )
        return self.scored(plan, keys)

    def _position(self, match: Match) -> bytes:
        if self._sort.is_scored:
            key = self.key(match)
            return self._sort.key(self.document(match)) + (
                invert(key) if self._descending[-1] else key
            )
        if self._query.sort:
            try:
                return self.reader.position(self._sort.kernel, match)
            except Refused as refused:
                raise unsortable(refused) from None
        key, near = self.key(match), self._query.near
        return order_key(near.distance(self.document(match))) + key if near else key

    def _runs(self, plan: Plan, after: bytes | None, size: int = 0) -> Iterable[Iterator[Match]]:
        """Start a plan, and return its runs.

        A plan that gives the whole order resumes just past the position `after`. Any other plan may
        resume before it, and the caller skips the earlier matches.
        """
        query = self._query
        parts = split_keys(after, self._descending) if after and query.is_sorted else []
        match plan:
            case IndexScan() if plan.complete and (after is None or not query.is_sorted):
                return [self.scan_index(plan, after)]
            case IndexScan():
                start = (
                    b"".join(parts[part] for part in plan.gives) if parts and plan.gives else None
                )
                if start and plan.index == PRIMARY and plan.reverse != self._descending[-1]:
                    # The sort starts with `_id`, and its last field goes in the other direction.
                    start = invert(start)
                matches = self.scan_index(plan, start, past=plan.complete)
                return [matches] if plan.complete or not plan.gives else self.ties(plan, matches)
            case Union():
                return [self.union(plan, after if after and not parts else b"")]
            case TextScan():
                return [self.scored(plan, self.text_scores(plan))]
            case Insertions():
                return [self.insertions(plan, int.from_bytes(after[:8]) if after else None)]
            case Rings():
                return self.rings(plan, key_value(parts[0]) if parts else 0)
        assert isinstance(self.records, RowRecords)
        layout = self.records.codec.layout
        top_k = top_k_for(layout, query.sort, query.near, parts[0] if parts else None, size)
        return [self.scan_rows(top_k)]

    def _sorted(
        self, plan: Plan, after: bytes | None, wanted: int | None, room: Room | None
    ) -> Iterator[Match]:
        size = min(wanted or _SORT_PASS, _SORT_PASS)
        while True:
            for run in self._runs(plan, after, size):
                leading = self._leading(run, after, size)
                last = leading[-1][0] if len(leading) == size else None
                leading.reverse()
                while leading:  # A match that has been given must not stay, with its document.
                    yield leading.pop()[1]
                if last is not None:
                    after = last
                    break  # The run may have more, which another pass will find.
            else:
                return
            if room and room.spill_bytes and size == _SORT_PASS:
                yield from self._spilled(plan, last, room)
                return

    def _spilled(self, plan: Plan, after: bytes, room: Room) -> Iterator[Match]:
        for run in self._runs(plan, after):
            sorter = Sorter[bytes](room)
            for match in run:
                budget.check()
                if (position := self._position(match)) > after:
                    sorter.add(position, key := self.key(match), len(key))
            yield from (Match(key) for _, key in sorter)

    def _leading(
        self, run: Iterator[Match], after: bytes | None, size: int
    ) -> list[tuple[bytes, Match]]:
        """Return the first `size` matches of a run after a position, each with its position."""
        held_bytes = _HELD_BYTES if size <= _HELD_MATCHES else 0
        if isinstance(run, Walk) and self._query.sort:
            try:
                return run.top(self._sort.kernel, after, size, held_bytes)
            except Refused as refused:
                raise unsortable(refused) from None

        def placed() -> Iterator[tuple[bytes, Match]]:
            for match in run:
                position = self._position(match)
                if after is None or position > after:
                    match.shed(self.key(match), held_bytes)
                    yield position, match

        return heapq.nsmallest(size, placed(), key=itemgetter(0))
