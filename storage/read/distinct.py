"""The distinct values of a field."""

from typing import Any

from schemas.errors import Code, answer_too_large
from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.engine.records import Records
from storage.query.paths import split_strictly, values_at
from storage.read.selection import Selection


def distinct(records: Records, field: str, filter: Document, max_bytes: int) -> list[Any]:
    """Return a field's distinct values, sorted. Each element of an array counts as a value."""
    parts = split_strictly(field, Code.BAD_PARAMETER)
    selection = Selection(records, filter, fields=frozenset([field]))
    found: dict[bytes, Any] = {}
    size = 0
    for match in selection.unordered():
        for value in values_at(selection.document(match), parts):
            check()
            if (key := order_key(value)) not in found:
                found[key] = value
                size += len(key)
                if size > max_bytes:
                    raise answer_too_large(max_bytes)
    return [found[key] for key in paced_sort(found)]
