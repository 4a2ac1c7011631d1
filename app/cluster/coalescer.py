"""One run of some work, shared by all who asked for it before it began."""

import asyncio
from collections.abc import Awaitable, Callable


class Coalescer:
    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        self._work = work
        self._waiting: list[asyncio.Future[Exception | None]] = []
        self._runner: asyncio.Task[None] | None = None

    async def join(self) -> None:
        """Return after a run that began after this call, or raise what it raised."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(future)
        if self._runner is None:
            self._runner = asyncio.create_task(self._run())
        if error := await future:
            raise error

    async def _run(self) -> None:
        while waiting := self._waiting:
            self._waiting, outcome = [], None
            try:
                await self._work()
            except Exception as error:
                outcome = error
            for future in waiting:
                if not future.done():
                    future.set_result(outcome)
        self._runner = None
