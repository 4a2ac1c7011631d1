"""Run Lodestore's server with one fixed record as the answer to every point read.

It reads requests and sends answers through Lodestore's own connection class, and does nothing in
between. So it shows the highest rate that point reads could reach. It takes the same arguments as
the `lodestore` command.
"""

import orjson

from app import cli
from app.http.gateway import Gateway
from app.http.request import Request
from app.http.response import Response
from app.server import worker
from loadtests.data import geo
from loadtests.peer.records import geo_document

ANSWER = Response(orjson.dumps(geo_document(orjson.dumps(geo.numbered_record(0)))), etag='"0-1"')


class ConstantGateway(Gateway):
    def respond_now(self, request: Request) -> Response:
        return ANSWER


if __name__ == "__main__":
    worker.Gateway = ConstantGateway  # type: ignore[attr-defined]
    cli.main()
