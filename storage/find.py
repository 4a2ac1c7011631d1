"""Pages of a query's answer."""

from collections.abc import Callable
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from schemas import extjson
from schemas.requests import Find
from schemas.values import Document
from storage import budget, cursors
from storage.codec.documents import dump_bson
from storage.cursors import Bookmark
from storage.execution import Match
from storage.query.projection import included_paths
from storage.query.reshape import projector
from storage.records import Records
from storage.selection import Selection


class Form(NamedTuple):
    """How an answer's documents are written."""

    of_document: Callable[[Document], bytes]
    of_stored: Callable[[Records], Callable[[bytes], bytes]]


JSON = Form(extjson.dumps, lambda records: records.json)
BSON = Form(dump_bson, lambda records: records.bson)


class Search(NamedTuple):
    filter: Document
    sort: Document | None = None
    projection: Document | None = None
    hint: str | Document | None = None

    @property
    def is_only_filter(self) -> bool:
        return not (self.sort or self.projection) and self.hint is None


class Page(NamedTuple):
    documents: list[bytes]
    #: Where it ended, if more follows.
    end: Bookmark | None
    selection: Selection


class Found(NamedTuple):
    #: Each as JSON.
    documents: list[bytes]
    next: str | None
    selection: Selection


def page(
    records: Records,
    search: Search,
    form: Form,
    start: Bookmark | int,
    limit: int,
    max_bytes: int,
    final: bool = False,
) -> Page:
    """Start after a bookmark, or after a number of matches.

    If nothing is wanted beyond `limit`, `final` saves the search for one more match.
    """
    fields = included_paths(search.projection)
    selection = Selection(records, search.filter, search.sort, fields, search.hint)
    project = projector(search.projection, selection.filter)
    after, skip = (None, start) if isinstance(start, int) else (start, 0)
    wanted = skip + limit + (not final)

    read: Callable[[Match], Any] = selection.stored
    encode: Callable[[Any], bytes] = form.of_stored(records)
    if project:
        read, encode = lambda match: project(selection.document(match)), form.of_document

    check, charge = budget.current().check, budget.current().profile.charge
    documents: list[bytes] = []
    size, last = 0, None
    matches = islice(selection.ordered(wanted, after), skip, None)
    for match in islice(matches, wanted - skip):
        check()
        if len(documents) < limit:
            source, started = read(match), monotonic()
            text = encode(source)
            charge("encoding", monotonic() - started)
            size += len(text) + 1
        if last and (len(documents) == limit or size > max_bytes):
            return Page(documents, selection.bookmark(last), selection)
        documents.append(text)
        last = match
    return Page(documents, None, selection)


def find(records: Records, request: Find, max_bytes: int) -> Found:
    """Return a page as JSON, with its end as a cursor."""

    def query() -> bytes:
        name = records.collection.name
        return extjson.dumps([name, request.filter, request.sort or {}, request.hint or {}])

    search = Search(request.filter, request.sort, request.projection, request.hint)
    start = request.skip if request.cursor is None else cursors.decode(query(), request.cursor)
    documents, end, selection = page(records, search, JSON, start, request.limit, max_bytes)
    return Found(documents, cursors.encode(query(), end) if end else None, selection)
