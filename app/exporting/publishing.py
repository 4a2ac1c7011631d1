"""This module writes a whole file from one snapshot, and then sends it."""

import asyncio
import math
from collections import ChainMap
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from app.exporting.fields import Columns, projection_of
from app.exporting.streaming import Pages
from app.formats.geojson import GeoJson
from app.formats.networks import maps
from app.formats.writers import NETWORK_FIELD, Geofeed, JsonArray, Writer
from app.scratch import scratch_file
from app.service.core import Service
from app.service.scheduler import Caller
from native.kernels import Flattened, Matcher, Projection
from schemas.api.requests import ExportOptions, LayeredExport
from schemas.errors import Code, Problem
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.engine.store import Snapshot
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import paths_of
from storage.query.filter.parser import parse_filter
from storage.query.paths import top_names
from storage.query.projection.parser import stored_projection
from storage.read.lookup import layers_of

_BATCH_BYTES = 32 << 10
_PART_BYTES = 256 << 10

#: An `.mmdb` file is built in memory, so a worker builds one at a time.
_building = asyncio.Lock()


@dataclass
class _Flattening:
    """`native/kernels.pyi` explains these options."""

    record_filter: Matcher | None
    filter: Matcher | None
    projection: Projection | None
    nests: bool
    collapses: bool
    holes: Sequence[tuple[int, int]]


async def published(
    service: Service, names: list[str], options: ExportOptions, caller: Caller
) -> AsyncGenerator[bytes, None]:
    is_database = options.format == "mmdb"
    timeout_ms = options.timeout_ms if "timeout_ms" in options.model_fields_set else math.inf
    async with scratch_file(service.settings.data) as file:
        async with _building if is_database else nullcontext():
            await service.read(
                lambda snapshot: _Publication(snapshot, names, options).write(file),
                timeout_ms,
                caller,
                service.settings.mmdb_bytes if is_database else None,
            )
        file.seek(0)
        while part := await asyncio.to_thread(file.read, _PART_BYTES):
            yield part


class _Publication:
    def __init__(self, snapshot: Snapshot, names: list[str], options: ExportOptions) -> None:
        self._snapshot = snapshot
        self._records = list(map(snapshot.named, names))
        self._collections = [records.collection for records in self._records]
        self._options = options
        self._is_view = isinstance(options, LayeredExport)

    def write(self, file: BinaryIO) -> None:
        file.truncate(file.seek(0))  # A read across groups may be started again.
        match self._options.format:
            case "mmdb":
                kind = "Lodestore " + ",".join(it.name for it in self._collections)
                maps.write_database(self._batches(), file, kind)
            case "cidr":
                maps.write_list(self._batches(), file)
            case "nginx":
                maps.write_nginx(self._batches(), file, *self._options.fields)
            case "haproxy":
                maps.write_haproxy(self._batches(), file, *self._options.fields)
            case _:
                writer = self._writer()
                file.write(writer.head)
                file.writelines(map(writer.rows, self._pages()))
                file.write(writer.tail)

    def _writer(self) -> Writer:
        match self._options.format:
            case "csv":
                columns, fields = Columns(self._collections), self._options.fields
                columns.add([NETWORK_FIELD])
                for page in self._pages():
                    columns.add_page(page)
                return columns.writer(fields and [NETWORK_FIELD, *fields])
            case "geojson":
                indexes = (i for it in self._collections for i in it.definition.live_indexes)
                return GeoJson(
                    {p for it in indexes for p, kind in it.keys if kind in ("2dsphere", "2d")}
                )
            case "geofeed":
                return Geofeed()
        return JsonArray() if self._options.format == "json" else Writer()

    def _pages(self) -> Iterator[list[Document]]:
        if self._options.format == "geojson" and not (self._is_view or self._options.collapse):
            pages = Pages(self._collections[0], self._options)
            while pages.has_more:
                yield pages.read(self._snapshot)
            return
        for batch in self._batches():
            budget.check()
            owns = (({NETWORK_FIELD: str(network)}, body) for network, body in batch)
            yield [own | documents.unpack(body) | own for own, body in owns]

    def _matcher(self) -> Matcher:
        if not self._is_view:
            return compile_filter(
                parse_filter(self._options.filter, self._collections[0].codec.casts)
            )
        casts = ChainMap(*(dict(it.codec.casts) for it in self._collections))
        filter = parse_filter(self._options.filter, casts)
        if not {"_id", NETWORK_FIELD}.isdisjoint(top_names(paths_of(filter)) or ()):
            detail = f"The filter tests the merged fields, which lack _id and {NETWORK_FIELD}."
            raise Problem(Code.BAD_FILTER, detail, path="filter")
        return compile_filter(filter)

    def _batches(self) -> maps.Batches:
        options, is_view = self._options, self._is_view
        matcher = self._matcher() if options.filter else None
        # A format with fields of its own is collapsed by those alone.
        own = {"cidr": ["_id"], "geofeed": Geofeed.FIELDS}.get(options.format, ())
        kept = projection_of(self._collections, options.fields) or dict.fromkeys(own, 1)
        flattening = _Flattening(
            record_filter=None if is_view else matcher,
            filter=matcher if is_view else None,
            projection=stored_projection(kept) if kept else None,
            nests=bool(own) and not (is_view or options.collapse),
            collapses=options.collapse,
            holes=maps.HOLES.get(options.format, ()),
        )
        flattened = Flattened(layers_of(self._records, options.field), flattening, budget.check)
        return iter(partial(flattened.take, _BATCH_BYTES), [])
