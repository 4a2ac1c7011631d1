"""Pages of a query's answer."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from schemas import extjson
from schemas.values import Document
from storage import budget
from storage.codec.documents import dump_bson
from storage.engine.records import Records
from storage.query.projection.parser import included_paths
from storage.query.projection.reshape import projector
from storage.read import cursors
from storage.read.cursors import Bookmark
from storage.read.execution import Match
from storage.read.selection import Selection


class Form(NamedTuple):
    """An output format, JSON or BSON: how to encode a document, and a list of stored records."""

    of_document: Callable[[Document], bytes]
    of_stored: Callable[[Records, list[bytes]], list[bytes]]


JSON = Form(extjson.dumps, lambda records, stored: records.json_page(stored))
BSON = Form(dump_bson, lambda records, stored: list(map(records.bson, stored)))


class Search(NamedTuple):
    """The filter, sort, projection and hint of a query, before they are parsed."""

    filter: Document
    sort: Document | None = None
    projection: Document | None = None
    hint: str | Document | None = None

    @property
    def is_only_filter(self) -> bool:
        return not (self.sort or self.projection) and self.hint is None


class ResultPage(NamedTuple):
    documents: list[bytes]
    #: Where the page ended, or None if no more matches follow.
    end: Bookmark | None
    selection: Selection


class Found(NamedTuple):
    #: The page's documents, each encoded as JSON.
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
) -> ResultPage:
    """Return one page of matches. `start` is a bookmark, or a number of matches to skip.

    `final` says that no next page will be asked for, which saves looking for one more match.
    """
    fields = included_paths(search.projection)
    selection = Selection(records, search.filter, search.sort, fields, search.hint)
    project = projector(search.projection, selection.filter)
    after, skip = (None, start) if isinstance(start, int) else (start, 0)
    wanted = skip + limit + (not final)

    current = budget.current()

    def encode(batch: list[Match]) -> list[bytes]:
        if project:
            projected = [project(selection.document(match)) for match in batch]
            return current.profile.timed("encoding", list, map(form.of_document, projected))
        stored = list(map(selection.stored, batch))
        return current.profile.timed("encoding", form.of_stored, records, stored)

    documents: list[bytes] = []
    size, last, batch_size = 0, None, 1 if project else records.batch_size
    matches = islice(selection.ordered(wanted, after), skip, None)
    while batch := list(islice(matches, min(batch_size, limit - len(documents)))):
        current.check()
        for match, text in zip(batch, encode(batch), strict=True):
            size += len(text) + 1
            if last and size > max_bytes:
                return ResultPage(documents, selection.bookmark(last), selection)
            documents.append(text)
            last = match
    if last and not final and next(matches, None):
        return ResultPage(documents, selection.bookmark(last), selection)
    return ResultPage(documents, None, selection)


def find(
    records: Records, search: Search, cursor: str | None, skip: int, limit: int, max_bytes: int
) -> Found:
    """Return the page after a cursor, or else after `skip` matches, with a cursor for the next."""

    def query() -> bytes:
        name = records.collection.name
        return extjson.dumps([name, search.filter, search.sort or {}, search.hint or {}])

    start = skip if cursor is None else cursors.decode(query(), cursor)
    documents, end, selection = page(records, search, JSON, start, limit, max_bytes)
    return Found(documents, cursors.encode(query(), end) if end else None, selection)
