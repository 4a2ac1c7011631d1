"""The distinct values of a field."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from schemas.errors import Code, answer_too_large
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.engine.records import Records
from storage.query.collation import collated_key
from storage.query.paths import split_strictly, values_at
from storage.read.find import Search
from storage.read.selection import Selection


def distinct(records: Records, field: str, search: Search, max_bytes: int) -> list[Any]:
    first, *others = records.gather(_distinct_here, field, search, max_bytes)
    if not others:
        return first
    with search.applied(records):
        return _merged(chain(first, *others), max_bytes)


def _distinct_here(records: Records, field: str, search: Search, max_bytes: int) -> list[Any]:
    with search.applied(records):
        selection = Selection(records, search.filter, None, frozenset([field]), search.hint)
        return distinct_in(map(selection.document, selection.unordered()), field, max_bytes)


def distinct_in(documents: Iterable[Document], field: str, max_bytes: int) -> list[Any]:
    """Return a field's distinct values, sorted. Each element of an array counts as a value."""
    parts = split_strictly(field, Code.BAD_PARAMETER)
    return _merged((value for it in documents for value in values_at(it, parts)), max_bytes)


def _merged(values: Iterable[Any], max_bytes: int) -> list[Any]:
    found, size = dict[bytes, Any](), 0
    for value in values:
        check()
        if (key := collated_key(value)) not in found:
            found[key] = value
            if (size := size + len(key)) > max_bytes:
                raise answer_too_large(max_bytes)
    return [found[key] for key in paced_sort(found)]
