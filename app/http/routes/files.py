"""Routes that move whole files."""

from app.access import Role
from app.http.guard import denial
from app.http.request import Request
from app.http.response import Response, StreamedResponse, json_response
from app.http.routing import COLLECTION, Media, route
from app.importing import import_file
from app.service.exporting import Export
from schemas.api.requests import ExportOptions, ImportOptions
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
    if (options.takes_all or options.schema_) and request.role < Role.ADMIN:
        raise denial(request.role, Role.ADMIN)
    if b"idempotency-key" in request.headers:
        detail = "An import takes no Idempotency-Key, since it is not applied in one step."
        raise Problem(Code.BAD_PARAMETER, detail)
    content = request.stream(request.service.settings.import_bytes)
    report = await import_file(request.service, request.collection, content, options)
    return json_response(report.as_document())


@route(
    "GET",
    COLLECTION + "/export",
    Role.READ,
    query=ExportOptions,
    answers={200: Media("application/x-ndjson", "application/json", "text/csv")},
)
async def export_documents(request: Request) -> Response:
    """Export a file

    It is streamed, and is not one snapshot. NDJSON and JSON import again without loss.
    """
    export = Export(request.service, request.collection, request.query(ExportOptions))
    writer = await export.writer()
    return StreamedResponse(parts=export.parts(writer), media_type=writer.media_type)
