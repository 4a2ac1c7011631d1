"""The *directory* lists the nodes of every group, from the announcements that each makes to all.

It decides only where a request is sent first, and when a spare steps in. The leader of a group is
chosen in `members.py`, from heartbeats that stay within that group.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import msgspec
from msgspec.structs import replace

from app.cluster.jetstream.connection import NatsConnection, Unavailable
from app.cluster.status import ClusterStatus, Presence

_TICK_SECONDS, _ANNOUNCE_SECONDS = 0.05, 0.5
_FORGET_SECONDS = 3600

_decode = msgspec.msgpack.Decoder(Presence).decode


class Directory:
    def __init__(self, connection: NatsConnection, status: ClusterStatus, cluster: str) -> None:
        self._connection = connection
        self._status = status
        self._subject = f"lodestore.{cluster}.nodes"
        self.listeners: dict[str, Callable[[bytes], None]] = {self._subject: self._hear}
        self.nodes: dict[str, Presence] = {}
        self._is_fresh = False
        self._whole_at = self._unable_at = monotonic()

    async def run(self, describe: Callable[[], Presence]) -> None:
        """Announce this node, regularly and whenever it changes, and publish what is heard."""
        last, due = None, 0.0
        while True:
            if (own := describe()) != last or monotonic() > due:
                last, due = own, monotonic() + _ANNOUNCE_SECONDS
                self._hear(data := msgspec.msgpack.encode(replace(own, missing=self._missing(own))))
                with suppress(Unavailable):
                    await self._connection.publish(self._subject, data)
            if self._is_fresh:
                since, self._is_fresh = monotonic() - _FORGET_SECONDS, False
                self.nodes = {url: it for url, it in self.nodes.items() if it.heard > since}
                self._status.write_nodes(list(self.nodes.values()))
            await asyncio.sleep(_TICK_SECONDS)

    def _hear(self, data: bytes) -> None:
        with suppress(msgspec.MsgspecError):
            node = replace(_decode(data), heard=monotonic())
            self.nodes[node.url], self._is_fresh = node, True

    def _missing(self, own: Presence) -> dict[str, float]:
        # A node that has lost its quorum may be the one that is cut off, so it accuses nobody.
        fellows, now = [it for it in self.nodes.values() if it.group == own.group], monotonic()
        if not own.able:
            self._unable_at = now
        if not own.able or sum(it.is_live for it in fellows) > own.tolerate:
            self._whole_at = now
        replaced = {it.replaces for it in fellows}
        lost = {
            it.url: now - max(it.heard, self._unable_at)
            for it in fellows
            if not it.is_live and it.url not in replaced
        }
        return (lost or {"": now - self._whole_at}) if own.able else {}
