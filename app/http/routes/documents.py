"""Routes for single documents, and for arrays of new ones."""

from collections.abc import Awaitable, Callable
from typing import Any

from app.access import Role
from app.http import ids
from app.http.request import Request
from app.http.response import JSON, Response, json_response
from app.http.routing import COLLECTION, Honours, route
from app.service.core import destination
from schemas import extjson
from schemas.api.requests import IdOptions, NewDocument
from schemas.api.responses import Inserted, StoredDocument
from schemas.errors import Code, Problem
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.codec.record import Record
from storage.engine.catalog import Codec, codec_for
from storage.engine.records import Records
from storage.engine.store import Snapshot
from storage.write.commands.documents import Insert, Remove, Save
from storage.write.commands.target import DocumentRef, Target, not_found, pack_request
from storage.write.commands.updates import Patch
from storage.write.limits import too_much_change
from storage.write.outcomes import IdempotencyKey, Result

DOCUMENT = COLLECTION + "/documents/{id:path}"


@route(
    "GET",
    DOCUMENT,
    Role.READ,
    query=IdOptions,
    answers={200: StoredDocument},
    honours=Honours.PRECONDITION,
    direct=True,
)
def get_document(request: Request, snapshot: Snapshot) -> Response:
    """Get a document

    The path finds the string, the integer or the ObjectId that it spells.
    """
    records = snapshot.named(request.collection)
    codec = records.collection.codec
    key = ids.plain_key(codec, request) or ids.resolve(records, ids.meanings(codec, request))
    stored = records.get(key)
    if stored is None:
        raise not_found(request.collection, extjson.show(request.tail))
    return stored_response(request, snapshot, records, stored)


@route(
    "POST",
    COLLECTION + "/documents",
    Role.WRITE,
    body=NewDocument | list[NewDocument],
    answers={201: StoredDocument | Inserted},
    honours=Honours.IDEMPOTENCY_KEY | Honours.MINIMAL,
    direct=True,
)
async def insert_documents(request: Request) -> Response:
    """Insert a document, or an array of them

    An array is stored whole or not at all. A missing collection is created.
    """
    body = extjson.loads(request.content or await request.body())
    if type(body) is list:
        return await _insert_many(request, body)
    if b"idempotency-key" in request.headers:
        return await _save(request, body, None)
    attempts: list[tuple[Codec, Any, Record]] = []

    def make(target: Target, codec: Codec) -> Save:
        id, record = codec.encode(body)
        attempts.append((codec, id, record))
        return Save(target, record)

    return _saved(request, await request.service.write_to(request.collection, make), *attempts[-1])


@route(
    "PUT",
    DOCUMENT,
    Role.WRITE,
    query=IdOptions,
    body=NewDocument,
    answers={200: StoredDocument, 201: StoredDocument},
    honours=Honours.IDEMPOTENCY_KEY | Honours.PRECONDITION | Honours.MINIMAL,
    direct=True,
)
async def put_document(request: Request) -> Response:
    """Replace or create a document

    An `_id` in the body must agree with the path. A missing collection is created.
    """
    return await _save(request, extjson.loads(await request.body()), request.tail)


@route(
    "PATCH",
    DOCUMENT,
    Role.WRITE,
    query=IdOptions,
    body=Document,
    answers={200: StoredDocument},
    honours=Honours.IDEMPOTENCY_KEY | Honours.PRECONDITION | Honours.MINIMAL,
    direct=True,
)
async def patch_document(request: Request) -> Response:
    """Change a document

    The body is MongoDB's update operators, or else a JSON merge patch (RFC 7396).
    """
    patch = extjson.loads(request.content or await request.body())
    if type(patch) is not dict:
        raise Problem(Code.BAD_UPDATE, f"A patch is an object, and {extjson.show(patch)} is not.")
    returning = not request.prefers_minimal()
    result = await _write_by_id(
        request,
        lambda target, ref: Patch(target, ref, pack_request(patch), returning),
        await request.idempotency_key(),
    )
    return _written(result, documents.to_json(result.document) if result.document else b"")


@route(
    "DELETE",
    DOCUMENT,
    Role.WRITE,
    query=IdOptions,
    answers={204: None},
    honours=Honours.IDEMPOTENCY_KEY | Honours.PRECONDITION,
    direct=True,
)
async def delete_document(request: Request) -> Response:
    """Delete a document

    Deleting one that does not exist is a 404.
    """
    await _write_by_id(request, Remove, await request.idempotency_key())
    return Response(status=204)


def stored_response(
    request: Request, snapshot: Snapshot, records: Records, stored: bytes
) -> Response:
    etag = snapshot.etag(stored)
    if precondition := request.precondition():
        precondition.require_match(etag)
        if precondition.is_known(etag):
            return Response(status=304, etag=etag)
    return Response(records.json(stored), 200, JSON, etag)


async def _insert_many(request: Request, body: list[Any]) -> Response:
    idempotency_key = await request.idempotency_key()
    limit = request.service.settings.write_bytes
    inserted: list[Any] = []

    def prepare(snapshot: Snapshot) -> Insert:
        target, codec = destination(snapshot, request.collection)
        inserted.clear()
        records, size = [], 0
        check = budget.current().check
        for index, document in enumerate(body):
            check()
            try:
                id, record = codec.encode(document)
            except Problem as problem:
                raise problem.at(index=index) from None
            # The writer checks this limit too, but a few bytes of JSON can make a wide row, so
            # checking here bounds the worker's memory.
            if (size := size + len(record.body)) > limit:
                raise too_much_change(limit)
            inserted.append(id)
            records.append(record)
        return Insert(target, records, returning=idempotency_key is not None)

    result = await request.service.write(prepare, idempotency_key, long=True)
    if result.ids:
        inserted = documents.unpack(result.ids)["ids"]
    return json_response({"inserted": len(inserted), "ids": inserted}, 201)


async def _save(request: Request, body: Any, spelling: str | None) -> Response:
    """Insert a document or, if `spelling` gives the id in the path, store it under that id."""
    idempotency_key = await request.idempotency_key()
    name = request.collection
    codec: Codec
    record: Record
    id: Any = None

    def prepare(snapshot: Snapshot) -> Save:
        nonlocal codec, id, record
        target, codec = destination(snapshot, name)
        if spelling is None:
            is_spread = (
                target.id and len(snapshot.catalog.by_id[target.id].definition.spread.holders) > 1
            )
            needs_id = is_spread and type(body) is dict and "_id" not in body and not codec.keyed
            id, record = codec.encode(
                {"_id": ids.for_retries(idempotency_key.key), **body}
                if idempotency_key and needs_id
                else body
            )
            return Save(target, record, None, returning=idempotency_key is not None)
        meant = ids.meanings(codec, request)
        rivals: tuple[bytes, ...] = ()
        document = body
        if type(body) is dict and "_id" not in body and not codec.keyed:
            key = ids.resolve(snapshot.named(name) if target.id else None, meant)
            rivals = tuple(meant.keys() - {key})
            document = {"_id": meant[key], **body}
        id, record = codec.encode(document)
        if record.key not in meant:
            detail = f"The path names {extjson.show(spelling)}, but the _id is {extjson.show(id)}."
            raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
        ref = DocumentRef(record.key, rivals, request.precondition())
        return Save(target, record, ref, returning=idempotency_key is not None)

    result = await request.service.write(prepare, idempotency_key)
    if result.document:
        codec, record = codec_for(b""), Record(b"", result.document)
        id = codec.decode(record)["_id"]
    return _saved(request, result, codec, id, record)


def _saved(request: Request, result: Result, codec: Codec, id: Any, record: Record) -> Response:
    response = _written(result, b"" if request.prefers_minimal() else codec.to_json(record))
    if result.created:
        response.lines += ids.location_header(request.collection, id)
    return response


def _written(result: Result, document: bytes) -> Response:
    lines = b"" if document else b"preference-applied: return=minimal\r\n"
    return Response(document, 201 if result.created else 200, JSON, result.etag, lines)


def _write_by_id(
    request: Request,
    command: Callable[[Target, DocumentRef], Patch | Remove],
    idempotency_key: IdempotencyKey | None,
) -> Awaitable[Result]:
    """Write to the document that the path names. Only a path that may mean several ids is looked up."""
    name, precondition = request.collection, request.precondition()

    def make(target: Target, codec: Codec) -> Patch | Remove | None:
        key = ids.plain_key(codec, request)
        return command(target, DocumentRef(key, (), precondition)) if key else None

    def prepare(snapshot: Snapshot) -> Patch | Remove:
        records = snapshot.named(name)
        meant = ids.meanings(records.collection.codec, request)
        key = ids.resolve(records, meant)
        ref = DocumentRef(key, tuple(meant.keys() - {key}), precondition)
        return command(Target(name, records.collection.id), ref)

    return request.service.write_to(name, make, idempotency_key, prepare=prepare)
