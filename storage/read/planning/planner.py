"""Choosing the cheapest plan, from the data as it is now.

The planner keeps no statistics, so none can go stale. It counts the keys in each candidate's ranges
up to a limit, and raises the limit until the cheapest plan is either fully counted or expected to
stop early. Counting a key costs a small fraction of fetching its record, so counting stays a small
part of the work that it saves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import PRIMARY
from schemas.values import Document
from storage import budget
from storage.engine.index import Index
from storage.engine.records import Records
from storage.engine.rows import RowRecords
from storage.query.filter.nodes import Expr, Filter, Or, leaves_of
from storage.read.planning.candidates import index_plan, primary_scan
from storage.read.planning.narrowing import clauses_of, is_point
from storage.read.planning.plans import (
    EVERYTHING,
    NATURAL,
    PAGE,
    IndexScan,
    Plan,
    Query,
    Rings,
    RowScan,
    Union,
)

# These costs are in units of about a microsecond. In order, they are the costs to count a key, read
# a key, fetch a record, test a document, sort a match, scan a typed row, and scan a document.
_COUNT = 0.02
_KEY = 0.3
_FETCH = 2
_TEST = 0.5
_SORT = 1.5
_ROW = 0.025
_DOCUMENT = 0.3
#: The fixed cost of starting a collection scan. It also makes small collections use their indexes.
_SCAN = 200

#: The fraction of documents assumed to pass a test that no index can count.
UNKNOWN_SHARE = 0.5
_FIRST_PROBE = 64
#: Past this many keys, a plan that can stop early is not counted further.
_LONG_PROBE = 30_000
#: The most entries that a union may read, since it holds their ids in memory.
_MAX_UNION = 250_000


@dataclass(slots=True)
class _Candidate:
    plan: IndexScan | RowScan | Union
    #: How many entries the plan would read in all. It is only a lower bound until `counted`.
    entries: int = 0
    counted: bool = False


class Planner:
    """Chooses the plan for one query, by estimated cost or by the client's hint."""

    def __init__(
        self, records: Records, indexes: dict[str, Index], query: Query, share: Callable[[], float]
    ) -> None:
        """`share` samples a typed collection, and returns the fraction of its rows that match."""
        self._records = records
        self._indexes = indexes
        self._query = query
        self._share = share
        self._casts = records.collection.codec.casts
        #: Whether the choice depends on the data.
        self.has_counted = False

    def hinted(self, hint: str | Document) -> Plan:
        if hint == NATURAL:
            scan = primary_scan(self._records, replace(self._query, filter=EVERYTHING))
            return replace(scan, residual=self._query.filter)
        if hint in (PRIMARY, {"_id": 1}):
            scan = primary_scan(self._records, self._query)
            return replace(scan, bounded=1)
        keys = tuple(hint.items()) if isinstance(hint, dict) else None
        named = [
            i
            for i in self._indexes.values()
            if hint == i.definition.name or keys == i.definition.keys
        ]
        if not named:
            raise Problem(Code.BAD_HINT, f"The hint {show(hint)} names no index.", path="hint")
        for index in named:
            if plan := index_plan(index, self._query, self._casts):
                return plan
        detail = f"The index {show(hint)} may lack documents that this filter matches."
        raise Problem(Code.BAD_HINT, detail, path="hint")

    def choose(self, id_order: bool = False) -> Plan:
        """Return the cheapest plan. With `id_order`, a secondary index is read only by a union.

        `id_order` is for an unsorted query that goes on in `_id` order, or is merged with other groups'.
        """
        query = self._query
        plans: list[IndexScan | Rings] = []
        for plan in self._plans(query, id_order):
            if isinstance(plan, IndexScan) and self._is_unbeatable(plan):
                return plan
            plans.append(plan)
        scans = [plan for plan in plans if isinstance(plan, IndexScan)]
        [primary] = [scan for scan in scans if scan.index == PRIMARY]
        rings = next((plan for plan in plans if isinstance(plan, Rings)), None)
        if rings is None and (ideal := [scan for scan in scans if self._is_ideal(scan)]):
            return min(ideal, key=self._per_match)

        total, self.has_counted = self._records.totals.count, True
        candidates = [
            _Candidate(scan) if scan.bounded else _Candidate(scan, total, True) for scan in scans
        ]
        if union := self._union():
            candidates.append(_Candidate(union))
        if id_order and (narrowest := self._narrowest(query.filter)) and narrowest.index != PRIMARY:
            candidates.append(_Candidate(Union([narrowest])))
        if rings:  # Reading nearest first wins, unless another plan finds only a few documents.
            few = (c.plan for c in candidates if not c.counted and self._count(c.plan, PAGE) < PAGE)
            return next(few, rings)
        if isinstance(self._records, RowRecords):
            candidates.append(_Candidate(RowScan(), total, True))
        return self._race(candidates, total) if len(candidates) > 1 else primary

    def _plans(self, query: Query, id_order: bool = False) -> Iterator[IndexScan | Rings]:
        """Yield the primary key's plan and each useful index's, the likeliest first."""
        named = set()
        for leaf in leaves_of(query.filter):
            if not isinstance(leaf, Expr):
                named.add(leaf.path.partition(".")[0])
        for path, _ in query.sort:
            named.add(path.partition(".")[0])
        by_id = "_id" in named or self._records.collection.codec.key in named or not named
        if by_id:
            yield primary_scan(self._records, query)
        for index in () if id_order else self._indexes.values():
            selective = index.definition.sparse or index.definition.partial_filter
            if selective or index.codec.computed is not None or index.codec.paths[0][0] in named:
                plan = index_plan(index, query, self._casts)
                if plan and (selective or isinstance(plan, Rings) or plan.bounded or plan.gives):
                    yield plan
        if not by_id:
            yield primary_scan(self._records, query)

    def _is_unbeatable(self, scan: IndexScan) -> bool:
        """Whether an index scan is so cheap that the remaining candidates need not be built."""
        if scan.index == PRIMARY and scan.bounded and len(ranges := scan.ranges) == 1:
            return is_point(*ranges[0])
        if not self._is_ideal(scan) or self._query.near:
            return False
        if not self._per_match(scan):
            return True
        # Another index may spare the fetches, by covering the fields or by holding the records.
        indexes = self._indexes.values()
        return self._query.fields is None and not any(i.definition.clustering for i in indexes)

    def _is_ideal(self, scan: IndexScan) -> bool:
        if scan.residual is not EVERYTHING or scan.repeats:
            return False
        if not self._query.ordered:
            return self._query.fields == frozenset()
        return scan.complete and (self._query.wanted or PAGE + 1) <= PAGE

    def _race(self, candidates: list[_Candidate], total: int) -> Plan:
        limit, sampled = _FIRST_PROBE, None
        while True:
            for candidate in candidates:
                if not candidate.counted:
                    candidate.entries = self._count(candidate.plan, limit)
                    candidate.counted = candidate.entries < limit
            candidates = [
                c for c in candidates if not (isinstance(c.plan, Union) and c.entries > _MAX_UNION)
            ]
            matches: float = min(candidate.entries for candidate in candidates)
            if isinstance(self._records, RowRecords) and matches >= _FIRST_PROBE:
                sampled = self._share() * total if sampled is None else sampled
                matches = min(matches, sampled)
            elif not any(
                isinstance(c.plan, IndexScan) and c.plan.residual is EVERYTHING for c in candidates
            ):
                matches *= UNKNOWN_SHARE
            best = min(candidates, key=lambda candidate: self._cost(candidate, matches))
            growing = [candidate for candidate in candidates if not candidate.counted]
            stops_early = self._reads(best, matches) < best.entries
            # Several uncounted plans can be ranked only by counting further. For a single one, stop
            # counting once that costs half as much as running the best plan.
            enough = _LONG_PROBE if len(growing) > 1 else self._cost(best, matches) / _COUNT / 2
            if best.counted or (stops_early and limit > enough):
                return best.plan
            limit *= 4

    def _reads(self, candidate: _Candidate, matches: float) -> float:
        """Estimate how many entries a plan reads before it has found the matches wanted."""
        plan, wanted = candidate.plan, self._query.wanted
        streams = isinstance(plan, IndexScan) and (
            plan.complete or plan.gives or not self._query.ordered
        )
        if wanted is None or not streams or matches <= wanted:
            return candidate.entries
        return candidate.entries * wanted / matches

    def _cost(self, candidate: _Candidate, matches: float) -> float:
        plan, query = candidate.plan, self._query
        reads = self._reads(candidate, matches)
        found = matches * reads / (candidate.entries or 1)
        if isinstance(plan, Union):
            return reads * (_KEY + _FETCH + _TEST) + found * _SORT * query.is_sorted
        if isinstance(plan, RowScan):
            return (
                _SCAN
                + reads * _ROW
                + found * (_SORT if query.ordered else _KEY * bool(query.fields != frozenset()))
            )
        cost = found * (self._per_match(plan) + _SORT * (query.ordered and not plan.complete))
        if plan.index == PRIMARY and not plan.bounded:
            cost += _SCAN
            if not isinstance(self._records, RowRecords):
                return cost + reads * _DOCUMENT
        if plan.residual is EVERYTHING and not plan.repeats:
            return cost + reads * _KEY
        fetches = not (plan.covers_residual or self._holds_records(plan))
        return cost + reads * (_KEY + _TEST + _FETCH * fetches)

    def _per_match(self, scan: IndexScan) -> float:
        at_hand = scan.covers_fields or self._holds_records(scan) or scan.residual is not EVERYTHING
        return 0 if at_hand else _FETCH

    def _holds_records(self, scan: IndexScan) -> bool:
        if scan.index == PRIMARY:
            return not isinstance(self._records, RowRecords)
        return self._indexes[scan.index].definition.clustering

    def _union(self) -> Union | None:
        for clause in clauses_of(self._query.filter):
            if isinstance(clause, Or):
                branches = list(map(self._narrowest, clause.children))
                if all(branches):
                    return Union([branch for branch in branches if branch])
        return None

    def _narrowest(self, branch: Filter) -> IndexScan | None:
        budget.check()
        plans = self._plans(Query(branch, (), None, None, collation=self._query.collation))
        scans = [plan for plan in plans if isinstance(plan, IndexScan) and plan.bounded]
        if len(scans) < 2:
            return next(iter(scans), None)
        return min(scans, key=lambda scan: self._count(scan, PAGE))

    def _count(self, plan: Plan, limit: int) -> int:
        scans = plan.branches if isinstance(plan, Union) else [plan]
        total = 0
        for scan in scans:
            assert isinstance(scan, IndexScan)
            number = self._records.collection.index_numbers.get(scan.index)
            total += self._records.kernel.count(number, scan.ranges, limit - total)
        return total
