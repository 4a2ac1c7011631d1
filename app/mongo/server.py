"""The wire process: its connections, and its end."""

import asyncio
import itertools
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from app.access import Keys, Role
from app.listeners import tls_context
from app.mongo import dispatch, messages
from app.mongo.call import Client, Node
from app.mongo.scram import Scram
from app.mongo.sessions import Transactions
from app.service import Service

#: The largest message from a client that has not shown a key.
_STRANGER_BYTES = 1 << 20
#: The most that all the messages in progress may take together. Each one's last part is not counted.
_MAX_HELD_BYTES = 512 << 20
_PART_BYTES = 64 << 10
_SWEEP_SECONDS = 1


class _Server:
    def __init__(self, service: Service) -> None:
        self._settings = service.settings
        self._node = Node(service, Transactions(service), Scram(Keys(service.settings)))
        self._ids = itertools.count(1)
        self._held = 0
        self._working = 0
        self._writers: set[asyncio.StreamWriter] = set()

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        role = Role.ANYONE if self._settings.has_keys else Role.ADMIN
        host, port, *_ = writer.get_extra_info("peername") or ("", 0)
        client = Client(self._node, next(self._ids), f"{host}:{port}", role)
        self._node.connections += 1
        self._writers.add(writer)
        try:
            with suppress(messages.Malformed, EOFError, OSError, asyncio.CancelledError):
                while not self._node.service.commits.closing:
                    await self._exchange(client, reader, writer)
        finally:
            self._node.connections -= 1
            self._writers.discard(writer)
            writer.close()

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._node.cursors.sweep()
            self._node.transactions.open.sweep()

    async def drain(self) -> None:
        """Let the commands in progress finish."""
        self._node.service.commits.closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.drain_seconds):
                while self._working:
                    await asyncio.sleep(0.01)
        for writer in self._writers:
            writer.close()

    async def _exchange(
        self, client: Client, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        header = await reader.read(messages.HEADER.size)  # An idle connection may wait for ever.
        if missing := messages.HEADER.size - len(header):
            header += await self._receive(reader, missing)
        limit = _STRANGER_BYTES if client.role is Role.ANYONE else messages.MAX_MESSAGE_BYTES
        length = messages.body_length(header, limit)
        parts: list[bytes] = []
        held = 0
        self._working += 1
        try:
            # Only what has arrived is counted, so that a promise of bytes takes no one's room.
            while length > _PART_BYTES:
                parts.append(await self._receive(reader, _PART_BYTES))
                length, held = length - _PART_BYTES, held + _PART_BYTES
                self._held += _PART_BYTES
                if self._held > _MAX_HELD_BYTES:
                    raise ConnectionAbortedError  # A driver sends it again.
            body = b"".join([*parts, await self._receive(reader, length)])
            parts.clear()
            message = messages.parse(header, body)
            answer = await dispatch.answer(client, message, body)
            if message.wants_reply and not writer.is_closing():
                writer.writelines(messages.reply(header, answer))
        finally:
            self._held -= held
            self._working -= 1
        await writer.drain()

    async def _receive(self, reader: asyncio.StreamReader, length: int) -> bytes:
        """Once a message has begun, it must keep arriving."""
        async with asyncio.timeout(self._settings.read_timeout):
            return await reader.readexactly(length)


async def serve(service: Service, listener: socket.socket, ready: Callable[[], None]) -> None:
    server, stopping = _Server(service), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    listening = await asyncio.start_server(
        server.converse, sock=listener, ssl=tls_context(service.settings), backlog=65_535
    )
    async with asyncio.TaskGroup() as tasks:
        sweeping = tasks.create_task(server.sweep())
        ready()
        await stopping.wait()
        listening.close()
        await server.drain()
        sweeping.cancel()
