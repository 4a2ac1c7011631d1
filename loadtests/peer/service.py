"""This module serves the workloads' routes from MongoDB, with FastAPI tuned for speed.

Handlers take the bare request, which skips FastAPI's dependency resolution. The driver is the
synchronous one. Reads run on the event loop, because handing one to a thread would cost more than
the query. Writes run in threads, so that MongoDB can flush many of them to its journal at once. A
client that sends the `Sole-Client` header has nobody to share a flush with, so its writes run on
the event loop too.

`geo` is validated; any other collection takes any object that has an `_id`. PUT and PATCH always
answer as if asked for `return=minimal`.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from pymongo.database import Database

from loadtests.peer import SOLE_CLIENT
from loadtests.peer.networks import Networks
from loadtests.peer.records import geo_document
from loadtests.peer.store import Document, Store, TakenError

WRITER_THREADS = 96

T = TypeVar("T")


class Handlers:
    def __init__(self, database: Database[Document]) -> None:
        self._database = database
        self._writers = ThreadPoolExecutor(WRITER_THREADS)
        self._named = cache(lambda name: Store(database, name))
        # `Networks` is made on first use, so that it sees records loaded straight into MongoDB.
        self._geo = cache(lambda: Networks(database, "geo"))

    async def get(self, request: Request) -> Response:
        return _found(self._store(request).get(request.path_params["id"]))

    async def lookup(self, request: Request) -> Response:
        address = request.path_params["ip"]
        try:
            return _found(self._geo().lookup(address))
        except OSError:
            return _json({"detail": f"{address} is not an IP address"}, 400)

    async def insert_geo(self, request: Request) -> Response:
        document = geo_document(await request.body())
        await self._write(request, self._geo().insert, [document])
        return _json(document, 201)

    async def import_geo(self, request: Request) -> Response:
        documents = [geo_document(line) for line in (await request.body()).splitlines()]
        await self._write(request, self._geo().upsert, documents)
        return _json({"imported": len(documents), "skipped": 0, "errors": []})

    async def insert(self, request: Request) -> Response:
        body = await request.body()
        content = orjson.loads(body)
        if isinstance(content, list):
            await self._write(request, self._store(request).insert, content)
            return _json({"inserted": len(content), "ids": [each["_id"] for each in content]}, 201)
        await self._write(request, self._store(request).insert, [content])
        minimal = request.headers.get("prefer") == "return=minimal"
        return Response(None if minimal else body, 201, media_type="application/json")

    async def replace(self, request: Request) -> Response:
        id_, document = request.path_params["id"], await _body(request)
        created = await self._write(request, self._store(request).replace, id_, document)
        return Response(status_code=201 if created else 200)

    async def update(self, request: Request) -> Response:
        id_, operators = request.path_params["id"], await _body(request)
        found = await self._write(request, self._store(request).update, id_, operators)
        return Response(status_code=200 if found else 404)

    async def delete(self, request: Request) -> Response:
        found = await self._write(request, self._store(request).delete, request.path_params["id"])
        return Response(status_code=204 if found else 404)

    async def find(self, request: Request) -> Response:
        return _json({"documents": self._store(request).find(await _body(request))})

    async def count(self, request: Request) -> Response:
        return _json({"count": self._store(request).count((await _body(request))["filter"])})

    async def aggregate(self, request: Request) -> Response:
        pipeline = (await _body(request))["pipeline"]
        return _json({"documents": self._store(request).aggregate(pipeline)})

    async def explain(self, request: Request) -> Response:
        return _json(self._store(request).explain(await _body(request)))

    async def create_index(self, request: Request) -> Response:
        # MongoDB has no clustering secondary index, so the `clustering` option is ignored.
        keys = (await _body(request))["keys"]
        return _json({"name": self._store(request).create_index(keys)}, 201)

    async def drop_index(self, request: Request) -> Response:
        self._store(request).drop_index(request.path_params["name"])
        return Response(status_code=204)

    async def drop(self, request: Request) -> Response:
        self._store(request).drop()
        return Response(status_code=204)

    async def ready(self, _request: Request) -> Response:
        return _json({"ok": self._database.command("ping")["ok"]})

    def _store(self, request: Request) -> Store:
        return self._named(request.path_params["collection"])

    async def _write(self, request: Request, write: Callable[..., T], *arguments: object) -> T:
        if SOLE_CLIENT in request.headers:
            return write(*arguments)
        return await asyncio.get_running_loop().run_in_executor(self._writers, write, *arguments)


def create_app(database: Database[Document]) -> FastAPI:
    handlers = Handlers(database)
    app = FastAPI(
        openapi_url=None, exception_handlers={ValidationError: _invalid, TakenError: _taken}
    )
    # Routes are tried in order, so the busiest come first.
    for method, route, handler in (
        ("GET", "{collection}/documents/{id:path}", handlers.get),
        ("GET", "geo/lookup/{ip}", handlers.lookup),
        ("POST", "geo/documents", handlers.insert_geo),
        ("POST", "{collection}/find", handlers.find),
        ("POST", "{collection}/count", handlers.count),
        ("POST", "{collection}/documents", handlers.insert),
        ("PATCH", "{collection}/documents/{id:path}", handlers.update),
        ("PUT", "{collection}/documents/{id:path}", handlers.replace),
        ("DELETE", "{collection}/documents/{id:path}", handlers.delete),
        ("POST", "{collection}/aggregate", handlers.aggregate),
        ("POST", "{collection}/explain", handlers.explain),
        ("POST", "{collection}/indexes", handlers.create_index),
        ("DELETE", "{collection}/indexes/{name}", handlers.drop_index),
        ("POST", "geo/import", handlers.import_geo),
        ("DELETE", "{collection}", handlers.drop),
    ):
        app.add_route(f"/v1/collections/{route}", handler, [method])
    app.add_route("/ready", handlers.ready, ["GET"])
    return app


async def _body(request: Request) -> Document:
    content: Document = orjson.loads(await request.body())
    return content


async def _invalid(_request: Request, error: ValidationError) -> Response:
    return _json({"detail": str(error)}, 422)


async def _taken(_request: Request, error: TakenError) -> Response:
    return _json({"detail": str(error)}, 409)


def _json(content: Document, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def _found(document: Document | None) -> Response:
    return _json({"detail": "no such record"}, 404) if document is None else _json(document)
