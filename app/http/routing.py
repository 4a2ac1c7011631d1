"""The route table.

A route is declared once, with `@route`. FastAPI serves the whole table and describes it in OpenAPI.
The connection also answers the *direct* routes by itself, which is several times faster.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from app.access import Role
from app.http.response import Response

#: A coroutine function of the request. Or a *point read*: a plain function of the request and a
#: snapshot, which must be brief, since it shares the snapshot with the requests around it.
Handler = Callable[..., Response | Awaitable[Response]]
H = TypeVar("H", bound=Handler)

COLLECTION = "/v1/collections/{collection}"


class Honours(Flag):
    """The optional request headers that a handler acts on."""

    NONE = 0
    #: Idempotency-Key, by `Request.idempotency_key`.
    IDEMPOTENCY_KEY = auto()
    #: If-Match and If-None-Match, by `Request.precondition`.
    PRECONDITION = auto()
    #: Prefer, by `Request.prefers_minimal`.
    MINIMAL = auto()


class Media:
    """A body that is not one JSON value, in any of these media types."""

    def __init__(self, *types: str) -> None:
        self.types = types


@dataclass(frozen=True, eq=False)
class Route:
    method: str
    #: `{name}` stands for one segment, and a final `{name:path}` for all the rest.
    path: str
    role: Role
    #: Its docstring describes the route, its module is the tag, and its name finds its example.
    handler: Handler
    #: The model of the query parameters; without one, any parameter is refused.
    query: type[BaseModel] | None = None
    #: The type of the JSON body, or a `Media`.
    body: Any = None
    #: By successful status: the type of the JSON answer, a `Media`, or None for no body.
    answers: Mapping[int, Any] = field(default_factory=dict)
    honours: Honours = Honours.NONE
    #: Whether OpenAPI describes it. Pages for a browser are left out.
    listed: bool = True
    #: Whether, if it needs only the read role, it waits in a cluster for the writes before it.
    barrier: bool = True
    #: Whether the connection answers it by itself. Such a route cannot stream.
    direct: bool = False

    @property
    def reads(self) -> bool:
        return self.barrier and self.role is Role.READ

    @property
    def methods(self) -> list[str]:
        return ["GET", "HEAD"] if self.method == "GET" else [self.method]

    @cached_property
    def is_point_read(self) -> bool:
        return not inspect.iscoroutinefunction(self.handler)

    @property
    def label(self) -> tuple[str, str]:
        """What stands for the route in the metrics."""
        return self.method, self.path

    def fits(self, path: str) -> bool:
        pattern = re.sub(r"\{\w+\}", "[^/]*", self.path.replace(".", r"\."))
        return bool(re.fullmatch(re.sub(r"\{\w+:path\}", ".*", pattern), path))


ROUTES: list[Route] = []


def route(method: str, path: str, role: Role, **details: Any) -> Callable[[H], H]:
    def declare(handler: H) -> H:
        ROUTES.append(Route(method, path, role, handler, **details))
        return handler

    return declare
