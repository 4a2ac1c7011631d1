"""Who else is there, by their heartbeats. A wrong opinion here costs time, and never data."""

from hashlib import sha256
from time import monotonic

from msgspec import Struct

#: A member that has been silent for this long is passed over.
_SILENCE_SECONDS = 2
#: And after this long it is no longer listed.
_FORGET_SECONDS = 3600


class Member(Struct, frozen=True):
    url: str
    #: With the cluster's key, it opens the member's snapshot.
    ticket: str
    #: Shows whether another member has the same key.
    proof: str
    position: int
    revision: int
    #: Whether it has a quorum, and has caught up.
    able: bool
    #: Whether it cannot apply the log, and whether it is fetching a peer's copy instead.
    stuck: bool
    fetching: bool
    #: It is about to be silent for up to this many seconds more than usual, while it works.
    busy: float


def name_of(url: str) -> str:
    """Return a member's name in a subject."""
    return sha256(url.encode()).hexdigest()[:16]


class Members:
    def __init__(self) -> None:
        self._heard: dict[str, tuple[Member, float]] = {}

    def hear(self, member: Member) -> None:
        self._heard[member.url] = member, monotonic()

    def within(self, seconds: float = _SILENCE_SECONDS) -> list[Member]:
        """Return those that were heard in the last `seconds`, in the order of their URLs."""
        since = monotonic() - seconds
        heard = (member for member, time in self._heard.values() if time + member.busy > since)
        return sorted(heard, key=lambda member: member.url)

    def known(self) -> list[Member]:
        since = monotonic() - _FORGET_SECONDS
        self._heard = {url: heard for url, heard in self._heard.items() if heard[1] > since}
        return self.within(_FORGET_SECONDS)

    def leader(self) -> Member | None:
        """Return the one that executes writes. If two do at once, one's record is refused."""
        return next((member for member in self.within() if member.able), None)
