"""This module tracks the members of this node's group by their heartbeats.

A wrong belief about a member can delay requests, but can never lose data.
"""

from hashlib import sha256
from time import monotonic

from msgspec import Struct

from app.cluster.status import SILENCE_SECONDS
from storage.engine.environment import FORMAT

#: A member that has been silent for this long is no longer listed at all.
_FORGET_SECONDS = 3600


class Member(Struct, frozen=True):
    """A heartbeat, in which a node reports its own state to the other nodes."""

    url: str
    #: The ticket is random text. Signed with the cluster's key, it authorizes fetching this
    #: member's snapshot.
    ticket: str
    #: The proof lets another member check that both have the same cluster key.
    proof: str
    position: int
    revision: int
    #: A member is able to lead if it has a quorum and has caught up.
    able: bool
    #: A member is stuck if it cannot apply the log, and fetching while it downloads a peer's copy.
    stuck: bool
    fetching: bool
    #: The member is about to do slow work, and may be silent for this many extra seconds.
    busy: float
    #: The position of its last checkpoint. After a power cut, it needs the log from there on.
    durable: int = 0
    #: The format of its data. Members of different formats cannot work together.
    format: int = 1


def name_of(url: str) -> str:
    """Return the name that stands for a member in NATS subjects."""
    return sha256(url.encode()).hexdigest()[:16]


class Members:
    """Keeps the latest heartbeat of each member, and chooses the leader from them."""

    def __init__(self) -> None:
        self._heard: dict[str, tuple[Member, float]] = {}

    def hear(self, member: Member) -> None:
        self._heard[member.url] = member, monotonic()

    def within(self, seconds: float = SILENCE_SECONDS) -> list[Member]:
        """Return the members that were heard in the last `seconds`, in the order of their URLs."""
        since = monotonic() - seconds
        heard = (member for member, time in self._heard.values() if time + member.busy > since)
        return sorted(heard, key=lambda member: member.url)

    def known(self) -> list[Member]:
        since = monotonic() - _FORGET_SECONDS
        self._heard = {url: heard for url, heard in self._heard.items() if heard[1] > since}
        return self.within(_FORGET_SECONDS)

    def is_leader(self, url: str) -> bool:
        return (leader := self.leader()) is not None and leader.url == url

    def leader(self) -> Member | None:
        """Return the member that executes writes: the first live one that is able to.

        If two members both believe that they lead, the log refuses the record of one of them.
        """
        return next(
            (member for member in self.within() if member.able and member.format == FORMAT), None
        )
