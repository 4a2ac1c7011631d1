"""The line in which moves and backups wait for their holds, ahead of all writes.

Busy writers would otherwise starve them. Writes form no line themselves: under too much load, each would
then wait until its client had given up. The line is in the writer's memory alone, since it decides only
who goes first.
"""

from collections.abc import Iterable
from time import monotonic

#: A waiter that has not asked again for this long loses its place.
_PATIENCE_SECONDS = 1.5


class Line:
    def __init__(self) -> None:
        #: What each waiter wants and when it last asked, by its id, in the order of arrival.
        self._waiters: dict[bytes, tuple[set[int], float]] = {}

    def join(self, id: bytes, collections: Iterable[int]) -> None:
        self._waiters[id] = set(collections), monotonic()

    def leave(self, id: bytes) -> None:
        self._waiters.pop(id, None)

    def is_next(self, id: bytes, collections: Iterable[int]) -> bool:
        """Whether nobody ahead wants one of the collections. The whole line is ahead of an outsider."""
        for other, (wanted, asked) in list(self._waiters.items()):
            if other == id:
                break
            if monotonic() - asked > _PATIENCE_SECONDS:
                self.leave(other)
            elif not wanted.isdisjoint(collections):
                return False
        return True
