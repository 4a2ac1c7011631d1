"""Routes that move whole files."""

from app.access import Role
from app.exporting import MEDIA_TYPES, export
from app.http.guard import denial
from app.http.request import Request
from app.http.response import Response, StreamedResponse, json_response
from app.http.routing import COLLECTION, Media, route
from app.importing import import_file
from schemas.api.requests import ExportOptions, ImportOptions, LayeredExport
from schemas.api.responses import Imported
from schemas.errors import Code, Problem


@route(
    "POST",
    COLLECTION + "/import",
    Role.WRITE,
    query=ImportOptions,
    body=Media("text/plain", "application/octet-stream"),
    answers={200: Imported},
)
async def import_documents(request: Request) -> Response:
    """Import a file

    The body is the file itself: JSON, CSV, a workbook or a vendor's IP data, plain or packed.
    Every row is checked before any is stored. The modes `replace` and `sync`, and `schema`,
    need the admin role.
    """
    options = request.query(ImportOptions)
    if (options.takes_all or options.schema_) and request.grant.role < Role.ADMIN:
        raise denial(request.grant.role, Role.ADMIN)
    if b"idempotency-key" in request.headers:
        detail = "An import takes no Idempotency-Key, since it is not applied in one step."
        raise Problem(Code.BAD_PARAMETER, detail)
    content = request.stream(request.service.settings.import_bytes)
    report = await import_file(request.service, request.collection, content, options)
    return json_response(report.as_document())


_EXPORTED = Media(*dict.fromkeys(kind.partition(";")[0] for kind in MEDIA_TYPES.values()))


@route(
    "GET",
    COLLECTION + "/export",
    Role.READ,
    query=ExportOptions,
    answers={200: _EXPORTED},
    ticket_seconds=60,
)
async def export_documents(request: Request) -> Response:
    """Export a file

    NDJSON, JSON and CSV are streamed, and the first two import again without loss. The other formats
    are of one snapshot.
    """
    return await _exported(request, [request.collection], request.query(ExportOptions))


@route("GET", "/v1/export", Role.READ, query=LayeredExport, answers={200: _EXPORTED})
async def export_layers(request: Request) -> Response:
    """Export the merged view of several collections

    It is of one snapshot, and its networks do not overlap.
    """
    options = request.query(LayeredExport)
    return await _exported(request, options.collections, options)


async def _exported(request: Request, names: list[str], options: ExportOptions) -> Response:
    parts = await export(request.service, names, options, request)
    return StreamedResponse(parts=parts, media_type=MEDIA_TYPES[options.format].encode())
