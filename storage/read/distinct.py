"""The distinct values of a field."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

from schemas.errors import Code, answer_too_large
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.engine.records import Records
from storage.query.collation import collated_key
from storage.query.paths import split_strictly, values_at
from storage.read.find import Search
from storage.read.selection import Selection

#: A value, after the key of the record in which it was met.
_Met: TypeAlias = tuple[bytes, Any]


def distinct(records: Records, field: str, search: Search, max_bytes: int) -> list[Any]:
    """Of equal values such as 1 and 1.0, several groups give the one that a scan would meet first."""
    found, *others = records.gather(_distinct_here, field, search, max_bytes)
    if others:
        with search.applied(records):
            found = _merged(sorted(chain(found, *others), key=itemgetter(0)), max_bytes)
    return list(map(itemgetter(1), found))


def _distinct_here(records: Records, field: str, search: Search, max_bytes: int) -> list[_Met]:
    parts = split_strictly(field, Code.BAD_PARAMETER)
    with search.applied(records):
        selection = Selection(records, search.filter, None, frozenset([field]), search.hint)
        met = (
            (selection.key(match), value)
            for match in selection.unordered()
            for value in values_at(selection.document(match), parts)
        )
        return _merged(met, max_bytes)


def distinct_in(documents: Iterable[Document], field: str, max_bytes: int) -> list[Any]:
    """Return a field's distinct values, sorted. Each element of an array counts as a value."""
    parts = split_strictly(field, Code.BAD_PARAMETER)
    met = ((b"", value) for it in documents for value in values_at(it, parts))
    return list(map(itemgetter(1), _merged(met, max_bytes)))


def _merged(met: Iterable[_Met], max_bytes: int) -> list[_Met]:
    found, size = dict[bytes, _Met](), 0
    for it in met:
        check()
        if (key := collated_key(it[1])) not in found:
            found[key] = it
            if (size := size + len(key)) > max_bytes:
                raise answer_too_large(max_bytes)
    return [found[key] for key in paced_sort(found)]
