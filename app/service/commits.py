"""This module lets change feeds wait for the next commit.

While any feed is waiting, one task in the worker polls LMDB's last transaction id. The writer
notifies nobody, so no number of listeners can slow it down.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from storage.engine.store import Store

_POLL_SECONDS = 0.01
_GROUPS_SECONDS = 0.1


class Commits:
    def __init__(self, store: Store, is_grouped: Callable[[], bool]) -> None:
        self._is_grouped = is_grouped
        self._store = store
        self._next: asyncio.Task[None] | None = None
        #: This is set when the process is shutting down, so that the change feeds end.
        self.closing = False
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    def turn(self, collection: str) -> asyncio.Lock:
        """Feeds read one at a time, so that one large change is not in memory once for each of them.

        With groups, only those of one collection do, since another's may be waiting for a lost group.
        """
        return self._turns.setdefault(collection if self._is_grouped() else "", asyncio.Lock())

    def latest(self) -> int:
        return self._store.environment.last_commit()

    async def wait(self, seen: int, seconds: float) -> None:
        """Wait until there is a commit later than `seen`, or until `seconds` have passed."""
        if self._is_grouped():  # The commit may be another group's.
            await asyncio.sleep(min(seconds, _GROUPS_SECONDS))
        elif self.latest() == seen:
            if self._next is None or self._next.done():
                self._next = asyncio.create_task(self._watch(seen))
            await asyncio.wait([self._next], timeout=seconds)

    async def _watch(self, seen: int) -> None:
        while self.latest() == seen and not self.closing:
            await asyncio.sleep(_POLL_SECONDS)
