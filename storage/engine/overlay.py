"""Changes held in memory, on top of an LMDB read transaction.

`Overlay` stands in for a py-lmdb write transaction, and has the part of its interface that the engine
and the kernels use. So all of the engine can write through it, and then read its own writes.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_Entry = tuple[bytes, memoryview]


class _Changes:
    """The changes to one table. A deleted key has the value None."""

    def __init__(self) -> None:
        self.values: dict[bytes, memoryview | None] = {}
        #: The keys whose values are not None, in order.
        self.keys: list[bytes] = []


class Overlay:
    def __init__(self, base: Any) -> None:
        self._base = base
        self._changes: defaultdict[object, _Changes] = defaultdict(_Changes)
        self.abort, self.id = base.abort, base.id

    def get(self, key: bytes, default: None, table: object) -> Any:
        values = self._changes[table].values
        return values[key] if key in values else self._base.get(key, default, table)

    def put(
        self, key: bytes, value: bytes, _dup: bool, _over: bool, _last: bool, table: object
    ) -> None:
        changes = self._changes[table]
        if changes.values.get(key) is None:
            insort(changes.keys, key)
        changes.values[key] = memoryview(bytes(value))

    def delete(self, key: bytes, _value: bytes, table: object) -> None:
        changes = self._changes[table]
        if changes.values.get(key) is not None:
            del changes.keys[bisect_left(changes.keys, key)]
        changes.values[key] = None

    def cursor(self, table: object) -> "_Cursor":
        return _Cursor(self._base.cursor(table), self._changes[table])


class _Cursor:
    """Each step is a new seek, so a change between two steps is always seen."""

    def __init__(self, base: Any, changes: _Changes) -> None:
        self._base = base
        self._changes = changes
        self._entry: _Entry | None = None

    def set_range(self, key: bytes) -> bool:
        return self._forward(key, self._base.set_range(key))

    def next(self) -> bool:
        key, base = self.key().tobytes(), self._base
        return self._forward(
            key + b"\0", base.set_range(key) and (base.key() != key or base.next())
        )

    def key(self) -> memoryview:
        return memoryview(self._entry[0] if self._entry else b"")

    def item(self) -> tuple[memoryview, memoryview]:
        assert self._entry is not None
        return memoryview(self._entry[0]), self._entry[1]

    def iternext(self) -> Iterator[tuple[memoryview, memoryview]]:
        while self._entry:
            yield self.item()
            self.next()

    def _forward(self, least: bytes, found: bool) -> bool:
        """Move to the lesser of the base's entry and the first changed one from `least` on."""
        base, keys, values = self._base, self._changes.keys, self._changes.values
        place = bisect_left(keys, least)
        own = keys[place] if place < len(keys) else None
        while found and (key := base.key().tobytes()) in values and (own is None or key < own):
            found = base.next()
        if found and (own is None or key < own):
            self._entry = self._base.key().tobytes(), self._base.value()
        elif own is not None and (value := self._changes.values[own]) is not None:
            self._entry = own, value
        else:
            self._entry = None
        return self._entry is not None
