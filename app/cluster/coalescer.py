"""This module lets many callers share one run of an asynchronous function."""

import asyncio
from collections.abc import Awaitable, Callable


class Coalescer:
    """Runs `work` once for all the callers that were waiting when the run began."""

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        self._work = work
        self._waiting: list[asyncio.Future[Exception | None]] = []
        self._runner: asyncio.Task[None] | None = None

    async def join(self) -> None:
        """Wait for a run of the work that begins after this call, and raise any error from it."""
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
