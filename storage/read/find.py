"""Pages of a query's answer."""

from collections.abc import Callable
from typing import NamedTuple

from native.kernels import Match, Projection
from schemas import extjson
from schemas.values import Document
from storage import budget
from storage.codec.documents import dump_bson
from storage.engine.records import Records
from storage.query.projection.parser import computes, included_paths, stored_projection
from storage.query.projection.reshape import projector
from storage.read import cursors
from storage.read.cursors import Bookmark
from storage.read.selection import Selection


class Form(NamedTuple):
    """An output format."""

    is_bson: bool
    encode: Callable[[Document], bytes]


JSON = Form(False, extjson.dumps)
BSON = Form(True, dump_bson)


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
    raw = search.projection
    projection: Projection | Callable[[Match], bytes] | None = None
    selection = Selection(records, search.filter, search.sort, included_paths(raw), search.hint)
    if raw and (computes(raw) or not (projection := stored_projection(raw))):
        project = projector(raw, selection.filter)
        assert project is not None
        projection = lambda match: form.encode(project(selection.document(match)))  # noqa: E731
    after, skip = (None, start) if isinstance(start, int) else (start, 0)
    matches = selection.ordered(skip + limit + (not final), after)
    documents, last, seconds = selection.reader.page(
        matches, (skip, limit, max_bytes), not final, form.is_bson, projection
    )
    budget.current().profile.charge("encoding", seconds)
    return ResultPage(documents, last and selection.bookmark(last), selection)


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
