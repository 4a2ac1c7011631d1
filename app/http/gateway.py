"""The ASGI application. Every request gets the same access check and the same kind of error."""

import asyncio
import logging
from contextlib import aclosing
from time import monotonic

from starlette import responses
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.access import Role
from app.http import routes
from app.http.guard import Guard, denial
from app.http.request import Request
from app.http.response import Response, Stream, problem_response
from app.http.routing import Route, Router
from app.service import Service
from schemas.errors import Code, Problem
from schemas.extjson import show

_UNROUTED = ("", "")
#: The routes that have metrics of their own.
MEASURED = [_UNROUTED, *((route.method, route.path) for route in routes.ROUTES)]

_logger = logging.getLogger("lodestore")


def application(service: Service) -> ASGIApp:
    gateway = Gateway(service)
    if not service.settings.cors_origin:
        return gateway
    return _Cors(
        gateway,
        allow_origins=service.settings.cors_origin,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["ETag", "Location", "Retry-After"],
    )


class _Cors(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> responses.Response:
        """Starlette refuses in plain text."""
        answer = super().preflight_response(request_headers)
        if answer.status_code == 200:
            return answer
        origin = show(request_headers["origin"])
        detail = f"{bytes(answer.body).decode()} in a request from {origin}; see --cors-origin."
        refusal = problem_response(Problem(Code.FOREIGN_ORIGIN, detail))
        return responses.Response(refusal.body, refusal.status, Headers(raw=refusal.headers))


class Gateway:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._clustered = bool(service.settings.cluster)
        self._guard = Guard(service.settings)
        self._router = Router(routes.ROUTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = monotonic()
        request = Request(self._service, scope, receive)
        methods, request.parameters = self._router.match(scope["raw_path"])
        route = methods.get(scope["method"])
        try:
            request.role = self._guard.role(request.headers)
            needed = route.role if route else Role.READ
            if request.role < needed:
                raise denial(request.role, needed)
            if route is None:
                response = _no_route(scope, methods)
            else:
                if scope["query_string"] and not route.query and (extra := request.query_pairs()):
                    detail = f"{show(extra[0][0])} is not a parameter of this route."
                    raise Problem(Code.BAD_PARAMETER, detail)
                if self._clustered and route.reads:
                    await request.catch_up()
                response = await route.handler(request)
        except Problem as problem:
            if problem.code.status == 500:
                # The detail may name a record, which is for the client alone.
                _logger.error(
                    "%s %s failed: %s.", scope["method"], route and route.path, problem.code.value
                )
            response = problem_response(problem)
        except Exception:
            _logger.exception("%s %s failed.", scope["method"], route and route.path)
            response = problem_response(Problem(Code.INTERNAL, "The server's log has the cause."))
        finally:
            request.release()
        measured = (route.method, route.path) if route else _UNROUTED
        self._service.metrics.request(measured, response.status, monotonic() - started)
        await send(
            {"type": "http.response.start", "status": response.status, "headers": response.headers}
        )
        if isinstance(response, Stream):
            await _stream(response, scope, receive, send)
        else:
            await send({"type": "http.response.body", "body": response.body})


async def _stream(response: Stream, scope: Scope, receive: Receive, send: Send) -> None:
    """Send parts until they end or the client leaves."""

    async def pump() -> None:
        try:
            if scope["method"] != "HEAD":
                async for part in response.parts:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
                    await asyncio.sleep(0)  # A client that keeps up never makes `send` wait.
            await send({"type": "http.response.body"})
        except Problem as problem:
            # The status has gone. An unfinished body makes uvicorn cut the connection.
            _logger.error("A streamed answer was cut short: %s", problem.code.value)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    async with aclosing(response.parts), asyncio.TaskGroup() as tasks:
        pair = tasks.create_task(pump()), tasks.create_task(watch())
        await asyncio.wait(pair, return_when=asyncio.FIRST_COMPLETED)
        for task in pair:
            task.cancel()


def _no_route(scope: Scope, methods: dict[str, Route]) -> Response:
    path = show(scope["raw_path"].decode())
    if not methods:
        raise Problem(Code.ROUTE_NOT_FOUND, f"There is no route {path}; /docs lists them.")
    allowed = ", ".join(methods)
    problem = Problem(Code.METHOD_NOT_ALLOWED, f"{path} takes {allowed}, not {scope['method']}.")
    return problem_response(problem).with_header(b"allow", allowed)
