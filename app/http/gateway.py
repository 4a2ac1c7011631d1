"""Every request passes through the gateway, whether the connection or FastAPI routed it.

The gateway checks access, calls the handler, turns any failure into an error response, adds the
CORS headers, and counts the response in the metrics.
"""

import logging
import math
from functools import partial
from time import monotonic
from typing import Any

from app.access import SECRET_PREFIX, Grant, Role
from app.http import routes
from app.http.cors import Cors
from app.http.guard import Guard, denial
from app.http.request import Request
from app.http.response import Response, problem_response
from app.service.core import Service
from app.service.scoped import service_for
from schemas.errors import Code, Problem
from schemas.extjson import show

_UNROUTED = ("", "")
#: Each of these labels has metrics of its own: one for each route, and one for unrouted requests.
MEASURED = [_UNROUTED, *(route.label for route in routes.ROUTES)]

_logger = logging.getLogger("lodestore")


class Gateway:
    """Takes a routed request through the access check and its handler to a response."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._clustered = bool(service.settings.cluster)
        #: The immediate routes never wait, so their requests may be given to `respond_now`.
        self.immediate = {r for r in routes.ROUTES if r.is_point_read and not self._clustered}
        self._guard = Guard(service.settings, service.keyring)
        answers = service.metrics.answers
        self._answers = {None: answers[_UNROUTED]} | {r: answers[r.label] for r in routes.ROUTES}
        self._cors = Cors(service.settings.cors_origin) if service.settings.cors_origin else None

    def respond_now(self, request: Request) -> Response:
        """Answer a request for an immediate route. This must be called within a round."""
        started, route = monotonic(), request.route
        assert route is not None
        response: Any
        try:
            snapshot: Any = self.service.round_snapshot()
            header = request.headers.get(b"authorization")
            if not (grant := self._guard.known.get(header)):
                if not (caller := snapshot.callers.get(header)):
                    grant = self._grant(request)
                    caller = grant, request.service, request.service.round_snapshot()
                    if grant.key:
                        snapshot.callers[header] = caller
                grant, request.service, snapshot = caller
            self._admit(request, grant)
            response = route.handler(request, snapshot)
        except Exception as error:
            response = _failure(request, error)
        return self._conclude(request, response, started)

    async def respond(self, request: Request) -> Response:
        """Answer a request for any route, or for none."""
        started, route = monotonic(), request.route
        if self._cors and (preflight := self._cors.preflight(request)):
            return preflight
        response: Any
        try:
            if self._clustered and self._has_unknown_key(request):
                await self.service.consistency.catch_up()  # Another node may just have made it.
            header = request.headers.get(b"authorization")
            self._admit(request, self._guard.known.get(header) or self._grant(request))
            if route is None:
                response = _no_route(request)
            else:
                if self._clustered and route.reads:
                    await (
                        request.service.prepare_to_read(request.is_local)
                        if route.reads_by_name
                        else request.catch_up()
                    )
                if route.is_point_read and self._clustered and self.service.is_grouped:
                    work = partial(route.handler, request)
                    response = await request.service.read_briefly(work, request.is_local)
                    response = response or await request.read(work, math.inf)
                elif route.is_point_read:
                    with request.service.snapshot() as snapshot:
                        response = route.handler(request, snapshot)
                else:
                    waiting: Any = route.handler(request)
                    response = await waiting
        except Exception as error:
            response = _failure(request, error)
        finally:
            request.release()
        return self._conclude(request, response, started)

    def _admit(self, request: Request, grant: Grant) -> None:
        route = request.route
        request.grant, needed = grant, route.role if route else Role.READ
        if grant.role < needed:
            raise denial(grant.role, needed)
        if needed > Role.READ and b"if-match" in request.headers:
            request.require_no_etag()
        if request.query_string and route and not route.query and (extra := request.query_pairs()):
            detail = f"{show(extra[0][0])} is not a parameter of this route."
            raise Problem(Code.BAD_PARAMETER, detail)

    def _grant(self, request: Request) -> Grant:
        grant, route = self._guard.grant(request.headers), request.route
        if not grant.role and route and route.ticket_seconds and (ticket := request.ticket()):
            grant = self.service.keyring.by_ticket(ticket, request.subject(route))
        if grant.key:
            request.service = service_for(self.service, grant)
            if route and route.is_for_whole_server:
                grant.require_whole_server()
        return grant

    def _has_unknown_key(self, request: Request) -> bool:
        is_stored = SECRET_PREFIX.encode() in request.headers.get(b"authorization", b"")
        return is_stored and not self._guard.grant(request.headers).role

    def _conclude(self, request: Request, response: Response, started: float) -> Response:
        if self._cors:
            self._cors.mark(request, response)
        self._answers[request.route].observe(monotonic() - started, response.status)
        return response


def _failure(request: Request, error: Exception) -> Response:
    method, path = request.method.decode(), request.route and request.route.path
    if not isinstance(error, Problem):
        _logger.error("%s %s failed.", method, path, exc_info=error)
        return problem_response(Problem(Code.INTERNAL, "The server's log has the cause."))
    if error.code.status == 500:
        # The detail is not logged, because it may name a record that only the client should see.
        _logger.error("%s %s failed: %s.", method, path, error.code.value)
    return problem_response(error)


def _no_route(request: Request) -> Response:
    path = show(request.path.decode())
    others = (route for route in routes.ROUTES if route.fits(request.path.decode()))
    allowed = ", ".join(method for route in others for method in route.methods)
    if not allowed:
        raise Problem(Code.ROUTE_NOT_FOUND, f"There is no route {path}; /docs lists them.")
    detail = f"{path} takes {allowed}, not {request.method.decode()}."
    return problem_response(Problem(Code.METHOD_NOT_ALLOWED, detail)).with_header(b"allow", allowed)
