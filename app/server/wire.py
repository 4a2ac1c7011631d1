"""This module serves a worker's share of the connections of MongoDB's drivers."""

import asyncio
import itertools
import socket
from functools import partial
from time import monotonic

from app.mongo import dispatch
from app.mongo.connection import WireConnection
from app.mongo.cursors import OPEN_CURSORS
from app.mongo.state import WireServer
from app.server.listeners import BACKLOG, tls_context


class WirePort:
    def __init__(self, server: WireServer) -> None:
        self._server = server
        self._settings = server.service.settings
        self._connections: set[WireConnection] = set()

    async def open(self, listener: socket.socket) -> None:
        server, siblings = self._server, self._server.siblings
        ids = itertools.count(siblings.own + 1, siblings.count)
        siblings.listen(partial(dispatch.answer_sibling, server))
        self._listening = await asyncio.get_running_loop().create_server(
            lambda: WireConnection(server, next(ids), self._connections),
            sock=listener,
            ssl=tls_context(self._settings),
            backlog=BACKLOG,
        )

    async def watch(self) -> None:
        """End the cursors, transactions and connections that have expired."""
        while True:
            await asyncio.sleep(min(self._settings.read_timeout / 4, 1))
            OPEN_CURSORS.sweep()
            self._server.transactions.sweep()
            for connection in list(self._connections):
                connection.enforce_deadline(monotonic(), self._settings.read_timeout)

    def cut_off(self, identities: set[bytes]) -> None:
        """End the connections, cursors and transactions of keys that have ended."""
        for connection in list(self._connections):
            connection.cut_off(identities)
        for _, cursor in OPEN_CURSORS.items():
            if cursor.owner in identities:
                cursor.close()
        for _, transaction in self._server.transactions.open.items():
            if transaction.owner in identities:
                self._server.transactions.abort(transaction)

    async def close(self) -> None:
        self._listening.close()
        deadline = monotonic() + self._settings.drain_seconds
        while monotonic() < deadline and (
            self._server.forwarded or any(connection.working for connection in self._connections)
        ):
            await asyncio.sleep(0.01)
        for connection in list(self._connections):
            connection.close()
