"""Pages of a query's answer."""

from itertools import islice
from typing import NamedTuple

from schemas import extjson
from schemas.ordering import order_key
from schemas.requests import Find
from storage import budget, cursors
from storage.query.projection import compile_projection
from storage.records import Records
from storage.selection import Selection


class Page(NamedTuple):
    #: Each as JSON.
    documents: list[bytes]
    next: str | None


def find(records: Records, request: Find, max_bytes: int) -> Page:
    selection = Selection(records, request.filter, request.sort)
    project = compile_projection(request.projection, selection.filter)
    query = order_key([records.collection.name, request.filter, request.sort or {}])
    after, skip = None, request.skip
    if request.cursor is not None:
        after, skip = cursors.decode(query, request.cursor), 0

    documents: list[bytes] = []
    size, last = 0, None
    for match in islice(selection.ordered(skip + request.limit + 1, after), skip, None):
        budget.check()
        if len(documents) < request.limit:
            if project:
                text = extjson.dumps(project(selection.document(match)))
            else:
                text = records.json(selection.stored(match))
            size += len(text) + 1
        if last and (len(documents) == request.limit or size > max_bytes):
            return Page(documents, cursors.encode(query, selection.position(last)))
        documents.append(text)
        last = match
    return Page(documents, None)
