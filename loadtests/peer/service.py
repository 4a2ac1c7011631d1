"""Lodestore's routes for geo records, served by FastAPI from MongoDB as fast as we know how.

Handlers take the bare request, which skips FastAPI's dependency solving. The driver is the
synchronous one: reads run on the event loop, where a thread hop would cost more than the query,
and writes run in threads, so that MongoDB can flush many of them to its journal at once.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from pymongo.database import Database

from loadtests.peer.records import geo_document
from loadtests.peer.store import Document, Networks

WRITER_THREADS = 64


def create_app(database: Database[Document]) -> FastAPI:
    writers = ThreadPoolExecutor(WRITER_THREADS)

    @cache
    def networks(name: str) -> Networks:
        return Networks(database[name])

    async def get(request: Request) -> Response:
        path = request.path_params
        return _found(networks(path["collection"]).get(path["id"]))

    async def lookup(request: Request) -> Response:
        path = request.path_params
        try:
            return _found(networks(path["collection"]).lookup(path["ip"]))
        except OSError:
            return _json({"detail": f"{path['ip']} is not an IP address"}, 400)

    async def count(request: Request) -> Response:
        filter_ = orjson.loads(await request.body())["filter"]
        return _json({"count": networks(request.path_params["collection"]).count(filter_)})

    async def insert(request: Request) -> Response:
        document = geo_document(await request.body())
        store = networks(request.path_params["collection"]).insert
        if await asyncio.get_running_loop().run_in_executor(writers, store, document):
            return _json(document, 201)
        return _json({"detail": f"{document['_id']} is taken"}, 409)

    async def import_(request: Request) -> Response:
        documents = [geo_document(line) for line in (await request.body()).splitlines()]
        await asyncio.to_thread(networks(request.path_params["collection"]).upsert, documents)
        return _json({"imported": len(documents), "skipped": 0, "errors": []})

    async def ready(_request: Request) -> Response:
        return _json(database.command("ping"))

    async def invalid(_request: Request, error: ValidationError) -> Response:
        return _json({"detail": str(error)}, 422)

    app = FastAPI(openapi_url=None, exception_handlers={ValidationError: invalid})
    app.add_route("/v1/collections/{collection}/documents/{id:path}", get, ["GET"])
    app.add_route("/v1/collections/{collection}/lookup/{ip}", lookup, ["GET"])
    app.add_route("/v1/collections/{collection}/documents", insert, ["POST"])
    app.add_route("/v1/collections/{collection}/count", count, ["POST"])
    app.add_route("/v1/collections/{collection}/import", import_, ["POST"])
    app.add_route("/ready", ready, ["GET"])
    return app


def _json(content: Document, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def _found(document: Document | None) -> Response:
    return _json({"detail": "no such record"}, 404) if document is None else _json(document)
