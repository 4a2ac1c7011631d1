"""This module describes the route table in OpenAPI.

FastAPI describes an endpoint from its signature, so each route gets a stand-in function that has
the right signature and is never called. Whatever a signature cannot express is added to FastAPI's
description afterwards.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any, get_args

from fastapi import Body, FastAPI, Header, Path, Query, Response, Security
from fastapi.security import HTTPBearer

from app.access import Role
from app.http.openapi.examples import EXAMPLES, Example
from app.http.openapi.refusals import refusals
from app.http.routing import Honours, Media, Route
from schemas import extjson
from schemas.api.responses import ProblemDetails, StoredDocument
from schemas.values import Document

_INTRODUCTION = """\
On a new data folder, the examples succeed when tried from top to bottom. Those that make and revoke a key
need a server with an `admin_key`.

Each typed collection's records are under **Schemas**, at the foot of the page. If the server has
access keys, they appear once you **Authorize**.
"""
_JSON = "application/json"
_BEARER = HTTPBearer(scheme_name="key", description="Needed only if the server has access keys.")
_PATH_PARAMETERS = {
    "collection": "`name`, or `database.name`.",
    "id": "The document's `_id`. It may contain `/`.",
    "name": "The index's name.",
    "key": "The key's name.",
    "group": "The group's name.",
    "ip": "An IPv4 or IPv6 address.",
}
_REQUEST_HEADERS = {
    "Idempotency-Key": (Honours.IDEMPOTENCY_KEY, "A repeat within a day gets the first answer."),
    "If-Match": (Honours.PRECONDITION, "Go ahead only if the document has this ETag."),
    "If-None-Match": (Honours.PRECONDITION, "Go ahead only if it does not; `*` stands for any."),
    "Prefer": (Honours.MINIMAL, "`return=minimal` leaves the document out of the answer."),
}
_ETAG = {"description": "Names this revision of a single document.", "schema": {"type": "string"}}
_LOCATION = {"description": "The path of a single new document.", "schema": {"type": "string"}}
_NOT_HTTP = "The request is not valid HTTP, is too long, or stopped arriving."
_TICKET = {
    "name": "ticket",
    "in": "query",
    "description": "Stands for a key. A POST to this path with `/ticket` added gives one.",
    "schema": {"type": "string"},
}


def describe(routes: list[Route]) -> Document:
    places = {name: place for place, name in enumerate(EXAMPLES)}
    listed = sorted(
        (route for route in routes if route.listed),
        key=lambda route: places.get(route.handler.__name__, len(places)),
    )
    tags = {_tag(route): sys.modules[route.handler.__module__].__doc__ for route in listed}
    api = FastAPI(
        title="Lodestore",
        version=version("lodestore"),
        description=_INTRODUCTION,
        openapi_tags=[{"name": name, "description": text} for name, text in tags.items()],
        separate_input_output_schemas=False,
    )
    for route in listed:
        _declare(api, route)
    document = api.openapi()
    paths: Document = {}
    for route in listed:
        path, method = route.path.replace(":path}", "}"), route.method.lower()
        operation = paths.setdefault(path, {})[method] = document["paths"][path][method]
        _complete(operation, route, EXAMPLES.get(route.handler.__name__, Example()))
    for model in document["components"]["schemas"].values():
        for member in model.get("properties", {}).values():
            _describe_default(member)
    return document | {"paths": paths}


def _describe_default(member: Document) -> None:
    """Generated clients would require a member that has a `default`, or send it unasked."""
    if (default := member.pop("default", None)) is not None:
        sentence = f"By default `{extjson.dumps(default).decode()}`."
        member["description"] = f"{member.get('description', '')} {sentence}".lstrip()


def _tag(route: Route) -> str:
    return route.handler.__module__.rpartition(".")[2].capitalize()


def _declare(api: FastAPI, route: Route) -> None:
    def stand_in() -> None: ...

    stand_in.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        list(_parameters(route))
    )
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    guarded, role = route.role > Role.ANYONE, route.role.name.lower()
    api.add_api_route(
        route.path,
        stand_in,
        methods=[route.method],
        operation_id=route.handler.__name__,
        tags=[_tag(route)],
        summary=summary,
        description=f"{description}\n\nNeeds the `{role}` role." if guarded else description,
        dependencies=[Security(_BEARER, scopes=[role])] if guarded else [],
        status_code=next(iter(route.answers), None),
        response_class=Response,
        responses=dict(_responses(route)),
    )


def _parameters(route: Route) -> Iterator[inspect.Parameter]:
    for name in re.findall(r"\{(\w+)", route.path):
        yield _parameter(name, str, Path(description=_PATH_PARAMETERS.get(name)))
    if route.query:
        yield _parameter("query", route.query, Query())
    for name, (honour, description) in _REQUEST_HEADERS.items():
        if honour in route.honours:
            source = Header(alias=name, description=description)
            yield _parameter(name.replace("-", "_"), str, source, default=None)
    if route.body and not isinstance(route.body, Media):
        yield _parameter("body", route.body, Body())


def _parameter(name: str, kind: Any, source: Any, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, source]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, **details)


def _responses(route: Route) -> Iterator[tuple[int | str, Document]]:
    for status, answer in route.answers.items():
        response: Document = {"description": HTTPStatus(status).phrase}
        if isinstance(answer, Media):
            response["content"] = _content(answer)
        elif answer:
            response["model"] = answer
        if StoredDocument in (answer, *get_args(answer)):
            response["headers"] = {"ETag": _ETAG} | (
                {"Location": _LOCATION} if status == 201 else {}
            )
        yield status, response
    if route.method == "GET" and Honours.PRECONDITION in route.honours:
        yield 304, {"description": "The document still has the ETag in `If-None-Match`."}
    for status, codes in refusals(route).items():
        listed = ", ".join(f"`{code.value}`" for code in codes)
        yield status, {"description": f"`code` is one of: {listed}.", "model": ProblemDetails}
    yield "4XX", {"description": _NOT_HTTP, "model": ProblemDetails}


def _content(media: Media) -> Document:
    # Swagger UI offers a file picker for this one type, and a text box for the others.
    formats = {"application/octet-stream": {"format": "binary"}}
    return {kind: {"schema": {"type": "string", **formats.get(kind, {})}} for kind in media.types}


def _complete(operation: Document, route: Route, example: Example) -> None:
    for parameter in operation.get("parameters", []):
        _complete_parameter(parameter, example)
    if isinstance(route.body, Media):
        operation["requestBody"] = {"required": True, "content": _content(route.body)}
    if example.body is not None:
        next(iter(operation["requestBody"]["content"].values()))["example"] = example.body
    if route.ticket_seconds:
        operation.setdefault("parameters", []).append(_TICKET)
    if route.alternative:
        operation["responses"]["200"]["content"] |= _content(route.alternative)
    for status in (*refusals(route), "4XX"):
        content = operation["responses"][str(status)]["content"]
        content["application/problem+json"] = content.pop(_JSON)


def _complete_parameter(parameter: Document, example: Example) -> None:
    schema = parameter["schema"]
    # An optional parameter is omitted rather than sent as null, so null is removed from its type.
    forms = [form for form in schema.pop("anyOf", []) if form != {"type": "null"}]
    schema.update({"anyOf": forms} if len(forms) > 1 else next(iter(forms), {}))
    holder = parameter
    if schema.get("type") == "object":
        # An object is sent as JSON. Without an example, Swagger UI would invent members for it.
        holder = {"schema": parameter.pop("schema"), "example": {}}
        parameter["content"] = {_JSON: holder}
    if parameter["name"] in example.parameters:
        holder["example"] = example.parameters[parameter["name"]]
