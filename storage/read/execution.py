"""Running a plan: the records that it finds, in the order in which it finds them."""

import heapq
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import groupby

from msgspec import Struct

from native.kernels import Top
from schemas.indexes import PRIMARY
from schemas.keys import split_keys
from schemas.ordering import invert, order_key
from schemas.values import Document
from storage import budget
from storage.engine.index import Hit, Index
from storage.engine.records import END, DocumentRecords, Records
from storage.engine.rows import RowRecords
from storage.query.columnar.vector import Vectorised, vectorise
from storage.query.filter.bounds import Ranges, intersect
from storage.query.filter.cells import CELL_METRES, cell_place, rings
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import And, Filter
from storage.query.geo.sphere import EARTH_METRES
from storage.read.planning.narrowing import clauses_of
from storage.read.planning.plans import EVERYTHING, IndexScan, KeyStream, Query, Rings, Union
from storage.read.prefilter import Prefilter


class Match(Struct, gc=False):
    """A matching record, holding only what was read to match it. The rest is read on demand."""

    #: The key of the record's `_id`. It may be empty if `stored` is set.
    key: bytes
    stored: bytes = b""
    #: The decoded document, which holds at least the fields that the query reads.
    document: Document | None = None
    #: The index entry through which the record was found.
    entry: bytes = b""
    #: The entry's hints (see `engine/entries.py`), set only if the index covers the query.
    hints: bytes = b""


class Execution:
    """Runs the plans of one query, and counts the keys and documents that they examine."""

    def __init__(self, records: Records, indexes: dict[str, Index], query: Query) -> None:
        self.records = records
        self.keys_examined = 0
        self.documents_examined = 0
        self._indexes = indexes
        self._query = query
        self._covering: Index | None = None
        self._decoder: Callable[[bytes], Document] | None = None

    @cached_property
    def vector(self) -> Vectorised:
        assert isinstance(self.records, RowRecords)
        return vectorise(self._query.filter, self.records.codec.layout, self.records.rows)

    def stored(self, match: Match) -> bytes:
        if not match.stored:
            self.documents_examined += 1
            match.stored = self.records.require(match.key)
        return match.stored

    def document(self, match: Match) -> Document:
        if match.document is None and match.hints and self._covering:
            match.document = self._covering.codec.document(match.entry, match.hints)
        if match.document is None:
            match.document = self._decode(self.stored(match))
        return match.document

    def key(self, match: Match) -> bytes:
        return match.key or order_key(self.document(match)["_id"])

    def scan_index(
        self, plan: IndexScan, start: bytes | None = None, past: bool = True
    ) -> Iterator[Match]:
        """Yield the matches of an index scan, in the scan's order.

        `start` is the entry at which to resume, without its stream's prefix. If `past` is true, the
        scan resumes just after that entry.
        """
        streams = [_clipped(stream, plan.reverse, start, past) for stream in plan.streams]
        if plan.index == PRIMARY:
            return self._scan_primary(plan, streams[0])
        index = self._indexes[plan.index]
        if len(streams) == 1:
            return self._matching(plan, index, _scan(index, streams[0], plan.reverse))
        scans = [_scan(index, ranges, plan.reverse) for ranges in streams]
        merged = heapq.merge(*map(_keyed, plan.streams, scans), reverse=plan.reverse)
        return self._matching(plan, index, (hit for _, hit in merged))

    def ties(self, plan: IndexScan, matches: Iterator[Match]) -> Iterator[Iterator[Match]]:
        """Group an index scan's matches into runs that are equal on the fields that order it."""
        descending = self._indexes[plan.index].codec.descending
        end = plan.skips + len(plan.gives)
        runs = groupby(matches, lambda m: split_keys(m.entry, descending[:end])[plan.skips :])
        return (run for _, run in runs)

    def union(self, plan: Union, after: bytes) -> Iterator[Match]:
        keys: set[bytes] = set()
        for branch in plan.branches:
            for low, high in branch.ranges:
                if branch.index == PRIMARY:
                    found = self.records.keys(low, high)
                else:
                    found = (hit[1] for hit in self._indexes[branch.index].scan(low, high))
                for key in found:
                    budget.check()
                    self.keys_examined += 1
                    keys.add(key)
        candidates = (Match(key) for key in sorted(keys) if key > after)
        return filter(self._tester(self._query.filter), candidates)

    def rings(self, plan: Rings, nearest: float) -> Iterator[Iterator[Match]]:
        """Yield the matches ring by ring, from the distance `nearest` outwards."""
        near, index = self._query.near, self._indexes[plan.index]
        assert near is not None and index.codec.spatial is not None
        descending = index.codec.descending[: index.codec.spatial + 1]
        passes = self._tester(self._query.filter)

        def ring(inner: float, outer: float, cells: Ranges) -> Iterator[Match]:
            seen = set()
            ranges = [(head + low, head + high) for head in plan.prefixes for low, high in cells]
            for entry, key, _, stored in _scan(index, ranges, False):
                budget.check()
                self.keys_examined += 1
                cell = split_keys(entry, descending)[-1]
                roughly = near.centre.angle(cell_place(cell)) * EARTH_METRES
                if inner - CELL_METRES <= roughly <= outer + CELL_METRES and key not in seen:
                    seen.add(key)
                    self.documents_examined += bool(stored)
                    match = Match(key, stored)
                    if passes(match) and inner <= near.distance(self.document(match)) < outer:
                        yield match

        return (ring(*bounds) for bounds in rings(near, nearest))

    def scan_rows(self, top_k: Top | None = None) -> Iterator[Match]:
        records = self.records
        assert isinstance(records, RowRecords)
        test = None if self.vector.exact else compile_filter(self._query.filter)
        if test and not self._is_only_near():
            top_k = None
        self.documents_examined += records.totals.count
        scan = records.scan(self.vector.predicate)
        while (found := scan.select(top_k)) is not None:
            budget.check()
            for stored in found:
                budget.check()
                match = Match(b"", stored)
                if test is None or test(self.document(match)):
                    yield match

    def _is_only_near(self) -> bool:
        """Whether top-k by distance is safe although the scan's predicate is not exact.

        It is safe when `$near` is the only inexact clause and has no minimum distance. Any row that
        passes wrongly is then farther away than every match.
        """
        near = self._query.near
        if (
            near is None
            or near.least
            or self._query.sort
            or not isinstance(self.records, RowRecords)
        ):
            return False
        others = And(tuple(c for c in clauses_of(self._query.filter) if c is not near))
        return vectorise(others, self.records.codec.layout, self.records.rows).exact

    def _decode(self, stored: bytes) -> Document:
        self._decoder = self._decoder or self.records.decoder(self._query.reads)
        return self._decoder(stored)

    def _prefilter(self, plan: IndexScan) -> Prefilter | None:
        """Return a prefilter if the plan is a filtered full scan of a schemaless collection."""
        if plan.index != PRIMARY or plan.residual is EVERYTHING or plan.bounded or plan.reverse:
            return None
        records = self.records
        return Prefilter(records, plan.residual) if isinstance(records, DocumentRecords) else None

    def _scan_primary(self, plan: IndexScan, ranges: Ranges) -> Iterator[Match]:
        records = self.records
        if prefilter := self._prefilter(plan):
            for low, high in ranges:
                for batch, numbers in prefilter.matches(low, high):
                    done = 0
                    for number in numbers:
                        self.documents_examined += number + 1 - done
                        done = number + 1
                        yield Match(b"", batch[number].tobytes())
                    self.documents_examined += len(batch) - done
            return
        passes = None if plan.residual is EVERYTHING else self._tester(plan.residual)
        counts_keys = bool(plan.bounded or plan.gives)
        for low, high in reversed(ranges) if plan.reverse else ranges:
            for key, stored in records.walk(low, high, plan.reverse):
                budget.check()
                self.keys_examined += counts_keys
                self.documents_examined += 1
                match = Match(key, stored)
                if passes is None or passes(match):
                    yield match

    def _matching(self, plan: IndexScan, index: Index, hits: Iterator[Hit]) -> Iterator[Match]:
        test = None if plan.residual is EVERYTHING else compile_filter(plan.residual)
        passes = test and self._tester(plan.residual)
        self._covering = index
        check = budget.current().check
        for entry, key, hints, stored in hits:
            check()
            self.keys_examined += 1
            if stored:
                self.documents_examined += 1
            match = Match(key, stored, None, entry, hints if plan.covers_fields else b"")
            if test and passes:
                held = index.codec.document(entry, hints) if plan.covers_residual else None
                if not (test(held) if held else passes(match)):
                    continue
            if not plan.repeats or self._is_first(plan, index, match):
                yield match

    def _is_first(self, plan: IndexScan, index: Index, match: Match) -> bool:
        """Whether this is the document's first entry in the scanned ranges.

        Returning a document only at that entry removes duplicates without a set of the ids seen.
        """
        id = index.codec.oriented_id(match.key)
        values = index.codec.entries(self.records.decode(self.stored(match))).values
        spans = intersect(plan.ranges, [(value + id, value + id + b"\0") for value in values])
        return not spans or spans[-1 if plan.reverse else 0][0] == match.entry

    def _tester(self, filter: Filter) -> Callable[[Match], bool]:
        test = compile_filter(filter)

        def passes(match: Match) -> bool:
            budget.check()
            match.document = self._decode(self.stored(match))
            return test(match.document)

        return passes


def _clipped(stream: KeyStream, reverse: bool, start: bytes | None, past: bool) -> Ranges:
    if start is None:
        return stream.ranges
    if reverse:
        edge = stream.prefix + invert(start)
        return intersect(stream.ranges, [(b"", edge if past else edge + END)])
    edge = stream.prefix + start
    return intersect(stream.ranges, [(edge + END if past else edge, END)])


def _scan(index: Index, ranges: Ranges, reverse: bool) -> Iterator[Hit]:
    if len(ranges) == 1:
        return index.scan(*ranges[0], reverse)
    ordered = reversed(ranges) if reverse else ranges
    return (hit for low, high in ordered for hit in index.scan(low, high, reverse))


def _keyed(stream: KeyStream, hits: Iterator[Hit]) -> Iterator[tuple[bytes, Hit]]:
    return ((hit[0][len(stream.prefix) :], hit) for hit in hits)
