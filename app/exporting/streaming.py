"""This module streams a collection's documents, a page for each snapshot."""

from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from app.exporting.fields import Columns, projection_of
from app.formats.writers import JsonArray, Writer
from app.service.core import Service
from schemas.api.requests import ExportOptions
from schemas.errors import Code, Problem
from schemas.values import Document
from storage.engine.catalog import Collection
from storage.engine.store import Snapshot
from storage.query.collation import collating, collation_of
from storage.query.projection.parser import compile_projection
from storage.read.cursors import Bookmark
from storage.read.selection import Selection, select

T = TypeVar("T")

_PAGE_DOCUMENTS = 500
_PAGE_BYTES = 512 << 10


async def streamed(
    service: Service, name: str, options: ExportOptions
) -> AsyncGenerator[bytes, None]:
    collection = await service.read(lambda snapshot: snapshot.named(name).collection)
    pages = Pages(collection, options)
    await service.read(pages.select)

    async def each(convert: Callable[[list[Document]], T]) -> AsyncGenerator[T, None]:
        pages.rewind()
        while pages.has_more:
            yield await service.read(lambda it: convert(pages.read(it)), options.timeout_ms)

    writer = JsonArray() if options.format == "json" else Writer()
    if options.format == "csv":
        columns = Columns([collection])
        if columns.types:
            columns.add(["_id", *columns.types])
        if not columns.types or options.fields:
            async for _ in each(columns.add_page):
                pass
        writer = columns.writer(options.fields)
    yield writer.head
    async for part in each(writer.rows):
        yield part
    yield writer.tail


class Pages:
    """Reads the documents that an export asks for."""

    def __init__(self, collection: Collection, options: ExportOptions) -> None:
        self._identity = collection.definition.identity
        self._filter, self._collation = options.filter, collation_of(collection.options.collation)
        projection = projection_of([collection], options.fields)
        has_no_id = projection and options.format == "csv"
        self._project = compile_projection(({"_id": 0} if has_no_id else {}) | projection)
        self.rewind()

    def rewind(self) -> None:
        self._after: Bookmark | None = None
        self.has_more = True

    def read(self, snapshot: Snapshot) -> list[Document]:
        with collating(self._collation):
            return self._read(snapshot)

    def _read(self, snapshot: Snapshot) -> list[Document]:
        selection, page, size = self.select(snapshot), [], 0
        self.has_more = False
        for match in selection.ordered(_PAGE_DOCUMENTS, self._after):
            page.append(selection.document(match))
            size += len(selection.stored(match))
            if len(page) == _PAGE_DOCUMENTS or size > _PAGE_BYTES:
                self._after, self.has_more = selection.bookmark(match), True
                break
        return list(map(self._project, page)) if self._project else page

    def select(self, snapshot: Snapshot) -> Selection:
        for collection in snapshot.catalog.live.values():
            if collection.definition.identity == self._identity:
                return select(snapshot.records(collection), self._filter)
        raise Problem(
            Code.COLLECTION_CHANGED, "The collection was dropped or replaced during the export."
        )
