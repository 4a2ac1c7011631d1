"""Routes about the server itself."""

import asyncio

from app.access import Role
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import route
from schemas.errors import Code, Problem
from schemas.responses import Health
from storage.commands.target import Ping

_READY_SECONDS = 2


@route("GET", "/health", Role.ANYONE, answers={200: Health})
async def health(request: Request) -> Response:
    """Check that the server reads

    Use it as a liveness probe.
    """
    with request.service.store.snapshot():
        return json_response({"status": "ok"})


@route("GET", "/ready", Role.ANYONE, answers={200: Health})
async def ready(request: Request) -> Response:
    """Check that the server also writes

    Use it as a readiness probe: it is a 503 while the writer is not answering.
    """
    try:
        await asyncio.wait_for(request.service.submit(Ping()), _READY_SECONDS)
    except TimeoutError:
        raise Problem(Code.TIMEOUT, "The writer is not answering.") from None
    return json_response({"status": "ok"})
