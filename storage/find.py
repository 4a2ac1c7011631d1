"""Pages of a query's answer.

Every match has a *position*: its sort key, then its `_id`'s key, which breaks ties in the direction
of the last sort field. Answers come in the order of positions, and a cursor is the last one given.
"""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from schemas import extjson
from schemas.ordering import invert, order_key
from schemas.requests import Find
from storage import cursors
from storage.query.projection import compile_projection
from storage.query.sort import Sort, parse_sort
from storage.records import Records
from storage.selection import Match, Selection

#: The most positions that a sort holds. It makes another pass if more are wanted.
_SORT_PASS = 200_000


class Page(NamedTuple):
    #: Each as JSON.
    documents: list[bytes]
    next: str | None


def find(records: Records, request: Find, max_bytes: int) -> Page:
    selection = Selection(records, request.filter)
    sort = parse_sort(request.sort)
    project = compile_projection(request.projection)
    query = order_key([records.collection.name, request.filter, request.sort or {}])
    after, skip = None, request.skip
    if request.cursor is not None:
        after, skip = cursors.decode(query, request.cursor), 0

    documents: list[bytes] = []
    size, last = 0, b""
    matches = _ordered(selection, sort, after, skip + request.limit + 1)
    for position, (stored, document) in islice(matches, skip, None):
        if len(documents) == request.limit:
            return Page(documents, cursors.encode(query, last))
        if project:
            text = extjson.dumps(project(document or records.decode(stored)))
        else:
            text = extjson.dumps(document) if document else records.json(stored)
        size += len(text) + 1
        if documents and size > max_bytes:
            return Page(documents, cursors.encode(query, last))
        documents.append(text)
        last = position
    return Page(documents, None)


def _ordered(
    selection: Selection, sort: Sort, after: bytes | None, wanted: int
) -> Iterator[tuple[bytes, Match]]:
    fields = sort.fields
    if not fields or fields[0][0] == "_id":
        reverse = bool(fields) and fields[0][1] < 0
        if not selection.should_scan(wanted):
            orient = invert if reverse else bytes
            matches = selection.in_key_order(reverse, after and orient(after))
            return ((orient(key), match) for key, match in matches)
        return _sorted(selection, None, reverse, after, wanted)
    return _sorted(selection, sort, fields[-1][1] < 0, after, wanted)


def _sorted(
    selection: Selection, sort: Sort | None, reverse: bool, after: bytes | None, wanted: int
) -> Iterator[tuple[bytes, Match]]:
    """Keep only the leading positions, and fetch their records again."""
    records = selection.records

    def positions(after: bytes) -> Iterator[tuple[bytes, bytes]]:
        for stored, document in selection.unordered():
            document = document or records.decode(stored)
            key = order_key(document["_id"])
            position = (sort.key(document) if sort else b"") + (invert(key) if reverse else key)
            if position > after:
                yield position, key

    size = min(wanted, _SORT_PASS)
    while True:
        leading = heapq.nsmallest(size, positions(after or b""))
        for after, key in leading:
            if stored := records.get(key):
                yield after, (stored, None)
        if len(leading) < size:
            return
