"""This module lets a worker ask another worker of the same server to do something.

Each worker accepts channels on a control socket of its own, as the writer does (`channel.py`). A
frame holds a number and a question, and its answer comes back under the same number.
"""

import asyncio
import itertools
import socket
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from app.service import channel, eager
from app.service.channel import Frames
from schemas.errors import Code, Problem

Answerer = Callable[[bytes], Coroutine[Any, Any, bytes]]

_decode = msgspec.msgpack.Decoder(tuple[int, bytes]).decode


class _Link:
    def __init__(self, control_socket: socket.socket) -> None:
        self.is_lost = False
        self._waiting: dict[int, asyncio.Future[bytes]] = {}
        self._numbers = itertools.count()
        self._frames = Frames(self._received, self._lost)
        self._connected = asyncio.create_task(channel.connect(control_socket, self._frames))

    async def ask(self, question: bytes) -> bytes:
        await self._connected
        number = next(self._numbers)
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        self._frames.send([number, question])
        if self.is_lost:
            self._lost()
        return await answer

    def _received(self, _: Frames, frame: bytes) -> None:
        number, answer = _decode(frame)
        self._waiting.pop(number).set_result(answer)

    def _lost(self) -> None:
        self.is_lost = True
        while self._waiting:
            problem = Problem(
                Code.OUTCOME_UNKNOWN, "Another process of the server ended; try again."
            )
            self._waiting.popitem()[1].set_exception(problem)


class Siblings:
    """The workers of a server, as one of them sees them. They are numbered from 0."""

    def __init__(
        self, own: int, control_sockets: list[tuple[socket.socket, socket.socket]]
    ) -> None:
        self.own = own
        self.count = len(control_sockets)
        self._control_sockets = control_sockets
        self._links: dict[int, _Link] = {}

    def listen(self, answerer: Answerer) -> None:
        def received(frames: Frames, frame: bytes) -> None:
            number, question = _decode(frame)
            eager.run(answerer(question), lambda answer: frames.send([number, answer]))

        channel.Acceptor(self._control_sockets[self.own][1], received)

    async def ask(self, worker: int, question: bytes) -> bytes:
        link = self._links.get(worker)
        if link is None or link.is_lost:
            link = self._links[worker] = _Link(self._control_sockets[worker][0])
        return await link.ask(question)
