"""Routes that define collections."""

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, route
from schemas.definitions import collection_name
from schemas.errors import Code
from schemas.requests import CreateCollection, RenameCollection
from schemas.values import Document
from storage.blocks import RowRecords
from storage.catalog import schema_bytes
from storage.commands.collections import Create, Drop, Rename
from storage.records import Records


@route("GET", "/v1/collections", Role.READ)
async def list_collections(request: Request) -> Response:
    """List the collections"""
    with request.service.store.snapshot() as snapshot:
        names = sorted(snapshot.catalog.live)
        return json_response({"collections": [_describe(snapshot.named(name)) for name in names]})


@route("GET", COLLECTION, Role.READ)
async def get_collection(request: Request) -> Response:
    """Describe a collection"""
    with request.service.store.snapshot() as snapshot:
        return json_response(_describe(snapshot.named(request.collection)))


@route("PUT", COLLECTION, Role.ADMIN, body=CreateCollection)
async def create_collection(request: Request) -> Response:
    """Create a collection

    Sending the same definition again changes nothing, and sending another is a conflict.
    """
    body = await request.model(CreateCollection, Code.BAD_DEFINITION)
    command = Create(request.collection, schema_bytes(body.schema_))
    result = await request.service.submit(command, await request.once())
    return _described(request, request.collection, 201 if result.created else 200)


@route("DELETE", COLLECTION, Role.ADMIN)
async def drop_collection(request: Request) -> Response:
    """Drop a collection"""
    await request.service.submit(Drop(request.collection), await request.once())
    return Response(status=204)


@route("POST", COLLECTION + "/rename", Role.ADMIN, body=RenameCollection)
async def rename_collection(request: Request) -> Response:
    """Rename a collection atomically"""
    body = await request.model(RenameCollection)
    command = Rename(request.collection, collection_name(body.to), body.replace)
    await request.service.submit(command, await request.once())
    return _described(request, command.to, 200)


def _described(request: Request, name: str, status: int) -> Response:
    with request.service.store.snapshot() as snapshot:
        exists = name in snapshot.catalog.live  # Another client may have dropped it already.
        return json_response(_describe(snapshot.named(name)) if exists else {"name": name}, status)


def _describe(records: Records) -> Document:
    description: Document = {
        "name": records.collection.name,
        "schema": None,
        "count": records.totals.count,
        "bytes": records.totals.bytes,
        "indexes": [{"name": "_id_", "keys": {"_id": 1}}],
        "compression": None,
    }
    if isinstance(records, RowRecords):
        description["schema"] = records.codec.layout.schema.as_document()
        description["record_bytes"] = records.size
    return description
