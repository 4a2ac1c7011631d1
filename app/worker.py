"""A worker: one uvicorn server, reading straight from the map."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial

import uvicorn

from app.http.application import application
from app.http.connection import Connection, watch_connections
from app.http.gateway import Gateway
from app.http.rounds import Rounds
from app.service import Service

#: Longer than a load balancer's usual minute, so that it is never us who closes as it sends.
_KEEP_ALIVE_SECONDS = 120


class _Server(uvicorn.Server):
    def __init__(self, service: Service, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.commits.closing = True  # Or the drain would wait for feeds, which never end.
        await super().shutdown(sockets)


async def serve(service: Service, listener: socket.socket, ready: Callable[[], None]) -> None:
    settings, gateway = service.settings, Gateway(service)
    server = _Server(
        service,
        uvicorn.Config(
            application(gateway),
            http=partial(Connection, Rounds(gateway)),  # type: ignore[arg-type]
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            backlog=65_535,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=round(settings.drain_seconds),
        ),
    )
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch_connections(server.server_state, settings.read_timeout))
        ready()
        await server.serve([listener])
        watching.cancel()
