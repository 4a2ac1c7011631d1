"""Routes that define indexes."""

import math

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service.indexing import create_index as build
from schemas.api.requests import ChangeIndex
from schemas.api.responses import Indexes, Named
from schemas.errors import Code
from schemas.indexes import CreateIndex
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.query.collation import spec_of
from storage.read.description import describe_builds, describe_indexes, index_warnings
from storage.write.commands.indexes import ConfigureIndex, DropIndex


@route(
    "POST",
    COLLECTION + "/indexes",
    Role.ADMIN,
    body=CreateIndex,
    answers={201: Named, 200: Named},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def create_index(request: Request) -> Response:
    """Create an index

    The answer comes once the index is usable. Reads and writes go on meanwhile.
    """
    body = await request.model(CreateIndex, Code.BAD_DEFINITION)
    index = body.definition(
        spec_of(body.collation, Code.BAD_DEFINITION) if body.collation else None
    )
    created = await build(
        request.service, request.collection, index, await request.idempotency_key()
    )
    with request.service.store.snapshot() as snapshot:
        warnings = index_warnings(snapshot.named_or_empty(request.collection).collection, index)
    answer = {"name": index.name} | ({"warnings": warnings} if warnings else {})
    return json_response(answer, 201 if created else 200)


@route("GET", COLLECTION + "/indexes", Role.READ, answers={200: Indexes})
async def list_indexes(request: Request) -> Response:
    """List the indexes

    The first is the primary key. While some are being built, `building` lists those.
    """

    def describe(snapshot: Snapshot) -> Document:
        collection = snapshot.catalog.named(request.collection)
        builds = describe_builds(snapshot.records(collection))
        return {"indexes": describe_indexes(collection.definition)} | (
            {"building": builds} if builds else {}
        )

    return json_response(await request.read(describe, math.inf))


@route(
    "PATCH", COLLECTION + "/indexes/{name:path}", Role.ADMIN, body=ChangeIndex, answers={204: None}
)
async def change_index(request: Request) -> Response:
    """Hide or show an index, or change when its documents expire

    A hidden index is kept up to date, so showing it again takes no time.
    """
    body = await request.model(ChangeIndex, Code.BAD_DEFINITION)
    await request.service.submit(
        ConfigureIndex(request.collection, request.tail, body.hidden, body.expire_after_seconds)
    )
    return Response(status=204)


@route(
    "DELETE",
    COLLECTION + "/indexes/{name:path}",
    Role.ADMIN,
    answers={204: None},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def drop_index(request: Request) -> Response:
    """Drop an index

    Its space is reclaimed in the background.
    """
    await request.service.submit(
        DropIndex(request.collection, request.tail), await request.idempotency_key()
    )
    return Response(status=204)
