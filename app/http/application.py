"""The FastAPI application serves every request that the connection does not route itself."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import fastapi
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from app.http import routes
from app.http.gateway import Gateway
from app.http.request import Request
from app.http.response import Response, StreamedResponse
from app.http.routing import Route
from schemas.errors import Problem

#: The connection puts the parsed request in the ASGI scope under this key.
REQUEST = "lodestore.request"

_logger = logging.getLogger("lodestore")


class _Segment(StringConvertor):
    """Matches a path segment even if it is empty, so that the handler can say what is wrong."""

    regex = "[^/]*"


register_url_convertor("segment", _Segment())


def application(gateway: Gateway) -> fastapi.FastAPI:
    api = fastapi.FastAPI(openapi_url=None, redirect_slashes=False)

    def endpoint(route: Route | None) -> Callable[[fastapi.Request], Awaitable[fastapi.Response]]:
        async def serve(incoming: fastapi.Request) -> fastapi.Response:
            request: Request = incoming.scope[REQUEST]
            request.route, request.receive = route, incoming.receive
            request.parameters = [text.encode() for text in incoming.path_params.values()]
            return Answer(await gateway.respond(request))

        return serve

    for route in routes.ROUTES:
        path = route.path.replace("}", ":segment}").replace(":path:segment", ":path")
        api.add_api_route(path, endpoint(route), methods=route.methods)

    @api.exception_handler(HTTPException)
    async def unrouted(incoming: fastapi.Request, _: HTTPException) -> fastapi.Response:
        return await endpoint(None)(incoming)

    return api


class Answer(fastapi.Response):
    def __init__(self, response: Response) -> None:
        lines = response.header_lines().splitlines()
        self.status_code = response.status
        self.raw_headers = [line.partition(b": ")[::2] for line in lines]
        self.background = None
        self._response = response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        if isinstance(self._response, StreamedResponse):
            await _stream(self._response, scope, receive, send)
        else:
            await send({"type": "http.response.body", "body": self._response.body})


async def _stream(response: StreamedResponse, scope: Scope, receive: Receive, send: Send) -> None:
    """Send the parts of a streamed body until they end or the client disconnects."""

    async def pump() -> None:
        try:
            if scope["method"] != "HEAD":
                async for part in response.parts:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
                    del part  # The next one may be long in coming.
                    # Let other tasks run: `send` never waits for a fast client.
                    await asyncio.sleep(0)
            await send({"type": "http.response.body"})
        except Problem as problem:
            # The status has already been sent. Leaving the body unfinished makes uvicorn cut the
            # connection, which tells the client that the answer is incomplete.
            _logger.error("A streamed answer was cut short: %s", problem.code.value)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    async with aclosing(response.parts), asyncio.TaskGroup() as tasks:
        pair = tasks.create_task(pump()), tasks.create_task(watch())
        await asyncio.wait(pair, return_when=asyncio.FIRST_COMPLETED)
        for task in pair:
            task.cancel()
