"""Pages of a query's answer."""

from itertools import islice
from typing import NamedTuple

from schemas import extjson
from schemas.requests import Find
from storage import budget, cursors
from storage.query.projection import compile_projection, included_paths
from storage.records import Records
from storage.selection import Selection


class Found(NamedTuple):
    #: Each as JSON.
    documents: list[bytes]
    next: str | None
    selection: Selection


def find(records: Records, request: Find, max_bytes: int) -> Found:
    fields = included_paths(request.projection)
    selection = Selection(records, request.filter, request.sort, fields, request.hint)
    project = compile_projection(request.projection, selection.filter)
    query = extjson.dumps(
        [records.collection.name, request.filter, request.sort or {}, request.hint or {}]
    )
    after, skip = None, request.skip
    if request.cursor is not None:
        after, skip = cursors.decode(query, request.cursor), 0

    timed = budget.current().profile.timed
    documents: list[bytes] = []
    size, last = 0, None
    for match in islice(selection.ordered(skip + request.limit + 1, after), skip, None):
        budget.check()
        if len(documents) < request.limit:
            if project:
                text = timed("encoding", extjson.dumps, project(selection.document(match)))
            else:
                text = timed("encoding", records.json, selection.stored(match))
            size += len(text) + 1
        if last and (len(documents) == request.limit or size > max_bytes):
            return Found(documents, cursors.encode(query, selection.bookmark(last)), selection)
        documents.append(text)
        last = match
    return Found(documents, None, selection)
