"""Where a cluster keeps each collection.

A *group* is some nodes that share a log, and that each have a copy of the same data. A collection has 256
*slots*, and a hash of a document's `_id` picks its slot. Each slot belongs to one group. A group that has
some of a collection's slots, or is being given some, is a *holder* of the collection.
"""

from hashlib import blake2b
from typing import Self

from msgspec import Struct

from schemas.ordering import NETWORK_TEXT, NUMBER, OBJECT_ID, STRING, VERSION_TEXT, likely_id

MAIN = "main"
GROUP_NAME = r"^[a-z][a-z0-9-]{0,31}$"
SLOTS = 256
ALL_SLOTS = bytes(range(SLOTS))


class Placement(Struct, frozen=True):
    """What a client has asked for."""

    sharded: bool = False
    #: How many failures its groups must survive. None stands for as many as `main` does.
    tolerate: int | None = None


class Move(Struct, frozen=True):
    """Some slots on their way to another group. Their documents go in the order of their keys."""

    #: No other move in the cluster has this number.
    number: int
    source: str
    to: str
    slots: bytes


class Spread(Struct, frozen=True):
    """Which group has which of a collection's slots."""

    #: Each group's name, in order, with its slots. Those that are being moved still count as the
    #: source's.
    shares: tuple[tuple[str, bytes], ...]
    move: Move | None = None

    @classmethod
    def of(cls, shares: dict[str, bytes]) -> Self:
        return cls(tuple((name, bytes(sorted(it))) for name, it in sorted(shares.items()) if it))

    @property
    def holders(self) -> list[str]:
        names = [name for name, _ in self.shares]
        return [*names, self.move.to] if self.move and self.move.to not in names else names

    def is_moving(self, key: bytes) -> bool:
        return self.move is not None and slot_of(key) in self.move.slots

    def owner(self, key: bytes, cursor: bytes = b"") -> str:
        """Return the group that has a key, when the move has passed the keys below `cursor`."""
        if self.move and key < cursor and self.is_moving(key):
            return self.move.to
        if len(self.shares) == 1:
            return self.shares[0][0]
        slot = slot_of(key)
        return next(name for name, slots in self.shares if slot in slots)

    def settled(self) -> Self:
        """Return the spread as it will be once its move has ended."""
        if (move := self.move) is None:
            return self
        shares = {name: slots.translate(None, move.slots) for name, slots in self.shares}
        return self.of(shares | {move.to: shares.get(move.to, b"") + move.slots})


IN_MAIN = Spread(((MAIN, ALL_SLOTS),))


class Group(Struct, frozen=True):
    tolerate: int
    #: The epoch of its data. A group whose log was lost and made anew has another.
    epoch: str
    is_draining: bool = False


class Atlas(Struct, frozen=True):
    """The groups of a cluster. A catalog has one from when a second group first joins."""

    groups: dict[str, Group]
    #: The group whose catalog this is. Any but `main` has a *mirror* of the catalog of `main`.
    own: str = MAIN
    #: In a mirror, this is the revision at which the catalog of `main` became what it copies.
    version: int = 0


def slot_of(key: bytes) -> int:
    """Hash the order key of an `_id`. This is part of the data format.

    The ids that one text in a URL may stand for, such as 7 and "7", share a slot.
    """
    if key[:1] == OBJECT_ID:
        key = key[1:].hex().encode()
    elif key[:1] in (NUMBER, STRING) and not key.startswith((NETWORK_TEXT, VERSION_TEXT)):
        id = likely_id(key)
        key = str(id).encode().lower() if type(id) in (int, str) else key
    return blake2b(key, digest_size=1).digest()[0]
