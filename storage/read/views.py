"""Queries of a name that may be a view's. On a view, each runs as a pipeline after the view's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from schemas.values import Document
from storage.engine.store import Snapshot
from storage.query.filter.parser import parse_filter
from storage.query.projection.reshape import projector
from storage.read import cursors
from storage.read.cursors import Bookmark
from storage.read.distinct import distinct as distinct_of_records
from storage.read.distinct import distinct_in
from storage.read.find import JSON, Search
from storage.read.find import count as count_records
from storage.read.pipeline import aggregation
from storage.read.planning.plans import NATURAL
from storage.spill import Room


@contextmanager
def matches(
    snapshot: Snapshot, name: str, search: Search, room: Room, skip: int = 0, limit: int = 0
) -> Iterator[Iterator[Document]]:
    """Give the documents that a search finds to a `with` block. A limit of 0 is none."""
    sort, hint = (
        (None, search.sort) if NATURAL in (search.sort or ()) else (search.sort, search.hint)
    )
    steps = {"$match": search.filter, "$sort": sort, "$skip": skip, "$limit": limit}
    pipeline = [{stage: spec} for stage, spec in steps.items() if spec]
    with aggregation(snapshot, name, pipeline, room, hint, search.terms) as documents:
        project = projector(search.projection, parse_filter(search.filter))
        yield map(project, documents) if project else documents


def count(snapshot: Snapshot, name: str, search: Search, room: Room) -> int:
    if not snapshot.catalog.is_view(name):
        return count_records(snapshot.named_or_empty(name), search)
    pipeline = [{"$match": search.filter}, {"$count": "n"}]
    with aggregation(snapshot, name, pipeline, room, search.hint, search.terms) as documents:
        return int(next(documents, {"n": 0})["n"])


def distinct(
    snapshot: Snapshot, name: str, field: str, search: Search, room: Room, max_bytes: int
) -> list[Any]:
    if not snapshot.catalog.is_view(name):
        return distinct_of_records(snapshot.named_or_empty(name), field, search, max_bytes)
    with matches(snapshot, name, search, room) as documents:
        return distinct_in(documents, field, max_bytes)


def find(
    snapshot: Snapshot,
    name: str,
    search: Search,
    room: Room,
    cursor: str | None,
    skip: int,
    limit: int,
    max_bytes: int,
) -> tuple[list[bytes], str | None]:
    """Return a page as JSON, and the cursor of the next. A cursor only counts what to skip."""
    if cursor is not None:
        skip = int.from_bytes(cursors.decode(search.identity(name), cursor).position[:7])
    page, size = list[bytes](), 0
    with matches(snapshot, name, search, room, skip, limit + 1) as documents:
        for document in map(JSON.encode, documents):
            if len(page) == limit or (page and size + len(document) > max_bytes):
                return page, cursors.encode(
                    search.identity(name), Bookmark((skip + len(page)).to_bytes(7))
                )
            page.append(document)
            size += len(document) + 1
    return page, None
