"""Small questions for one group travel together, since a message costs more than the work in it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")

_BATCH_BYTES = 256 << 10


class Batches(Generic[Q, A]):
    """Gathers the questions of one pass of the event loop. `send` answers them, in their order."""

    def __init__(self, send: Callable[[list[Q]], Awaitable[list[A]]]) -> None:
        self._send = send
        self._open: list[tuple[Q, asyncio.Future[A]]] = []
        self._bytes = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def ask(self, question: Q, size: int) -> A:
        if not self._open or self._bytes + size > _BATCH_BYTES:
            self._open, self._bytes = [], 0
            self._tasks.add(task := asyncio.create_task(self._run(self._open)))
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        self._open.append((question, future))
        self._bytes += size
        return await future

    async def _run(self, batch: list[tuple[Q, "asyncio.Future[A]"]]) -> None:
        if batch is self._open:
            self._open = []
        try:
            answers = await self._send([question for question, _ in batch])
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
