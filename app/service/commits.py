"""Waiting for the next commit.

One task in a worker looks at the map while anybody is waiting. The writer tells nobody, so no number
of listeners can delay it.
"""

import asyncio

from storage.engine.store import Store

_POLL_SECONDS = 0.01


class Commits:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._next: asyncio.Task[None] | None = None
        #: Set when the worker is draining, so that those who would wait for ever leave.
        self.closing = False

    def latest(self) -> int:
        return self._store.environment.last_commit()

    async def wait(self, seen: int, seconds: float) -> None:
        """Return after a commit later than `seen`, or after `seconds`."""
        if self.latest() == seen:
            if self._next is None or self._next.done():
                self._next = asyncio.create_task(self._watch(seen))
            await asyncio.wait([self._next], timeout=seconds)

    async def _watch(self, seen: int) -> None:
        while self.latest() == seen and not self.closing:
            await asyncio.sleep(_POLL_SECONDS)
