"""Running a plan: the records that it finds, in the order in which it finds them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, repeat

from native.kernels import Match, Matcher, Reader, Top, Walk
from schemas.ordering import NAN, invert, key_value, order_key, split_keys
from schemas.values import Document
from storage import budget
from storage.engine.index import Index
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords
from storage.query.columnar.vector import Vectorised, vectorise
from storage.query.filter.bounds import Ranges, intersect
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import And
from storage.query.paths import top_names
from storage.query.scores import Scored
from storage.read.planning.narrowing import clauses_of
from storage.read.planning.plans import (
    EVERYTHING,
    IndexScan,
    Insertions,
    KeyStream,
    Query,
    Rings,
    TextScan,
    Union,
    index_of,
)

_UNION_STEP = 1000
_INSERTIONS_BYTES = 16 << 10


class Execution:
    """Runs the plans of one query. Its `reader` counts the keys and documents that they examine."""

    def __init__(self, records: Records, query: Query) -> None:
        self.records = records
        self.reader = Reader(records.kernel)
        self.stored = self.reader.stored
        self._query = query
        self._scores: dict[bytes, float] = {}

    @cached_property
    def vector(self) -> Vectorised:
        assert isinstance(self.records, RowRecords)
        return vectorise(self._query.filter, self.records.codec.layout, self.records.kernel)

    def document(self, match: Match) -> Document:
        """Return a match's document, with at least the fields that the query reads."""
        if match.document is None:
            if self._names is None:
                match.document = self.records.decode(self.stored(match))
            else:
                match.document = self.reader.decode(match, self._names)
            if self._scores:
                match.document = Scored(match.document).scoring(self._scores[match.key])
        return match.document

    def documents(self, matches: Iterator[Match]) -> Iterator[Document]:
        """Do as `document` does for each match, but without its call and its cache where possible."""
        if self._scores:
            return map(self.document, matches)
        # Testing `fields` first spares a query of whole documents the call of `_names`.
        if self._query.fields is None or self._names is None:
            return map(self.records.decode, map(self.stored, matches))
        return map(self.reader.decode, matches, repeat(self._names))

    def key(self, match: Match) -> bytes:
        return match.key or order_key(self.document(match)["_id"])

    def scan_index(self, plan: IndexScan, start: bytes | None = None, past: bool = True) -> Walk:
        """Return the matches of an index scan, in the scan's order.

        `start` is the entry at which to resume, without its stream's prefix. If `past` is true, the
        scan resumes just after that entry.
        """
        streams = plan.streams
        if start is not None:
            streams = [_clipped(stream, plan.reverse, start, past) for stream in streams]
        return self.reader.walk(
            self._number(plan.index),
            streams,
            plan.reverse,
            None if plan.residual is EVERYTHING else compile_filter(plan.residual),
            (plan.covers_residual, plan.covers_fields),
            plan.ranges if plan.repeats else None,
            index_of(plan) is not None,
        )

    def ties(self, plan: IndexScan, matches: Iterator[Match]) -> Iterator[Iterator[Match]]:
        """Group an index scan's matches into runs that are equal on the fields that order it."""
        descending = self._indexes[plan.index].codec.descending
        end = plan.skips + len(plan.gives)
        runs = groupby(matches, lambda m: split_keys(m.entry, descending[:end])[plan.skips :])
        return (run for _, run in runs)

    def union(self, plan: Union, after: bytes) -> Iterator[Match]:
        keys: set[bytes] = set()
        for branch in plan.branches:
            walk = self.reader.walk(self._number(branch.index), [(b"", branch.ranges)])
            while found := walk.keys(_UNION_STEP):
                keys.update(found)
        return filter(self._passes, (Match(key) for key in sorted(keys) if key > after))

    def rings(self, plan: Rings, nearest: float) -> Iterator[Iterator[Match]]:
        """Yield the matches ring by ring, from the distance `nearest` outwards."""
        near, index = self._query.near, self._indexes[plan.index]
        grid = index.codec.grid
        assert near is not None and grid is not None and index.codec.computed is not None
        descending = index.codec.descending[: index.codec.computed + 1]

        def ring(inner: float, outer: float, cells: Ranges) -> Iterator[Match]:
            seen = set()
            ranges = [(head + low, head + high) for head in plan.prefixes for low, high in cells]
            for match in self.reader.walk(index.definition.number, [(b"", ranges)]):
                cell = split_keys(match.entry, descending)[-1]
                if grid.may_be_between(cell, near, inner, outer) and match.key not in seen:
                    seen.add(match.key)
                    if self._passes(match) and inner <= near.distance(self.document(match)) < outer:
                        yield match

        return (ring(*bounds) for bounds in grid.rings(near, nearest))

    def text_scores(self, plan: TextScan) -> dict[bytes, float]:
        """Return the score of each document that has one of the terms, by its key."""
        scores = self._scores = {}
        for head in plan.heads:
            score, last = slice(len(head), len(head) + len(NAN)), b""
            walk = self.reader.walk(self._number(plan.index), [(b"", [(head, head + END)])])
            # The entries come in the order of their scores, so many in a row have the same one.
            for match in walk:
                if (stored := match.entry[score]) != last:
                    last, value = stored, key_value(stored)
                key = match.key
                scores[key] = scores.get(key, 0) + value
        return scores

    def scored(self, plan: TextScan, keys: Iterable[bytes]) -> Iterator[Match]:
        residual = None if plan.residual is EVERYTHING else compile_filter(plan.residual)
        for match in map(Match, keys):
            budget.check()
            if residual is None or self.reader.passes(residual, match):
                yield match

    def insertions(self, plan: Insertions, after: int | None) -> Iterator[Match]:
        while found := self.records.kernel.inserted(after, plan.reverse, _INSERTIONS_BYTES):
            self.reader.add_examined(0, len(found))
            yield from filter(self._passes, (Match(b"", stored) for _, stored in found))
            after = found[-1][0]

    def scan_rows(self, top_k: Top | None = None) -> Iterator[Match]:
        records, exact = self.records, self.vector.exact
        assert isinstance(records, RowRecords)
        if self._query.collation or not (exact or self._is_only_near()):
            top_k = None
        self.reader.add_examined(0, records.totals.count)
        scan = records.scan(self.vector.predicate)
        while (found := scan.select(top_k)) is not None:
            budget.check()
            for stored in found:
                budget.check()
                match = Match(b"", stored)
                if exact or self._passes(match):
                    yield match

    @cached_property
    def _indexes(self) -> dict[str, Index]:
        live = (index for index in self.records.indexes() if index.definition.state == "live")
        return {index.definition.name: index for index in live if not index.definition.hidden}

    @cached_property
    def _names(self) -> list[str] | None:
        reads = self._query.reads
        return None if reads is None else top_names(reads | {"_id"})

    @cached_property
    def _matcher(self) -> Matcher:
        return compile_filter(self._query.filter)

    def _passes(self, match: Match) -> bool:
        budget.check()
        return self.reader.passes(self._matcher, match)

    def _number(self, index: str) -> int | None:
        return self.records.collection.index_numbers.get(index)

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
        return vectorise(others, self.records.codec.layout, self.records.kernel).exact


def _clipped(stream: KeyStream, reverse: bool, start: bytes, past: bool) -> KeyStream:
    if reverse:
        edge = stream.prefix + invert(start)
        allowed = b"", edge if past else edge + END
    else:
        edge = stream.prefix + start
        allowed = edge + END if past else edge, END
    return KeyStream(stream.prefix, intersect(stream.ranges, [allowed]))
