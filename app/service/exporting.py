"""An export reads each page from a snapshot of its own, so a slow client keeps no snapshot open."""

from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from app.formats.cells import cell_types
from app.formats.writers import Csv, Geofeed, JsonArray, Writer, cells_of
from app.service.core import Service
from schemas.api.requests import ExportOptions
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.store import Snapshot
from storage.read.cursors import Bookmark
from storage.read.selection import Selection

T = TypeVar("T")

_PAGE_DOCUMENTS = 500
_PAGE_BYTES = 512 << 10
#: A spreadsheet can hold at most this many columns.
_MAX_COLUMNS = 16_384


class Export:
    """Streams the documents of a collection that match a filter, in one file format."""

    def __init__(self, service: Service, name: str, options: ExportOptions) -> None:
        self._service = service
        self._options = options
        with service.store.snapshot() as snapshot:
            self._collection = snapshot.catalog.named(name)

    async def writer(self) -> Writer:
        """Check the options, and return the writer for the file's format.

        This runs before the response starts, so that an error can still set the response's status.
        """
        codec, format = self._collection.codec, self._options.format
        await self._service.read(self._select)
        if format == "geofeed":
            if not codec.keyed_by_network:
                detail = f"A geofeed needs a cidr key, which {show(self._collection.name)} does not have."
                raise Problem(Code.BAD_PARAMETER, detail, path="format")
            return Geofeed(codec.key)
        if format != "csv":
            return JsonArray() if format == "json" else Writer()
        if isinstance(codec, RowCodec):
            types = cell_types(codec.layout.schema)
            return Csv(["_id", *types], (path for path, kind in types.items() if kind == "version"))
        columns: dict[str, None] = {}
        async for names in self._pages(
            lambda page: [n for d in page for n, _ in cells_of(d, frozenset())]
        ):
            columns |= dict.fromkeys(names)
            if len(columns) > _MAX_COLUMNS:
                detail = (
                    f"The documents have over {_MAX_COLUMNS} fields, too many for CSV; use ndjson."
                )
                raise Problem(Code.LIMIT_EXCEEDED, detail)
        return Csv(list(columns))

    async def parts(self, writer: Writer) -> AsyncGenerator[bytes, None]:
        yield writer.head
        async for part in self._pages(writer.rows):
            yield part
        yield writer.tail

    async def _pages(self, convert: Callable[[list[Document]], T]) -> AsyncGenerator[T, None]:
        after: Bookmark | None = None
        more = True

        def read(snapshot: Snapshot) -> T:
            nonlocal after, more
            selection, page, size = self._select(snapshot), [], 0
            more = False
            for match in selection.ordered(_PAGE_DOCUMENTS, after):
                page.append(selection.document(match))
                size += len(selection.stored(match))
                if more := len(page) == _PAGE_DOCUMENTS or size > _PAGE_BYTES:
                    after = selection.bookmark(match)
                    break
            return convert(page)

        while more:
            yield await self._service.read(read, self._options.timeout_ms)

    def _select(self, snapshot: Snapshot) -> Selection:
        collection = snapshot.catalog.by_id.get(self._collection.id)
        if collection is None or collection.definition.state != "live":
            raise Problem(
                Code.COLLECTION_CHANGED, "The collection was dropped or replaced during the export."
            )
        return Selection(snapshot.records(collection), self._options.filter)
