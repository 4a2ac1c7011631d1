"""The route table.

A route is declared once, here, and the gateway serves it directly: FastAPI's per-request machinery
would cost two thirds of the throughput. FastAPI describes the same table in OpenAPI.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from app.access import Role
from app.http.response import Response

if TYPE_CHECKING:
    from app.http.request import Request

Handler = Callable[["Request"], Awaitable[Response]]

COLLECTION = "/v1/collections/{collection}"


class Honours(Flag):
    """The optional request headers that a handler acts on."""

    NONE = 0
    #: Idempotency-Key, by `Request.once`.
    ONCE = auto()
    #: If-Match and If-None-Match, by `Request.condition`.
    CONDITION = auto()
    #: Prefer, by `Request.prefers_minimal`.
    MINIMAL = auto()


class Media:
    """A body that is not one JSON value, in any of these media types."""

    def __init__(self, *types: str) -> None:
        self.types = types


@dataclass(frozen=True)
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

    @property
    def reads(self) -> bool:
        return self.barrier and self.role is Role.READ


ROUTES: list[Route] = []


def route(method: str, path: str, role: Role, **details: Any) -> Callable[[Handler], Handler]:
    def declare(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, role, handler, **details))
        return handler

    return declare


@dataclass(slots=True)
class _Node:
    literals: dict[bytes, "_Node"] = field(default_factory=dict)
    parameter: "_Node | None" = None
    takes_rest: bool = False
    methods: dict[str, Route] = field(default_factory=dict)


class Router:
    def __init__(self, routes: list[Route]) -> None:
        self._root = _Node()
        for declared in routes:
            node = self._root
            for segment in declared.path.split("/"):
                if segment.startswith("{"):
                    node.parameter = node.parameter or _Node(takes_rest=segment.endswith(":path}"))
                    node = node.parameter
                else:
                    node = node.literals.setdefault(segment.encode(), _Node())
            node.methods[declared.method] = declared
            if declared.method == "GET":
                node.methods["HEAD"] = declared

    def match(self, path: bytes) -> tuple[dict[str, Route], list[bytes]]:
        """Return a path's routes by method, and its parameters, still percent-encoded."""
        node, parameters = self._root, []
        segments = iter(path.split(b"/"))
        for segment in segments:
            child = node.literals.get(segment)
            if child is None:
                child = node.parameter
                if child is None:
                    return {}, []
                parameters.append(b"/".join((segment, *segments)) if child.takes_rest else segment)
            node = child
        return node.methods, parameters
