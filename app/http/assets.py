"""The files that the pages for a browser load. None comes from another server."""

from functools import cache
from hashlib import blake2b
from importlib.metadata import distribution
from pathlib import Path

from app.http.request import Request
from app.http.response import Response
from schemas.errors import Code, Problem
from schemas.extjson import show

_MEDIA_TYPES = {
    ".css": b"text/css; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".png": b"image/png",
    ".svg": b"image/svg+xml",
}


def packaged(name: str, path: str) -> Path:
    """Find a file of an installed distribution, without importing any of its code."""
    return Path(str(distribution(name).locate_file(path)))


def asset_response(request: Request, files: dict[str, Path], lacks: str) -> Response:
    """Answer with the file that the path names. `lacks` starts the error for a name that is unknown.

    A browser asks again each time, so that an upgrade never leaves it with a mixture of files.
    """
    if not (file := files.get(request.tail)):
        raise Problem(Code.ROUTE_NOT_FOUND, f"{lacks} {show(request.tail)}.")
    content, etag = _read(file)
    is_known = request.headers.get(b"if-none-match") == etag.encode()
    response = (
        Response(status=304) if is_known else Response(content, 200, _MEDIA_TYPES[file.suffix])
    )
    return response.with_header(b"etag", etag).with_header(b"cache-control", "no-cache")


def page_response(html: bytes, policy: str) -> Response:
    response = Response(html, media_type=b"text/html; charset=utf-8")
    response.with_header(b"content-security-policy", policy)
    return response.with_header(b"referrer-policy", "no-referrer")


@cache
def _read(file: Path) -> tuple[bytes, str]:
    content = file.read_bytes()
    return content, f'"{blake2b(content, digest_size=8).hexdigest()}"'
