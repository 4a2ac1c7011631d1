"""Serve lookups from an .mmdb file, with FastAPI and the C extension of maxminddb.

This is what a user who never writes would pick. The file holds each record as it is answered.
"""

import argparse
import gc
from pathlib import Path

import maxminddb
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response


def create_app(file: Path) -> FastAPI:
    database = maxminddb.open_database(file, maxminddb.MODE_MMAP_EXT)

    async def lookup(request: Request) -> Response:
        record = database.get(request.path_params["ip"])
        status = 404 if record is None else 200
        return Response(orjson.dumps(record), status, media_type="application/json")

    app = FastAPI(openapi_url=None)
    app.add_route("/v1/collections/geo/lookup/{ip}", lookup, ["GET"])
    app.add_route("/ready", lambda _request: Response(), ["GET"])
    return app


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m loadtests.rivals.readonly", description=__doc__
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--port", type=int, default=8001)
    options = parser.parse_args()
    app = create_app(options.file)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    uvicorn.run(app, port=options.port, access_log=False, proxy_headers=False, server_header=False)


if __name__ == "__main__":
    main()
