"""Filtering a document collection while parsing as little as possible.

Documents are read in batches. A filter that needs some text to be in a document first searches the
batch's raw bytes for it, and the documents that remain are parsed only for the fields it tests.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import accumulate

import orjson

from storage import budget
from storage.codec.checksum import all_sound
from storage.codec.documents import partial_unpacker
from storage.query.filter import And, Compare, Filter, In, Or, paths_of
from storage.query.matcher import compile_filter
from storage.records import DocumentRecords
from storage.tables import DOCUMENTS

_BATCH_DOCUMENTS = 512
_BATCH_BYTES = 256_000
#: Each needle is a pass over the batch, and a short one is found nearly everywhere.
_MAX_NEEDLES = 8
_MIN_NEEDLE_BYTES = 2


class Sieve:
    def __init__(self, records: DocumentRecords, filter: Filter) -> None:
        self._records = records
        self._test = compile_filter(filter)
        self._unpack = partial_unpacker(paths_of(filter))
        self._needles = (
            _needles(filter) if records.collection.definition.compress_from is None else None
        )

    def sift(self, low: bytes, high: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield how many more documents were examined, and the last one's stored bytes if it matches."""
        records, test, unpack = self._records, self._test, self._unpack
        totals, prefix = records.totals, records.prefix
        size = min(_BATCH_DOCUMENTS, _BATCH_BYTES * totals.count // (totals.bytes or 1) + 1)
        for first, views in records.txn.batches(DOCUMENTS, prefix + low, prefix + high, size):
            budget.check()
            if not all_sound(views):
                for _ in records.walk(first[len(prefix) :], high):  # It stops at the damaged one.
                    pass
            done = 0
            for number in self._suspects(views):
                if test(unpack(views[number][8:-4])):
                    yield number + 1 - done, views[number].tobytes()
                    done = number + 1
            yield len(views) - done, b""

    def _suspects(self, views: list[memoryview]) -> Iterable[int]:
        if self._needles is None:
            return range(len(views))
        ends = list(accumulate(map(len, views)))
        if ends[-1] > 16 * _BATCH_BYTES:
            return range(len(views))
        joined, found = b"".join(views), set()
        for needle in self._needles:
            at = joined.find(needle)
            while at >= 0:
                found.add(number := bisect(ends, at))
                at = joined.find(needle, ends[number])
        return sorted(found)


def _needles(filter: Filter) -> list[bytes] | None:
    """Return texts of which every match holds at least one, in JSON and in BSON alike."""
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
