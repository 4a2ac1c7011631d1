"""The records that a filter selects, in order.

Every match has a *position*: its sort key, then its `_id`'s key, which breaks ties in the direction
of the last sort field. Matches come in the order of positions, of which a sort holds only the first.
"""

import heapq
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from operator import itemgetter

import numpy as np
from msgspec import Struct

from schemas.ordering import NETWORK_OBJECT, NETWORK_TEXT, invert, order_key
from schemas.values import Document
from storage import budget
from storage.blocks import RowRecords
from storage.query.bounds import Ranges, intersect, path_ranges
from storage.query.filter import And, parse_filter, paths_of
from storage.query.matcher import compile_filter
from storage.query.sort import parse_sort
from storage.query.vector import Vectorised, vectorise
from storage.records import END, DocumentRecords, Records
from storage.sieve import Sieve

#: How many rows a vectorised scan passes in the time that one is fetched and decoded.
_SCAN_ADVANTAGE = 300
#: The most positions that a sort holds. It makes another pass if more are wanted.
_SORT_PASS = 200_000
_EVERYTHING = [(b"", END)]


class Match(Struct, gc=False):
    """A record that matches, with whatever had to be read to know it. The rest is read on demand."""

    #: Its `_id`'s key; empty if `stored` is at hand instead.
    key: bytes
    stored: bytes = b""
    #: Holds at least the fields that the query reads.
    document: Document | None = None


class Selection:
    def __init__(
        self,
        records: Records,
        filter: Document,
        sort: Document | None = None,
        fields: frozenset[str] | None = None,
    ) -> None:
        """`fields` are the paths that will be read from `document`; None stands for all."""
        self.records = records
        self.filter = parse_filter(filter, records.collection.codec.casts)
        self._sort = parse_sort(sort)
        tested, sorted_by = paths_of(self.filter), (path for path, _ in self._sort.fields)
        read = None if fields is None or tested is None else fields.union(tested, sorted_by)
        self._decode = records.decoder(read)
        self._test = None if self.filter == And(()) else compile_filter(self.filter)
        self._ranges = self._key_ranges()
        fields_ = self._sort.fields
        self._by_id = not fields_ or fields_[0][0] == "_id"
        self._reverse = bool(fields_) and fields_[0 if self._by_id else -1][1] < 0

    def stored(self, match: Match) -> bytes:
        match.stored = match.stored or self.records.require(match.key)
        return match.stored

    def document(self, match: Match) -> Document:
        if match.document is None:
            match.document = self._decode(self.stored(match))
        return match.document

    def key(self, match: Match) -> bytes:
        return match.key or order_key(self.document(match)["_id"])

    def position(self, match: Match) -> bytes:
        key = invert(self.key(match)) if self._reverse else self.key(match)
        return key if self._by_id else self._sort.key(self.document(match)) + key

    def count(self) -> int:
        if self._test is None:
            return self.records.totals.count
        if isinstance(self.records, RowRecords) and self._should_scan() and self._vector.exact:
            total = 0
            for _, rows in self.records.chunks():
                budget.check()
                total += int(np.count_nonzero(self._vector.mask(rows)))
            return total
        return sum(1 for _ in self.unordered())

    def unordered(self) -> Iterator[Match]:
        if isinstance(self.records, RowRecords) and self._should_scan():
            return self._scan(self.records)
        return self._walk(self._ranges, False)

    def ordered(self, wanted: int | None = None, after: bytes | None = None) -> Iterator[Match]:
        """`wanted` is how many will be taken, if that is known. More may be."""
        wanted = min(wanted or _SORT_PASS, _SORT_PASS)
        if not self._by_id or self._should_scan(wanted):
            return self._sorted(after or b"", wanted)
        ranges = self._ranges
        if after is not None:
            rest = (b"", invert(after)) if self._reverse else (after + END, END)
            ranges = intersect(ranges, [rest])
        return self._walk(ranges, self._reverse)

    def _sorted(self, after: bytes, size: int) -> Iterator[Match]:
        while True:
            placed = ((self.position(match), self.key(match)) for match in self.unordered())
            start = after
            leading = heapq.nsmallest(size, (p for p in placed if p[0] > start), key=itemgetter(0))
            for after, key in leading:  # noqa: B007
                yield Match(key)
            if len(leading) < size:
                return

    def _walk(self, ranges: Ranges, reverse: bool) -> Iterator[Match]:
        records, test = self.records, self._test
        sifts = test and self._ranges is _EVERYTHING and not reverse
        for low, high in reversed(ranges) if reverse else ranges:
            if sifts and isinstance(records, DocumentRecords):
                sifted = Sieve(records, self.filter).sift(low, high)
                yield from (Match(b"", stored) for _, stored in sifted if stored)
                continue
            for key, stored in records.walk(low, high, reverse):
                budget.check()
                match = Match(key, stored)
                if test is None or test(self.document(match)):
                    yield match

    def _should_scan(self, wanted: int | None = None) -> bool:
        """Whether a scan of all rows beats walking the keys, until `wanted` records have matched."""
        if not isinstance(self.records, RowRecords):
            return False
        rows = self.records.totals.rows
        cost = rows // _SCAN_ADVANTAGE + 10
        keys = (key for low, high in self._ranges for key in self.records.keys(low, high))
        if self._ranges is not _EVERYTHING and next(islice(keys, cost, None), None) is None:
            return False
        if wanted is None or self._test is None or not rows:
            return wanted is None
        share = float(np.mean(self._vector.mask(self.records.sample(16))))
        return wanted > share * (cost + share * rows)

    @cached_property
    def _vector(self) -> Vectorised:
        assert isinstance(self.records, RowRecords)
        return vectorise(self.filter, self.records.codec.layout, self.records.symbols)

    def _scan(self, records: RowRecords) -> Iterator[Match]:
        test = None if self._vector.exact else self._test
        for first, rows in records.chunks():
            budget.check()
            for index in np.flatnonzero(self._vector.mask(rows)).tolist():
                budget.check()
                match = Match(b"", records.stored_at(rows, first, index))
                if test is None or test(self.document(match)):
                    yield match

    def _key_ranges(self) -> Ranges:
        codec = self.records.collection.codec
        ranges = path_ranges(self.filter, "_id", codec.casts)
        if ranges is None and isinstance(self.records, RowRecords):
            schema = self.records.codec.layout.schema
            if schema.key and schema.fields[schema.key].type != "version":
                ranges = path_ranges(self.filter, schema.key, codec.casts)
            if ranges and codec.keyed_by_network:
                networks = intersect(ranges, [(NETWORK_OBJECT, NETWORK_OBJECT + END)])
                ranges = [
                    (NETWORK_TEXT + low[2:], NETWORK_TEXT + high[2:]) for low, high in networks
                ]
        return _EVERYTHING if ranges is None else ranges
