"""This module keeps a client's cursors and transactions between its commands."""

from collections.abc import Callable, Hashable
from time import monotonic
from typing import Generic, TypeVar

from schemas.errors import Code, Problem

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_BYTES = 512 << 20
_ENTRY_BYTES = 2048


class Leases(Generic[K, V]):
    """A map whose entries expire at their deadlines, and whose total size is limited."""

    def __init__(self, what: str, dropped: Callable[[V], None] = lambda value: None) -> None:
        """`dropped` is called with each value that is dropped, replaced or has no room."""
        self._dropped = dropped
        self._what = what
        self._held: dict[K, tuple[V, float, int]] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._held)

    def get(self, key: K) -> V | None:
        held = self._held.get(key)
        return held[0] if held and held[1] > monotonic() else None

    def put(self, key: K, value: V, deadline: float, size: int) -> None:
        if held := self._held.pop(key, None):
            self._bytes -= held[2]
            if held[0] is not value:
                self._dropped(held[0])
        if self._bytes + size > _MAX_BYTES:
            self._dropped(value)
            raise Problem(Code.OVERLOADED, f"Too many {self._what} are open; try again.")
        self._held[key] = value, deadline, size + _ENTRY_BYTES
        self._bytes += size + _ENTRY_BYTES

    def drop(self, key: K) -> None:
        if held := self._held.pop(key, None):
            self._bytes -= held[2]
            self._dropped(held[0])

    def items(self) -> list[tuple[K, V]]:
        return [(key, held[0]) for key, held in self._held.items()]

    def sweep(self) -> None:
        now = monotonic()
        for key in [key for key, held in self._held.items() if held[1] <= now]:
            self.drop(key)
