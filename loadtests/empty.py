"""An ASGI app that does nothing, to show the most that anything on uvicorn could serve."""

import sys
from collections.abc import Awaitable, Callable

import uvicorn

START = {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}
BODY = {"type": "http.response.body", "body": b"{}"}


async def app(_scope: object, _receive: object, send: Callable[[object], Awaitable[None]]) -> None:
    await send(START)
    await send(BODY)


if __name__ == "__main__":
    uvicorn.run(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        lifespan="off",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
