"""This module handles cross-origin requests (CORS).

Direct routes do not run inside Starlette's middleware, so the middleware is used only as a policy.
"""

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response as Unused

from app.http.request import Request
from app.http.response import Response, problem_response
from schemas.errors import Code, Problem
from schemas.extjson import show


class Cors:
    def __init__(self, origins: list[str]) -> None:
        self._policy = CORSMiddleware(
            Unused(),
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", "Location", "Retry-After"],
        )

    def preflight(self, request: Request) -> Response | None:
        """Return the answer to a browser's preflight request, or None for any other request."""
        asking = {b"origin", b"access-control-request-method"}
        if request.method != b"OPTIONS" or not asking <= request.headers.keys():
            return None
        headers = Headers(raw=list(request.headers.items()))
        answer = self._policy.preflight_response(headers)
        body = bytes(answer.body)
        if answer.status_code != 200:
            origin = show(headers["origin"])
            detail = f"{body.decode()} in a request from {origin}; see --cors-origin."
            return problem_response(Problem(Code.FOREIGN_ORIGIN, detail))
        # The headers that are echoed from the request have been parsed, so they hold no line end.
        granted = (pair for pair in answer.raw_headers if not pair[0].startswith(b"content-"))
        lines = b"".join(b"%b: %b\r\n" % pair for pair in granted)
        return Response(body, 200, b"text/plain; charset=utf-8", lines=lines)

    def mark(self, request: Request, response: Response) -> None:
        """Add the headers that let a page from an allowed origin read a response."""
        if b"origin" in request.headers:
            granted, origin = (
                self._policy.simple_headers,
                request.headers[b"origin"].decode("latin-1"),
            )
            if not self._policy.allow_all_origins and self._policy.is_allowed_origin(origin):
                granted = granted | {"Access-Control-Allow-Origin": origin}
            for name, value in granted.items():
                response.with_header(name.lower().encode(), value)
        response.with_header(b"vary", "Origin")
