"""Routes that change the documents that a filter matches."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service import destination
from schemas.requests import DeleteMatching, UpdateMatching
from schemas.responses import Deleted, Updated
from storage.codec import documents
from storage.commands.updates import DeleteWhere, UpdateWhere, pack_request


@route(
    "POST",
    COLLECTION + "/update",
    Role.WRITE,
    body=UpdateMatching,
    answers={200: Updated},
    honours=Honours.ONCE,
)
async def update_matching(request: Request) -> Response:
    """Update the documents that match

    All of them are changed, or none is.
    """
    body = await request.model(UpdateMatching)
    packed = [pack_request(part) for part in (body.filter, body.update, body.array_filters)]
    result = await request.service.write(
        lambda snapshot: UpdateWhere(
            destination(snapshot, request.collection)[0],
            packed[0],
            packed[1],
            packed[2],
            body.many,
            body.upsert,
        ),
        await request.once(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    id = documents.unpack(result.ids)["ids"][0] if result.ids else None
    return json_response({"matched": result.count, "modified": result.modified, "upserted_id": id})


@route(
    "POST",
    COLLECTION + "/delete",
    Role.WRITE,
    body=DeleteMatching,
    answers={200: Deleted},
    honours=Honours.ONCE,
)
async def delete_matching(request: Request) -> Response:
    """Delete the documents that match

    All of them are deleted, or none is.
    """
    body = await request.model(DeleteMatching)
    filter = pack_request(body.filter)
    result = await request.service.write(
        lambda snapshot: DeleteWhere(
            destination(snapshot, request.collection)[0], filter, body.many
        ),
        await request.once(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    return json_response({"deleted": result.count})
