"""A *listener* follows the changes of a collection, or of many, in every group that holds them.

It has a feed in `main`, whose journal says which groups those are, and one in each of them. Its token is
that of `main`, and then `~`, a name, `.` and a token for each other group. The events of one document
come in order, even when it moves, because a feed stops where documents arrive until their source's has
caught up.
"""

from copy import deepcopy
from typing import NamedTuple

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.placement import MAIN
from storage.engine.store import Snapshot
from storage.read.changes import Event, Feed, WideFeed, revision_before, revision_before_mirror


class Subject(NamedTuple):
    """A collection or, if `is_wide`, all those of a database. With no name, all the server's."""

    name: str | None
    is_wide: bool = False


class Moment(NamedTuple):
    """The arguments of `revision_before`."""

    second: int
    low_bits: int


class _Read(NamedTuple):
    feed: Feed
    events: list[Event]
    #: The version of the group's catalog, and the holders that it names.
    version: int
    holders: set[str]


class Listener:
    def __init__(self, snapshot: Snapshot, subject: Subject, start: str | Moment | None) -> None:
        """Start just after a token, at a moment, or else now."""
        self.subject = subject
        #: Whether the last read reached the end of every journal, and whether another would find
        #: nothing yet.
        self.current = self.is_waiting = False
        if isinstance(start, str):
            first, *others = start.split("~")
            tokens = {MAIN: first} | dict(it.partition(".")[::2] for it in others)
            known = snapshot.catalog.atlas.groups if snapshot.catalog.atlas else [MAIN]
            if unknown := tokens.keys() - known:
                snapshot.ask(MAIN, _open, subject, first)  # This refuses a token of other data.
                raise Problem(
                    Code.BAD_PARAMETER, f"There is no group {show(min(unknown))}.", path="after"
                )
            self._feeds = {
                name: snapshot.ask(name, _open, subject, it) for name, it in tokens.items()
            }
            return
        if start and snapshot.catalog.atlas:  # Its low bits are a revision of any of the groups.
            start = Moment(start.second, 0)
        self._feeds = {MAIN: (main := snapshot.ask(MAIN, _open, subject, start))}
        for name in sorted(snapshot.ask(MAIN, _holders, main) - {MAIN}):
            self._feeds[name] = snapshot.ask(name, _open, subject, start)

    @property
    def token(self) -> str:
        return _token({name: feed.token for name, feed in self._feeds.items()})

    @property
    def ended(self) -> bool:
        return self._feeds[MAIN].ended

    def end(self) -> int:
        """Give no more events, and return the revision that `main` has reached."""
        self._feeds[MAIN].ended = True
        return self._feeds[MAIN].revision

    def read(self, snapshot: Snapshot) -> list[Event]:
        """Return the next few events, and move past them."""
        if len(self._feeds) == 1 and not snapshot.catalog.atlas:
            events = (main := self._feeds[MAIN]).read(snapshot)
            self.current = self.is_waiting = main.current
            return events
        feeds = deepcopy(self._feeds)  # A failure must lose nothing.
        events, has_moved, is_behind, latest = list[Event](), False, False, 0
        for name in list(feeds):
            before = feeds[name].revision
            found = self._step(snapshot, feeds, name, events)
            has_moved |= found.feed.revision > before
            if name == MAIN:
                latest = found.version
            elif found.feed.current and found.version < latest:
                is_behind = True
            elif found.feed.current and name not in found.holders:
                del feeds[name]
        main = feeds[MAIN]
        if main.obstacle and main.obstacle.joining:
            for name in main.obstacle.joining:
                feeds[name] = snapshot.ask(name, _join, self.subject, main.revision + 1)
            has_moved = True
        elif main.obstacle and not (has_moved or is_behind):
            self._step(snapshot, feeds, MAIN, events, main.revision + 1)
            has_moved = True
        self._feeds = feeds
        self.current = all(it.current for it in feeds.values())
        self.is_waiting = self.current or not has_moved
        return events

    def _step(
        self,
        snapshot: Snapshot,
        feeds: dict[str, Feed],
        name: str,
        events: list[Event],
        cleared: int = 0,
    ) -> _Read:
        passed = {name: feed.revision for name, feed in feeds.items()}
        found = snapshot.ask(name, _read, feeds[name], passed, cleared)
        feeds[name] = found.feed
        tokens = {name: feed.token for name, feed in feeds.items()}
        events += (it._replace(token=_token(tokens | {name: it.token})) for it in found.events)
        return found


def _token(tokens: dict[str, str]) -> str:
    return tokens[MAIN] + "".join(f"~{name}.{it}" for name, it in tokens.items() if name != MAIN)


def _open(snapshot: Snapshot, subject: Subject, start: str | int | Moment | None) -> Feed:
    after = revision_before(snapshot, *start) if isinstance(start, Moment) else start
    if subject.is_wide:
        return WideFeed(snapshot, subject.name, after)
    return Feed(snapshot, subject.name or "", after)


def _join(snapshot: Snapshot, subject: Subject, version: int) -> Feed:
    return _open(snapshot, subject, revision_before_mirror(snapshot, version))


def _holders(snapshot: Snapshot, feed: Feed) -> set[str]:
    return feed.holders(snapshot) | feed.former_holders(snapshot)


def _read(snapshot: Snapshot, feed: Feed, passed: dict[str, int], cleared: int) -> _Read:
    events = feed.read(snapshot, passed, cleared)
    return _Read(feed, events, snapshot.catalog.version, feed.holders(snapshot))
