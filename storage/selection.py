"""The records that a filter selects, and the ways of reaching them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from schemas.ordering import NETWORK_OBJECT, NETWORK_TEXT
from schemas.values import Document
from storage import budget
from storage.blocks import RowRecords
from storage.query.bounds import intersect, path_ranges
from storage.query.filter import And, parse_filter
from storage.query.matcher import compile_filter
from storage.query.vector import Vectorised, vectorise
from storage.records import END, Records

Ranges = list[tuple[bytes, bytes]]
#: A record's stored bytes, and its document if it had to be decoded.
Match = tuple[bytes, Document | None]

#: How many rows a vectorised scan passes in the time that one is fetched and decoded.
_SCAN_ADVANTAGE = 300
_EVERYTHING = [(b"", END)]


class Selection:
    def __init__(self, records: Records, filter: Document) -> None:
        self.records = records
        self.filter = parse_filter(filter, records.collection.codec.casts)
        self._test = None if self.filter == And(()) else compile_filter(self.filter)
        self._ranges = self._key_ranges()

    def count(self) -> int:
        if self._test is None:
            return self.records.totals.count
        if isinstance(self.records, RowRecords) and self.should_scan() and self._vector.exact:
            total = 0
            for _, rows in self.records.chunks():
                budget.check()
                total += int(np.count_nonzero(self._vector.mask(rows)))
            return total
        return sum(1 for _ in self.unordered())

    def unordered(self) -> Iterator[Match]:
        if isinstance(self.records, RowRecords) and self.should_scan():
            return self._scan(self.records)
        return (match for _, match in self.in_key_order())

    def in_key_order(
        self, reverse: bool = False, after: bytes | None = None
    ) -> Iterator[tuple[bytes, Match]]:
        ranges, records, test = self._ranges, self.records, self._test
        if after is not None:
            ranges = intersect(ranges, [(b"", after) if reverse else (after + END, END)])
        for low, high in reversed(ranges) if reverse else ranges:
            for key, stored in records.walk(low, high, reverse):
                budget.check()
                if test is None:
                    yield key, (stored, None)
                elif test(document := records.decode(stored)):
                    yield key, (stored, document)

    def should_scan(self, wanted: int | None = None) -> bool:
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
                stored = records.stored_at(rows, first, index)
                if test is None:
                    yield stored, None
                elif test(document := records.decode(stored)):
                    yield stored, document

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
