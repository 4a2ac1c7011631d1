"""Which open transaction has written a document, so that a rival can fail at its own write.

The table is a hash table in memory that the workers share, with one claim in each slot and no lock. It
may miss a rival, as when two documents share a slot. That is safe, because each commit is still checked.
"""

import mmap
import secrets
import struct
from time import monotonic

#: A slot holds the hash of a document's name, the number of its transaction, and that one's deadline.
_SLOT = struct.Struct("qQd")
_SLOTS = 1 << 16


def shared_table() -> mmap.mmap:
    """The workers are forked after this is called, so they also share the seed of `hash`."""
    return mmap.mmap(-1, _SLOTS * _SLOT.size)


class Claims:
    """The claims of one transaction. They lapse at its deadline, even if its worker dies."""

    def __init__(self, table: mmap.mmap, deadline: float) -> None:
        self._table, self._deadline = table, deadline
        self._owner = secrets.randbits(64)
        self._offsets: list[int] = []

    def take(self, collection: str, key: bytes) -> bool:
        """Claim a document, or return False if another transaction has."""
        wanted = hash((collection, key))
        offset = wanted % _SLOTS * _SLOT.size
        held, owner, deadline = _SLOT.unpack_from(self._table, offset)
        if deadline > monotonic():
            return bool(held != wanted or owner == self._owner)
        _SLOT.pack_into(self._table, offset, wanted, self._owner, self._deadline)
        self._offsets.append(offset)
        return True

    def release(self) -> None:
        while self._offsets:
            if _SLOT.unpack_from(self._table, offset := self._offsets.pop())[1] == self._owner:
                _SLOT.pack_into(self._table, offset, 0, 0, 0)
