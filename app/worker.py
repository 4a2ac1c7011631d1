"""A worker: one uvicorn server, reading straight from the map."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn

from app.channel import WriterLink
from app.http.connection import Connection, watch_connections
from app.http.gateway import application
from app.service import Service
from app.settings import Settings
from storage.store import Store

#: Longer than a load balancer's usual minute, so that it is never us who closes as it sends.
_KEEP_ALIVE_SECONDS = 120


async def serve(
    settings: Settings,
    switchboard: socket.socket,
    listener: socket.socket,
    ready: Callable[[], None],
) -> None:
    store = Store(settings.data, settings.map_bytes)
    service = Service(settings, store, WriterLink(switchboard, settings.write_queue))
    server = uvicorn.Server(
        uvicorn.Config(
            application(service),
            http=Connection,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=65_535,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=round(settings.drain_seconds),
        )
    )
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch_connections(server.server_state, settings.read_timeout))
        ready()
        await server.serve([listener])
        watching.cancel()
