"""This module defines HTTP responses, and builds the common kinds."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from typing import Any, Self

import orjson
from msgspec import Struct

from native import kernels
from schemas import extjson
from schemas.errors import Problem

JSON = b"application/json"
_PART_BYTES = 256 << 10


class Response(Struct):
    """An HTTP response whose whole body is in memory."""

    body: bytes = b""
    status: int = 200
    media_type: bytes = JSON
    etag: str = ""
    #: This holds any other header lines, each with its line end.
    lines: bytes = b""

    def with_header(self, name: bytes, value: str) -> Self:
        if not value.isprintable():
            raise ValueError(f"The header {name!r} would hold a control character.")
        self.lines += b"%b: %b\r\n" % (name, value.encode())
        return self

    def header_lines(self) -> bytes:
        return kernels.header_lines(self)


class StreamedResponse(Response, kw_only=True):
    """A response whose body is produced as the client reads it.

    The generator `parts` must not hold a snapshot open across a `yield`.
    """

    parts: AsyncGenerator[bytes, None]

    def header_lines(self) -> bytes:
        return b"content-type: %b\r\n%b" % (self.media_type, self.lines)


class Takeover(Response, kw_only=True):
    """After this response, the connection no longer speaks HTTP, and belongs to `protocol`."""

    protocol: asyncio.Protocol


async def in_parts(pieces: Iterable[bytes]) -> AsyncGenerator[bytes, None]:
    """Gather many small pieces into the parts of a streamed body."""
    part = bytearray()
    for piece in pieces:
        part += piece
        if len(part) >= _PART_BYTES:
            yield bytes(part)
            part.clear()
    yield bytes(part)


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
