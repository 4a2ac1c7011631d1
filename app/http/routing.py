"""This module holds the route table.

A route is declared once, with `@route`. FastAPI serves the whole table and describes it in OpenAPI.
The connection also answers the *direct* routes without FastAPI, which is several times faster.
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

#: A handler is either a coroutine function that takes the request, or a *point read*: a plain
#: function that takes the request and a snapshot. A point read must be brief, because it shares the
#: snapshot with the other requests of its round.
Handler = Callable[..., Response | Awaitable[Response]]
H = TypeVar("H", bound=Handler)

COLLECTION = "/v1/collections/{collection}"


class Honours(Flag):
    """These flags name the optional request headers that a handler acts on."""

    NONE = 0
    #: The handler reads Idempotency-Key through `Request.idempotency_key`.
    IDEMPOTENCY_KEY = auto()
    #: The handler reads If-Match and If-None-Match through `Request.precondition`.
    PRECONDITION = auto()
    #: The handler reads Prefer through `Request.prefers_minimal`.
    MINIMAL = auto()


class Media:
    """Describes a body that is not a single JSON value, by listing the media types it may have."""

    def __init__(self, *types: str) -> None:
        self.types = types


@dataclass(frozen=True, eq=False)
class Route:
    """Describes one route: what it accepts, who may call it, and which function handles it."""

    method: str
    #: In the path, `{name}` matches one segment, and a final `{name:path}` matches all the rest.
    path: str
    role: Role
    #: In OpenAPI, the handler's docstring describes the route, its module gives the tag, and its
    #: name selects the example.
    handler: Handler
    #: This model validates the query parameters. A route without one refuses every parameter.
    query: type[BaseModel] | None = None
    #: This is the type of the JSON body, or a `Media`.
    body: Any = None
    #: This maps each successful status to the type of its JSON body, a `Media`, or None for no
    #: body.
    answers: Mapping[int, Any] = field(default_factory=dict)
    #: The caller may ask with `Accept` for the answer as this, in place of JSON.
    alternative: Media | None = None
    honours: Honours = Honours.NONE
    #: A listed route appears in OpenAPI. Pages for a browser are not listed.
    listed: bool = True
    #: In a cluster, a route that needs only the read role first waits for all earlier writes to be
    #: applied on this node, unless this is false.
    barrier: bool = True
    #: The connection answers a direct route without FastAPI. Its handler runs in no asyncio task, so
    #: it cannot use `asyncio.timeout` or a `TaskGroup`.
    direct: bool = False
    #: Such a route refuses a key that has a list of collections.
    is_for_whole_server: bool = False
    #: If this is above 0, a ticket opens the route for so long, since a browser cannot always send a key.
    ticket_seconds: int = 0

    @property
    def reads(self) -> bool:
        return self.barrier and self.role is Role.READ

    @cached_property
    def reads_by_name(self) -> bool:
        """Whether it reads only collections that it names, through `Service.read`, and lists none."""
        return self.direct or (
            self.path.startswith(COLLECTION) and not self.path.endswith("/ticket")
        )

    @property
    def methods(self) -> list[str]:
        return ["GET", "HEAD"] if self.method == "GET" else [self.method]

    @cached_property
    def is_point_read(self) -> bool:
        return not inspect.iscoroutinefunction(self.handler)

    @property
    def label(self) -> tuple[str, str]:
        """The labels that identify the route in the metrics."""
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
