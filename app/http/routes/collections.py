"""Routes that define collections."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service.staging import change_schema
from schemas.api.requests import (
    ChangeCollection,
    CreateCollection,
    DescribeLayout,
    RenameCollection,
)
from schemas.api.responses import Collection, Collections, StructLayout
from schemas.definitions import Options, collection_name
from schemas.errors import Code
from storage.codec import documents
from storage.codec.layout import Layout
from storage.engine.catalog import schema_bytes
from storage.query.collation import spec_of
from storage.read.description import describe
from storage.write.commands.collections import Configure, Create, Drop, Rename


@route("GET", "/v1/collections", Role.READ, answers={200: Collections})
async def list_collections(request: Request) -> Response:
    """List the collections

    They come in order of name.
    """
    with request.service.store.snapshot() as snapshot:
        names = sorted(snapshot.catalog.live)
        return json_response({"collections": [describe(snapshot, name) for name in names]})


@route("GET", COLLECTION, Role.READ, answers={200: Collection})
async def get_collection(request: Request) -> Response:
    """Describe a collection

    The count is kept with the data, so this reads no documents.
    """
    with request.service.store.snapshot() as snapshot:
        return json_response(describe(snapshot, request.collection))


@route(
    "PUT",
    COLLECTION,
    Role.ADMIN,
    body=CreateCollection,
    answers={201: Collection, 200: Collection},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def create_collection(request: Request) -> Response:
    """Create a collection

    Sending the same definition again changes nothing, and sending another is a conflict.
    """
    body = await request.model(CreateCollection, Code.BAD_DEFINITION)
    compress_from = body.compression.min_bytes if body.compression else None
    collation = spec_of(body.collation, Code.BAD_DEFINITION) if body.collation else b""
    options = Options(**body.changes(), collation=collation)
    command = Create(request.collection, schema_bytes(body.schema_), compress_from, options)
    result = await request.service.submit(command, await request.idempotency_key())
    return Response(documents.to_json(result.document), 201 if result.created else 200)


@route("PATCH", COLLECTION, Role.ADMIN, body=ChangeCollection, answers={200: Collection})
async def change_collection(request: Request) -> Response:
    """Change a collection's schema or options

    Reads and writes go on meanwhile. If a record does not fit a new schema, nothing changes.
    """
    body = await request.model(ChangeCollection, Code.BAD_DEFINITION)
    if body.schema_ is None:
        result = await request.service.submit(Configure(request.collection, body.changes()))
        return Response(documents.to_json(result.document))
    return json_response(
        await change_schema(request.service, request.collection, body.schema_, body.drop)
    )


@route("DELETE", COLLECTION, Role.ADMIN, answers={204: None}, honours=Honours.IDEMPOTENCY_KEY)
async def drop_collection(request: Request) -> Response:
    """Drop a collection

    The name is free at once, and the space is reclaimed in the background.
    """
    await request.service.submit(Drop(request.collection), await request.idempotency_key())
    return Response(status=204)


@route(
    "POST",
    COLLECTION + "/rename",
    Role.ADMIN,
    body=RenameCollection,
    answers={200: Collection},
    honours=Honours.IDEMPOTENCY_KEY,
)
async def rename_collection(request: Request) -> Response:
    """Rename a collection atomically

    With `replace`, readers of the new name see the old collection or this one, never neither.
    """
    body = await request.model(RenameCollection)
    command = Rename(request.collection, collection_name(body.to), body.replace)
    result = await request.service.submit(command, await request.idempotency_key())
    return Response(documents.to_json(result.document))


@route("POST", "/v1/layout", Role.READ, body=DescribeLayout, answers={200: StructLayout})
async def describe_layout(request: Request) -> Response:
    """See the struct of a schema

    It creates nothing.
    """
    schema = (await request.model(DescribeLayout, Code.BAD_DEFINITION)).schema_
    schema_bytes(schema)  # This refuses a schema that cannot be compiled.
    return json_response({"schema": schema.as_document(), **Layout(schema).describe()})
