"""A worker is a process that runs one uvicorn server, and reads straight from LMDB's memory map."""

import asyncio
import errno
import logging
import os
import resource
import socket
from collections.abc import Callable
from email.utils import formatdate
from functools import partial

import uvicorn

from app.http.application import application
from app.http.connection import Connection, watch_connections
from app.http.direct import DirectPath
from app.http.gateway import Gateway
from app.mongo.state import WireServer
from app.server.listeners import BACKLOG
from app.server.wire import WirePort
from app.service.core import Service
from app.service.groups.steward import Steward

#: This is longer than a load balancer's usual minute, so that the server never closes an idle
#: connection just as the load balancer sends a request on it.
_KEEP_ALIVE_SECONDS = 120

_logger = logging.getLogger("lodestore")


class _Server(uvicorn.Server):
    def __init__(self, path: DirectPath, wire: WirePort | None, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._service = path.gateway.service
        self._wire = wire
        self._outboxes = path.outboxes
        self._outboxes.date = formatdate(usegmt=True).encode()

    async def on_tick(self, counter: int) -> bool:
        should_exit = await super().on_tick(counter)
        self._outboxes.date = dict(self.server_state.default_headers)[b"date"]
        self._service.report_queries()
        return should_exit

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # End the change feeds first. Otherwise the shutdown would wait for them until it timed out.
        self._service.commits.closing = True
        others = [it.close() for it in (self._wire, self._service.groups) if it]
        await asyncio.gather(super().shutdown(sockets), *others)


async def _watch_file_limit(listener: socket.socket) -> None:
    """Log when no file can be opened, since the event loop then drops new connections silently."""
    while True:
        await asyncio.sleep(1)
        try:
            os.close(os.dup(listener.fileno()))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
                _logger.error("Refusing connections at %d open files: raise `ulimit -n`.", limit)
                await asyncio.sleep(60)


async def serve(
    service: Service,
    number: int,
    listeners: list[socket.socket],
    wire_server: WireServer | None,
    ready: Callable[[], None],
) -> None:
    """Serve HTTP on the first listener, and MongoDB's drivers on the second if there is one."""
    settings, gateway = service.settings, Gateway(service)
    path, wire = DirectPath(gateway), WirePort(wire_server) if wire_server else None
    server = _Server(
        path,
        wire,
        uvicorn.Config(
            application(gateway),
            http=partial(Connection, path),  # type: ignore[arg-type]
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
            backlog=BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=round(settings.drain_seconds),
        ),
    )

    def cut_off(identities: set[bytes]) -> None:
        for connection in list(server.server_state.connections):
            if isinstance(connection, Connection):
                connection.cut_off(identities)
        if wire:
            wire.cut_off(identities)

    async with asyncio.TaskGroup() as tasks:
        watching = [
            tasks.create_task(service.keyring.watch(cut_off)),
            tasks.create_task(watch_connections(server.server_state, settings.read_timeout)),
            tasks.create_task(_watch_file_limit(listeners[0])),
        ]
        if service.groups and not number:
            watching.append(tasks.create_task(Steward(service.groups).run()))
        if wire:
            await wire.open(listeners[1])
            watching.append(tasks.create_task(wire.watch()))
        ready()
        await server.serve(listeners[:1])
        for task in watching:
            task.cancel()
