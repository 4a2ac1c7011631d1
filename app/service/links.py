"""A *link* carries questions to another process, and their answers back, in any order.

A frame (`channel.py`) holds a number and a question, and its answer comes back under the same number.
"""

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from app.service import eager
from app.service.channel import Frames
from schemas.errors import Code, Problem

Answerer = Callable[[bytes], Coroutine[Any, Any, bytes]]

_decode = msgspec.msgpack.Decoder(tuple[int, bytes]).decode


class Link:
    """The end that asks. It may be used once its `frames` are connected."""

    def __init__(self) -> None:
        self.is_lost = False
        self.frames = Frames(self._received, self._lost)
        self.waiting: dict[int, asyncio.Future[bytes]] = {}
        self.answered = 0
        self._numbers = itertools.count(1)

    def ask(self, question: bytes) -> "asyncio.Future[bytes]":
        number = next(self._numbers)
        answer = self.waiting[number] = asyncio.get_running_loop().create_future()
        self.frames.send([number, question])
        if self.is_lost:
            self._lost()
        return answer

    def tell(self, question: bytes) -> None:
        """Send a question whose answer is not wanted."""
        self.frames.send([0, question])

    def _received(self, _: Frames, frame: bytes) -> None:
        number, answer = _decode(frame)
        self.answered += 1
        if (waiting := self.waiting.pop(number, None)) and not waiting.done():
            waiting.set_result(answer)

    def _lost(self) -> None:
        self.is_lost = True
        while self.waiting:
            if not (waiting := self.waiting.popitem()[1]).done():
                detail = "Another process ended, or fell silent, before it answered; try again."
                waiting.set_exception(Problem(Code.OUTCOME_UNKNOWN, detail))


def answering(answerer: Answerer) -> Callable[[Frames, bytes], None]:
    """Return what the other end does with each frame. An empty answer to `Link.tell` is not sent."""

    def received(frames: Frames, frame: bytes) -> None:
        number, question = _decode(frame)
        eager.run(
            answerer(question), lambda it: frames.send([number, it]) if number or it else None
        )

    return received
