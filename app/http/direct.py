"""This module holds what a worker's HTTP connections share, to answer direct routes themselves."""

from functools import partial

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from app.http import routes
from app.http.gateway import Gateway
from app.http.request import Request
from native.kernels import Outboxes, Router

MAX_HEAD_BYTES = 64 << 10
#: A body larger than this is not read until its sender has passed the access check.
_MAX_DIRECT_BODY_BYTES = 64 << 10


class DirectPath:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        direct = [(m, r.path, r) for r in routes.ROUTES if r.direct for m in r.methods]
        make_request = partial(Request, gateway.service)
        self.router = Router(direct, make_request, MAX_HEAD_BYTES, _MAX_DIRECT_BODY_BYTES)
        self.outboxes = Outboxes(STATUS_LINE)
        gateway.service.rounds.endings.append(self.outboxes.flush)
