"""Pages of a query's answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import islice
from typing import NamedTuple

from native.kernels import Match, Projection
from schemas import extjson
from schemas.values import Document
from storage import budget
from storage.codec.documents import dump_bson
from storage.engine.records import Records
from storage.query.projection.parser import computes, included_paths, stored_projection
from storage.query.projection.reshape import projector
from storage.query.terms import NO_TERMS, Terms
from storage.read import cursors
from storage.read.cursors import Bookmark
from storage.read.selection import Selection, select
from storage.spill import Room, Spool, spooled


class Form(NamedTuple):
    """An output format."""

    is_bson: bool
    encode: Callable[[Document], bytes]


JSON = Form(False, extjson.dumps)
BSON = Form(True, dump_bson)


class Search(NamedTuple):
    """The filter, sort, projection, hint and terms of a query, before they are parsed."""

    filter: Document
    sort: Document | None = None
    projection: Document | None = None
    hint: str | Document | None = None
    terms: Terms = NO_TERMS

    @property
    def is_only_filter(self) -> bool:
        return not (self.sort or self.projection) and self.hint is None and self.terms == NO_TERMS

    def identity(self, collection: str) -> bytes:
        """Return what ties a cursor to this search."""
        terms = [] if self.terms == NO_TERMS else list(self.terms)
        return extjson.dumps([collection, self.filter, self.sort or {}, self.hint or {}, *terms])

    def applied(self, records: Records) -> AbstractContextManager[None]:
        return self.terms.applied(records.collection.options.collation)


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
    after, skip = (None, start) if isinstance(start, int) else (start, 0)
    with search.applied(records):
        selection, projection = _prepared(records, search, form)
        matches = selection.ordered(skip + limit + (not final), after)
        documents, last, seconds = selection.reader.page(
            matches, (skip, limit, max_bytes), not final, form.is_bson, projection
        )
    budget.current().profile.charge("encoding", seconds)
    return ResultPage(documents, last and selection.bookmark(last), selection)


def remainder(
    records: Records, search: Search, form: Form, after: Bookmark, limit: int, room: Room
) -> Spool[bytes]:
    """Return all the matches after a page, up to a limit."""
    with search.applied(records):
        selection, projection = _prepared(records, search, form)
        matches = islice(selection.ordered(limit, after, room), limit)
        pages = (
            selection.reader.page(iter([it]), (0, 1, 0), False, form.is_bson, projection)
            for it in matches
        )
        return spooled(room, (documents[0] for documents, _, _ in pages))


def count(records: Records, search: Search) -> int:
    with search.applied(records):
        return select(records, search.filter, None, frozenset(), search.hint).count()


def _prepared(
    records: Records, search: Search, form: Form
) -> tuple[Selection, Projection | Callable[[Match], bytes] | None]:
    raw, kernel = search.projection, None
    selection = select(records, search.filter, search.sort, included_paths(raw), search.hint)
    if not raw or (not computes(raw) and (kernel := stored_projection(raw))):
        return selection, kernel
    project = projector(raw, selection.filter)
    assert project is not None
    return selection, lambda match: form.encode(project(selection.document(match)))


def find(
    records: Records, search: Search, cursor: str | None, skip: int, limit: int, max_bytes: int
) -> Found:
    """Return the page after a cursor, or else after `skip` matches, with a cursor for the next."""

    name = records.collection.name
    start = skip if cursor is None else cursors.decode(search.identity(name), cursor)
    documents, end, selection = page(records, search, JSON, start, limit, max_bytes)
    return Found(documents, cursors.encode(search.identity(name), end) if end else None, selection)
