"""This module lets a worker ask another worker of the same server to do something.

Each worker accepts links on a control socket of its own, as the writer accepts channels.
"""

import asyncio
import socket

from app.service import channel
from app.service.links import Answerer, Link, answering


class Siblings:
    """The workers of a server, as one of them sees them. They are numbered from 0."""

    def __init__(
        self, own: int, control_sockets: list[tuple[socket.socket, socket.socket]]
    ) -> None:
        self.own = own
        self.count = len(control_sockets)
        self._control_sockets = control_sockets
        self._links: dict[int, tuple[Link, asyncio.Task[None]]] = {}

    def listen(self, answerer: Answerer) -> None:
        channel.Acceptor(self._control_sockets[self.own][1], answering(answerer))

    async def ask(self, worker: int, question: bytes) -> bytes:
        if worker not in self._links or self._links[worker][0].is_lost:
            link = Link()
            connecting = channel.connect(self._control_sockets[worker][0], link.frames)
            self._links[worker] = link, asyncio.create_task(connecting)
        link, connected = self._links[worker]
        await connected
        return await link.ask(question)
