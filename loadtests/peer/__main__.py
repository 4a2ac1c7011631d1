"""Serve the peer. It has no access control, so keep it on loopback or a private network."""

import argparse
import gc

import uvicorn
from pymongo import MongoClient

from loadtests.peer import DATABASE
from loadtests.peer.service import create_app
from loadtests.peer.store import Document


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadtests.peer", description=__doc__)
    parser.add_argument("--mongo", required=True, metavar="URI")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8001)
    options = parser.parse_args()

    client: MongoClient[Document] = MongoClient(options.mongo, journal=True)
    app = create_app(client[DATABASE])
    # With thousands of connections, garbage collection is costly for the peer, as for Lodestore.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    uvicorn.run(
        app,
        host=options.host,
        port=options.port,
        backlog=4096,
        timeout_keep_alive=75,
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )


if __name__ == "__main__":
    main()
