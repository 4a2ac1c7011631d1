"""This module runs the wire process, which serves all the connections of MongoDB's drivers."""

import asyncio
import itertools
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from app.access import Keys
from app.mongo.call import WireServer
from app.mongo.connection import WireConnection
from app.mongo.cursors import OPEN_CURSORS
from app.mongo.scram import Scram
from app.mongo.sessions import SessionTransactions
from app.server.listeners import tls_context
from app.service.core import Service


async def serve(service: Service, listener: socket.socket, ready: Callable[[], None]) -> None:
    settings, loop = service.settings, asyncio.get_running_loop()
    server = WireServer(service, SessionTransactions(service), Scram(Keys(settings)))
    connections, ids, stopping = set[WireConnection](), itertools.count(1), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    listening = await loop.create_server(
        lambda: WireConnection(server, next(ids), connections),
        sock=listener,
        ssl=tls_context(settings),
        backlog=65_535,
    )
    ready()
    while not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), min(settings.read_timeout / 4, 1))
        OPEN_CURSORS.sweep()
        server.transactions.sweep()
        for connection in list(connections):
            connection.enforce_deadline(monotonic(), settings.read_timeout)

    listening.close()
    service.commits.closing = True
    deadline = monotonic() + settings.drain_seconds
    while monotonic() < deadline and any(connection.working for connection in connections):
        await asyncio.sleep(0.01)
    for connection in list(connections):
        connection.close()
