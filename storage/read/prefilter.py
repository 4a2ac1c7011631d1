"""Filtering a document collection while parsing as little as possible.

Documents are read in batches. A filter that needs some text to be in a document first searches the
batch's raw bytes for it, and the documents that remain are parsed only for the fields that the
filter tests. A text that is searched for is called a *needle*.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress
from operator import itemgetter

import orjson

from native.kernels import all_sound
from storage import budget
from storage.codec.documents import JSON, json_parser
from storage.engine.records import DocumentRecords
from storage.engine.tables import DOCUMENTS
from storage.query.filter.matcher import compile_batch, compile_filter
from storage.query.filter.parser import And, Compare, Filter, In, Or, paths_of

_BATCH_DOCUMENTS = 512
_BATCH_BYTES = 256_000
#: Needles are limited because each costs a pass over the batch, and a short one is found nearly
#: everywhere.
_MAX_NEEDLES = 8
_MIN_NEEDLE_BYTES = 2

_encoding, _text = itemgetter(8), itemgetter(slice(9, -4))


class Prefilter:
    """Finds the documents of a collection that match one filter, a batch at a time."""

    def __init__(self, records: DocumentRecords, filter: Filter) -> None:
        self._records = records
        self._test = compile_filter(filter)
        self._test_batch = compile_batch(filter)
        self._parse = json_parser(paths := paths_of(filter))
        self._decode = records.decoder(paths)
        self._needles = (
            _needles(filter) if records.collection.definition.compress_from is None else None
        )

    def matches(self, low: bytes, high: bytes) -> Iterator[tuple[list[memoryview], Iterator[int]]]:
        """Yield each batch of stored records, with the positions of the matches in the batch."""
        records = self._records
        totals, prefix = records.totals, records.prefix
        size = min(_BATCH_DOCUMENTS, _BATCH_BYTES * totals.count // (totals.bytes or 1) + 1)
        for first, views in records.txn.batches(DOCUMENTS, prefix + low, prefix + high, size):
            budget.check()
            sizes = list(map(len, views))
            joined = b"".join(views) if sum(sizes) <= 16 * _BATCH_BYTES else None
            if not budget.current().profile.timed("checksumming", all_sound, views):
                # Read the records one by one, which raises an error that names the damaged one.
                for _ in records.walk(first[len(prefix) :], high):
                    pass
            numbers, suspects = self._suspects(views, joined, sizes)
            yield views, compress(numbers, self._verdicts(suspects, small=joined is not None))

    def _suspects(
        self, views: list[memoryview], joined: bytes | None, sizes: list[int]
    ) -> tuple[Iterable[int], list[memoryview]]:
        if self._needles is None or joined is None:
            return range(len(views)), views
        ends, found = list[int](), set()
        for needle in self._needles:
            at = joined.find(needle)
            while at >= 0:
                ends = ends or list(accumulate(sizes))
                found.add(number := bisect(ends, at))
                at = joined.find(needle, ends[number])
        numbers = sorted(found)
        return numbers, [views[number] for number in numbers]

    def _verdicts(self, views: list[memoryview], small: bool) -> Iterable[bool]:
        """Test each record. A small batch that is all JSON is parsed and tested in bulk."""
        if small and set(map(_encoding, views)) == {JSON[0]}:
            return self._test_batch(list(map(self._parse, map(_text, views))))
        return map(self._test, map(self._decode, map(bytes, views)))


def _needles(filter: Filter) -> list[bytes] | None:
    """Return needles such that every match holds at least one, whether it is JSON or BSON."""
    match filter:
        case And(children):
            choices = [needles for child in children if (needles := _needles(child))]
            return max(choices, key=lambda needles: min(map(len, needles)), default=None)
        case Or(children):
            return _any_of([_needles(child) for child in children])
        case In(_, values):
            return _any_of([_needle(value) for value in values[: _MAX_NEEDLES + 1]])
        case Compare(_, "$eq", value):
            return _needle(value)
    return None


def _any_of(choices: list[list[bytes] | None]) -> list[bytes] | None:
    needles = [needle for choice in choices for needle in choice or ()]
    return needles if all(choices) and 0 < len(needles) <= _MAX_NEEDLES else None


def _needle(value: object) -> list[bytes] | None:
    if type(value) is not str:
        return None
    text = value.encode()
    unescaped = len(orjson.dumps(value)) == len(text) + 2
    return [text] if unescaped and len(text) >= _MIN_NEEDLE_BYTES else None
