"""This folder exports a collection, or the merged view of several, as a file.

Documents are *streamed*: each page is read from a snapshot of its own, so a slow client keeps no
snapshot open. Networks are *published*: the whole file is written from one snapshot into a scratch
file, which is then sent.

This folder may import `service` and the layers below it, and never a front end.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from app.exporting.publishing import published
from app.exporting.streaming import streamed
from app.service.core import Service
from app.service.scheduler import Caller
from schemas.api.requests import ExportFormat, ExportOptions, LayeredExport

MEDIA_TYPES: dict[ExportFormat, str] = {
    "ndjson": "application/x-ndjson",
    "json": "application/json",
    **dict.fromkeys(("csv", "geofeed"), "text/csv; charset=utf-8"),
    "geojson": "application/geo+json",
    "mmdb": "application/octet-stream",
    **dict.fromkeys(("cidr", "nginx", "haproxy"), "text/plain; charset=utf-8"),
}


async def export(
    service: Service, names: list[str], options: ExportOptions, caller: Caller
) -> AsyncGenerator[bytes, None]:
    """Return an export's parts. The first is made at once, so that an error can still be the answer."""
    is_plain = not (options.collapse or isinstance(options, LayeredExport))
    if is_plain and options.format in ("ndjson", "json", "csv"):
        parts = streamed(service, names[0], options)
    else:
        parts = published(service, names, options, caller)
    first = await anext(parts, b"")

    async def all_parts() -> AsyncGenerator[bytes, None]:
        async with aclosing(parts):
            yield first
            async for part in parts:
                yield part

    return all_parts()
