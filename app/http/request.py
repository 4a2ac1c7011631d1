"""An HTTP request is decoded lazily, so a handler pays only for the parts that it uses."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache, lru_cache
from gzip import GzipFile
from hashlib import blake2b
from io import BytesIO
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, get_args, get_origin
from urllib.parse import parse_qsl, unquote_to_bytes

from msgspec import Struct
from pydantic import BaseModel
from starlette.types import Receive

from app.access import STRANGER, Grant
from app.http.routing import Honours, Route
from app.service.core import Service
from schemas import extjson
from schemas.api.requests import COMMAS
from schemas.definitions import collection_name
from schemas.errors import Code, Problem
from schemas.validation import validate
from storage.engine.store import Snapshot
from storage.write.commands.target import Precondition
from storage.write.outcomes import IdempotencyKey

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

MAX_BODY_BYTES = 64 << 20
#: All the large request bodies in one worker may take at most this much memory together.
_MAX_HELD_BYTES = 256 << 20
_MAX_IDEMPOTENCY_KEY_BYTES = 255
_GZIP, _OTHER_CODINGS = (b"gzip", b"x-gzip"), (b"br", b"compress", b"deflate", b"zstd")
_INFLATE_BYTES = 256 << 10
_PERCENT = ord("%")
_ENTITY_TAG = re.compile(r'(?:W/)?"[^"]*"|[^\s,]+')


class Request(Struct):
    """One HTTP request. `native.kernels.RequestReader` fills in `method` through `content`."""

    service: Service
    method: bytes
    #: The path and its `parameters` are still percent-encoded.
    path: bytes
    query_string: bytes
    headers: dict[bytes, bytes]
    keep_alive: bool
    route: Route | None
    parameters: Sequence[bytes]
    #: The content is the body. It is None until all of the body has been read.
    content: bytes | None
    #: The body is read from this ASGI callable while `content` is None.
    receive: Receive | None = None
    grant: Grant = STRANGER
    #: This is set if the connection is lost before the answer.
    has_left: bool = False
    _held: int = 0

    _held_by_all: ClassVar[int] = 0

    @property
    def collection(self) -> str:
        return _collection(self.parameters[0])

    @property
    def tail(self) -> str:
        """The last parameter of the path, with its percent-escapes decoded."""
        tail = self.parameters[-1]
        return _unquote(tail) if _PERCENT in tail else tail.decode()

    def query(self, model: type[M]) -> M:
        """Validate the query parameters against a model. Non-text values are read as JSON."""
        if not (self.query_string and self.query_pairs()):
            return _defaults(model)  # type: ignore[return-value]
        values: dict[str, Any] = {}
        for name, text in self.query_pairs():
            field = model.model_fields.get(name)
            if field and get_origin(field.annotation) is list:
                parts = text.split(",") if COMMAS in field.metadata else [text]
                values.setdefault(name, []).extend(parts)
                continue
            if name in values:
                raise Problem(
                    Code.BAD_PARAMETER, f"{extjson.show(name)} is given twice.", path=name
                )
            if field is None or (_takes_text(field.annotation) and not text.startswith("{")):
                values[name] = text
                continue
            try:
                values[name] = extjson.loads(text.encode(), Code.BAD_PARAMETER)
            except Problem as problem:
                detail = f"{name} cannot be {extjson.show(text)}. {problem.detail}"
                raise Problem(problem.code, detail, path=name) from None
        return validate(model, values, Code.BAD_PARAMETER)

    def query_pairs(self) -> Sequence[tuple[str, str]]:
        """Return the query parameters, but for `consistency`, which every route accepts, and a ticket."""
        pairs = _parse_query(self.query_string).pairs
        return (
            [it for it in pairs if it[0] != "ticket"]
            if self.route and self.route.ticket_seconds
            else pairs
        )

    def ticket(self) -> str | None:
        return dict(_parse_query(self.query_string).pairs).get("ticket")

    def subject(self, route: Route) -> str:
        """Say what a ticket for a route opens: that route, on this request's collection."""
        return f"{route.path} {self.collection if self.parameters else ''}"

    @property
    def is_local(self) -> bool:
        return bool(self.query_string) and _parse_query(self.query_string).local

    async def catch_up(self) -> None:
        await self.service.consistency.catch_up(self.is_local)

    def read(self, work: Callable[[Snapshot], T], timeout_ms: float) -> Awaitable[T]:
        return self.service.read(work, timeout_ms, self, None, self.is_local)

    async def model(self, model: type[M], code: Code = Code.BAD_PARAMETER) -> M:
        """Validate the body as JSON, whatever its Content-Type. An empty body counts as `{}`."""
        return validate(
            model, extjson.loads(self.content or await self.body() or b"{}", code), code
        )

    async def body(self) -> bytes:
        if self.content is None:
            parts, more = [], True
            self._check_length(MAX_BODY_BYTES)
            while more:
                part, more = await self._next_part()
                parts.append(part)
                if more or len(parts) > 1:
                    self._hold(len(part))
            self.content = b"".join(parts)
            if (coding := self.headers.get(b"content-encoding", b"").lower()) in _GZIP:
                self.content = await self._inflated(self.content)
            elif coding in _OTHER_CODINGS:
                detail = f"A body may be compressed with gzip, not with {coding.decode()}."
                raise Problem(Code.MALFORMED_REQUEST, detail)
        return self.content

    async def stream(self, limit: int) -> AsyncIterator[bytes]:
        """Yield the body in parts, for a body that is too large to hold in memory."""
        self._check_length(limit)
        size, more = 0, True
        while more:
            part, more = await self._next_part()
            if (size := size + len(part)) > limit:
                raise _too_large(limit)
            yield part

    def release(self) -> None:
        """Free the body, which an idle connection would otherwise keep in memory."""
        self.content = None
        if self._held:
            Request._held_by_all -= self._held

    async def idempotency_key(self) -> IdempotencyKey | None:
        key = self.headers.get(b"idempotency-key")
        if key is None:
            return None
        if not 0 < len(key) <= _MAX_IDEMPOTENCY_KEY_BYTES:
            detail = f"An Idempotency-Key takes 1 to {_MAX_IDEMPOTENCY_KEY_BYTES} bytes."
            raise Problem(Code.BAD_PARAMETER, detail)
        line = b"%b %b?%b\n" % (self.method, self.path, self.query_string)
        digest = blake2b(line, digest_size=16)
        digest.update(await self.body())
        return IdempotencyKey(self.grant.identity + key, digest.digest())

    def precondition(self) -> Precondition | None:
        if b"if-match" not in self.headers and b"if-none-match" not in self.headers:
            return None
        return Precondition(self._entity_tags(b"if-match"), self._entity_tags(b"if-none-match"))

    def require_no_etag(self) -> None:
        """Refuse an If-Match that names an ETag, unless the route is for a document, which has one."""
        assert self.route is not None
        tags = self._entity_tags(b"if-match") or ()
        if Honours.PRECONDITION not in self.route.honours and "*" not in tags:
            raise Problem(Code.PRECONDITION_FAILED, "If-Match fails: only a document has an ETag.")

    def prefers_minimal(self) -> bool:
        return b"prefer" in self.headers and b"return=minimal" in self.headers[b"prefer"].lower()

    def _entity_tags(self, name: bytes) -> tuple[str, ...] | None:
        tags = self.headers.get(name)
        return None if tags is None else tuple(_ENTITY_TAG.findall(tags.decode("latin-1")))

    async def _inflated(self, packed: bytes) -> bytes:
        Request._held_by_all -= self._held
        parts, self._held = [], 0
        try:
            with GzipFile(fileobj=BytesIO(packed)) as file:
                while part := file.read(_INFLATE_BYTES):
                    parts.append(part)
                    self._hold(len(part))
                    await asyncio.sleep(0)
        except (EOFError, OSError, zlib.error):
            raise Problem(Code.MALFORMED_REQUEST, "The body is not whole gzip data.") from None
        return b"".join(parts)

    async def _next_part(self) -> tuple[bytes, bool]:
        """Return a part of the body, and whether more follows."""
        assert self.receive is not None
        message = await self.receive()
        if message["type"] != "http.request":
            detail = "The client left before it had sent the whole body."
            raise Problem(Code.MALFORMED_REQUEST, detail)
        return message["body"], message["more_body"]

    def _check_length(self, limit: int) -> None:
        if int(self.headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)

    def _hold(self, size: int) -> None:
        self._held += size
        Request._held_by_all += size
        if self._held > MAX_BODY_BYTES:
            raise _too_large(MAX_BODY_BYTES)
        if Request._held_by_all > _MAX_HELD_BYTES:
            raise Problem(Code.OVERLOADED, "Too many large requests are in progress; try again.")


class _Query(NamedTuple):
    pairs: tuple[tuple[str, str], ...]
    #: This is true if the query string has `consistency=local`.
    local: bool


@lru_cache(maxsize=64)
def _parse_query(query: bytes) -> _Query:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Problem(Code.BAD_PARAMETER, "The query string is not UTF-8.") from None
    local, linearizable = ("consistency", "local"), ("consistency", "linearizable")
    return _Query(tuple(p for p in pairs if p not in (local, linearizable)), local in pairs)


def _too_large(limit: int) -> Problem:
    return Problem(Code.TOO_LARGE, f"The body may take at most {limit} bytes.")


def _unquote(parameter: bytes) -> str:
    try:
        return unquote_to_bytes(parameter).decode()
    except UnicodeError:
        raise Problem(Code.BAD_PARAMETER, "The path is not UTF-8.") from None


@lru_cache(maxsize=1024)
def _collection(parameter: bytes) -> str:
    return collection_name(_unquote(parameter))


@cache
def _defaults(model: type[BaseModel]) -> BaseModel:
    return validate(model, {}, Code.BAD_PARAMETER)


def _takes_text(annotation: Any) -> bool:
    if annotation is str or get_origin(annotation) is Literal:
        return True
    return get_origin(annotation) not in (dict, list) and any(
        map(_takes_text, get_args(annotation))
    )
