"""This module is the HTTP client through which a command reaches a running server."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any
from urllib.parse import quote

import httpx
import orjson
import typer

from schemas.errors import Failure

DEFAULT_URL = "http://127.0.0.1:8000"
Url = Annotated[str, typer.Option("--url", envvar="LODESTORE_URL", help="The server.")]

#: Only connecting has a time limit, because a server may need any length of time for a file.
_TIMEOUT = httpx.Timeout(None, connect=10)
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@contextmanager
def connect(url: str) -> Iterator[httpx.Client]:
    key = os.environ.get("LODESTORE_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Failure("LODESTORE_KEY must be printable ASCII.")
    try:
        with httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            verify=ssl.create_default_context(),  # Trust the system's CAs, or SSL_CERT_FILE.
            trust_env=httpx.URL(url).host not in _LOOPBACK,  # Never reach loopback by a proxy.
        ) as client:
            yield client
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise Failure(f"{url!r} is not a URL such as {DEFAULT_URL}.") from None
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Failure(f"Cannot reach a server at {url} ({error}).") from None
    except httpx.TransportError:
        raise Failure(f"The connection to {url} was lost before the answer was whole.") from None


def collection_path(name: str) -> str:
    return f"/v1/collections/{segment(name)}"


def segment(name: str) -> str:
    """Escape an argument, which need not be UTF-8, as one segment of a path."""
    return quote(name, safe="", errors="surrogateescape")


def require_success(response: httpx.Response, subject: str) -> None:
    """Raise the server's error about `subject`, if it sent one. A successful body is left unread."""
    if not response.is_success:
        response.read()
        answer(response, subject)


def answer(response: httpx.Response, subject: str) -> Any:
    """Return the JSON of a successful response, or raise the server's error about `subject`."""
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise Failure("The server needs a valid access key in LODESTORE_KEY.")
    try:
        body = orjson.loads(response.content)
        if response.is_success:
            return body
        raise Failure(located(subject, body.get("line"), body["detail"]))
    except (AttributeError, KeyError, ValueError):
        status = f"{response.status_code} {response.reason_phrase}"
        raise Failure(f"The answer, {status}, is not a Lodestore server's.") from None


def located(subject: str, line: int | None, message: str) -> str:
    return f"{subject}, line {line}: {message}" if line else f"{subject}: {message}"
