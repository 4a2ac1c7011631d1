"""Responses."""

from collections.abc import AsyncGenerator
from typing import Any

import orjson

from schemas import extjson
from schemas.errors import Problem

Header = tuple[bytes, bytes]

JSON = b"application/json"


class Response:
    __slots__ = ("body", "headers", "status")

    def __init__(self, body: bytes = b"", status: int = 200, media_type: bytes = JSON) -> None:
        self.status = status
        self.body = body
        self.headers: list[Header]
        if body:
            self.headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
        else:
            self.headers = [] if status in (204, 304) else [(b"content-length", b"0")]

    def with_header(self, name: bytes, value: str) -> "Response":
        self.headers.append((name, value.encode()))
        return self


class Stream(Response):
    """A body that is made as the client takes it. It must hold no snapshot across a `yield`."""

    __slots__ = ("parts",)

    def __init__(self, parts: AsyncGenerator[bytes, None], media_type: bytes) -> None:
        super().__init__()
        self.headers = [(b"content-type", media_type)]
        self.parts = parts


def json_response(value: Any, status: int = 200) -> Response:
    return Response(extjson.dumps(value), status)


def documents_response(documents: list[bytes], **others: Any) -> Response:
    return Response(extjson.documents_answer(documents, **others))


def problem_response(problem: Problem) -> Response:
    code = problem.code
    body = {
        "status": code.status,
        "title": code.title,
        "detail": problem.detail,
        "code": code.value,
    }
    response = Response(
        orjson.dumps(body | problem.where), code.status, b"application/problem+json"
    )
    if code.status == 503:
        response.with_header(b"retry-after", "1")
    elif code.status == 401:
        response.with_header(b"www-authenticate", "Bearer")
    return response
