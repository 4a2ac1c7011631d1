"""This module holds the state that outlasts a command: the server's, a worker's and a connection's."""

import asyncio
import mmap
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from app.access import Grant
from app.mongo.claims import shared_table
from app.mongo.scram import Conversation, credentials_of
from app.mongo.sessions import SESSION_SLOTS, SessionTransactions
from app.service.core import Service
from app.service.siblings import Siblings
from app.settings import Settings


class SharedByWorkers:
    """Holds what the supervisor makes before it starts the workers, so that all of them have it."""

    def __init__(self, settings: Settings) -> None:
        self.scram = credentials_of(settings)
        self.started = monotonic()
        self.control_sockets = [
            socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(settings.workers)
        ]
        self.session_slots = mmap.mmap(-1, SESSION_SLOTS)
        self.claims = shared_table()


class WireServer:
    """Holds the state that all the connections of one worker share."""

    def __init__(self, service: Service, shared: SharedByWorkers, worker: int) -> None:
        self.service = service
        self.scram, self.started = shared.scram, shared.started
        self.siblings = Siblings(worker, shared.control_sockets)
        self.transactions = SessionTransactions(
            service, shared.session_slots, shared.claims, self.siblings
        )
        self.connections = 0
        #: The profiler's level, and the milliseconds that count as slow, by database.
        self.profiling: dict[str, tuple[int, int]] = {}
        #: How many commands of other workers' clients are being run here.
        self.forwarded = 0
        self._unsent: list[tuple[asyncio.Transport, Sequence[bytes]]] = []
        service.rounds.endings.append(self.flush)

    def send(self, transport: asyncio.Transport, parts: Sequence[bytes]) -> None:
        """Send a reply at the end of the round."""
        self._unsent.append((transport, parts))
        self.service.rounds.schedule()

    def flush(self) -> None:
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            for transport, parts in unsent:
                if not transport.is_closing():
                    transport.writelines(parts)


@dataclass
class Client:
    """Holds the state of one connection."""

    server: WireServer
    id: int
    address: str
    grant: Grant
    conversation: Conversation | None = None
    #: This is true if the client is connected to another worker, which has passed its command on.
    is_forwarded: bool = False
    has_left: bool = False

    async def forward(self, worker: int, body: bytes) -> bytes:
        """Have another worker answer a message for this client, and return its reply."""
        identity = self.grant.identity
        return await self.server.siblings.ask(worker, len(identity).to_bytes(1) + identity + body)
