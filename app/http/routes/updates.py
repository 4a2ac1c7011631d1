"""Routes that change the documents that a filter matches."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service.core import destination
from schemas.api.requests import DeleteMatching, UpdateMatching
from schemas.api.responses import Deleted, Updated
from schemas.values import Document
from storage.query.terms import Terms
from storage.write.commands.updates import DeleteWhere, UpdateWhere, Where, upserted_id
from storage.write.outcomes import Result


@route(
    "POST",
    COLLECTION + "/update",
    Role.WRITE,
    body=UpdateMatching,
    answers={200: Updated},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def update_matching(request: Request) -> Response:
    """Update the documents that match

    All of them are changed, or none is.
    """
    body = await request.model(UpdateMatching)
    change = (
        Where.of(body.filter, body.many, terms=Terms(body.collation, body.let)),
        body.update,
        body.array_filters,
        body.upsert,
    )
    result = await request.service.write(
        lambda snapshot: UpdateWhere.of(destination(snapshot, request.collection)[0], *change),
        await request.idempotency_key(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    return json_response(updated(result))


@route(
    "POST",
    COLLECTION + "/delete",
    Role.WRITE,
    body=DeleteMatching,
    answers={200: Deleted},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def delete_matching(request: Request) -> Response:
    """Delete the documents that match

    All of them are deleted, or none is.
    """
    body = await request.model(DeleteMatching)
    where = Where.of(body.filter, body.many, terms=Terms(body.collation, body.let))
    result = await request.service.write(
        lambda snapshot: DeleteWhere(destination(snapshot, request.collection)[0], where),
        await request.idempotency_key(),
        dry_run=body.dry_run,
        timeout_ms=body.timeout_ms,
    )
    return json_response({"deleted": result.count})


def updated(result: Result) -> Document:
    id = upserted_id(result.ids) if result.ids else None
    return {"matched": result.count, "modified": result.modified, "upserted_id": id}
