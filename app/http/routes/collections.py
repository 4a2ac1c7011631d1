"""Routes that define collections."""

import math

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service.overview import require_group_for
from app.service.staging import change_schema
from schemas.api.requests import (
    ChangeCollection,
    CollectionOptions,
    CreateCollection,
    DescribeLayout,
    RenameCollection,
)
from schemas.api.responses import Collection, Collections, StructLayout
from schemas.definitions import Options, collection_name
from schemas.errors import Code
from schemas.placement import IN_MAIN, Placement
from storage.codec import documents
from storage.codec.layout import Layout
from storage.engine.catalog import schema_bytes
from storage.query.collation import spec_of
from storage.read.description import describe
from storage.write.commands.collections import Configure, Create, Drop, Rename
from storage.write.outcomes import Result


@route("GET", "/v1/collections", Role.READ, answers={200: Collections})
async def list_collections(request: Request) -> Response:
    """List the collections

    They come in order of name.
    """
    described = await request.read(
        lambda it: [describe(it, name) for name in sorted(it.catalog.live)], math.inf
    )
    return json_response({"collections": described})


@route("GET", COLLECTION, Role.READ, answers={200: Collection})
async def get_collection(request: Request) -> Response:
    """Describe a collection

    The count is kept with the data, so this reads no documents.
    """
    return json_response(await request.read(lambda it: describe(it, request.collection), math.inf))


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
    options = Options(
        **body.changes(), collation=collation, placement=await _placement(request, body)
    )
    command = Create(request.collection, schema_bytes(body.schema_), compress_from, options)
    result = await request.service.submit(command, await request.idempotency_key())
    return await _described(request, result, 201 if result.created else 200)


@route("PATCH", COLLECTION, Role.ADMIN, body=ChangeCollection, answers={200: Collection})
async def change_collection(request: Request) -> Response:
    """Change a collection's schema, options or placement

    Reads and writes go on meanwhile. If a record does not fit a new schema, nothing changes.
    """
    body = await request.model(ChangeCollection, Code.BAD_DEFINITION)
    if body.schema_ is None:
        places, placement = "placement" in body.model_fields_set, await _placement(request, body)
        command = Configure(request.collection, body.changes(), None, places, placement)
        return await _described(request, await request.service.submit(command))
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
    return await _described(
        request, await request.service.submit(command, await request.idempotency_key())
    )


@route("POST", "/v1/layout", Role.READ, body=DescribeLayout, answers={200: StructLayout})
async def describe_layout(request: Request) -> Response:
    """See the struct of a schema

    It creates nothing.
    """
    schema = (await request.model(DescribeLayout, Code.BAD_DEFINITION)).schema_
    schema_bytes(schema)  # This refuses a schema that cannot be compiled.
    return json_response({"schema": schema.as_document(), **Layout(schema).describe()})


async def _placement(request: Request, body: CollectionOptions) -> Placement | None:
    if body.placed:
        await request.service.consistency.catch_up()
        with request.service.store.snapshot() as snapshot:
            require_group_for(request.service.settings, snapshot, body.placed)
    return body.placed


async def _described(request: Request, result: Result, status: int = 200) -> Response:
    """Answer with the writer's description, unless other groups hold part of the collection."""
    if request.service.is_grouped and not result.created:
        name = documents.unpack(result.document)["name"]
        with request.service.store.snapshot() as snapshot:
            collection = snapshot.catalog.live.get(name)
        if collection and collection.definition.spread != IN_MAIN:
            return json_response(
                await request.read(lambda it: describe(it, name), math.inf), status
            )
    return Response(documents.to_json(result.document), status)
