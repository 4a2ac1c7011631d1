"""This module holds the monitor, which does a node's background work in a cluster."""

import asyncio
import logging
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any

from app.admin.damage import Damage
from app.cluster import snapshots
from app.cluster.jetstream import retiring
from app.cluster.jetstream.connection import Unavailable
from app.cluster.jetstream.log import Log, stream_of
from app.cluster.members import Member, Members
from app.cluster.quorum import Quorum
from app.cluster.replica import Replica
from app.cluster.status import ClusterStatus
from app.settings import Settings
from schemas.api.cluster import ClusterState, LogReplica, LogState, MemberState
from schemas.errors import Failure
from storage.engine.environment import FORMAT
from storage.write.commands.groups import groups_in_use

_ROUND_SECONDS = 0.25
_INSPECT_SECONDS = 1
#: The monitor waits this long before it fetches a copy, because another replica of the log may have
#: the messages that the first one lacked.
_FAULT_SECONDS = 1.5
_FETCH_PAUSE_SECONDS = 2
#: The peers may be damaged too, so the pause between attempts to replace a damaged copy doubles.
_MENDING_SECONDS, _MAX_PATIENCE_SECONDS = 3, 600
#: The log is not trimmed past a member's position until the member has been silent for this long.
_GRACE_SECONDS = 10
#: A replica of the log is taken to be down if the log's leader has not heard it for this long.
_REPLICA_NANOSECONDS = 3e9

_logger = logging.getLogger("lodestore")


class Monitor:
    """Publishes the cluster status, trims the log, and replaces this copy or a lost NATS server."""

    def __init__(
        self,
        settings: Settings,
        status: ClusterStatus,
        damage: Damage,
        log: Log,
        replica: Replica,
        quorum: Quorum,
        members: Members,
    ) -> None:
        self._settings = settings
        self._status = status
        self._damage = damage
        self._log = log
        self._replica = replica
        self._quorum = quorum
        self._members = members
        self._stream: LogState | None = None
        #: Each entry is a time, and a position that enough nodes had applied by that time.
        self._held: deque[tuple[float, int]] = deque()
        #: When each of the log's NATS servers was last known to be heard by the log's leader.
        self._heard: dict[str, float] = {}
        self.fetching = False
        self.cluster = ""
        self.survivable = 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._inspect())
            tasks.create_task(self._mend())
            tasks.create_task(self._replace_servers())
            tasks.create_task(self._replace_if_damaged())
            while True:
                self.publish()
                await asyncio.sleep(_ROUND_SECONDS)

    def publish(self) -> None:
        members, live = self._members.known(), self._members.within()
        leader, stream = self._members.leader(), self._stream
        newest = max((member.revision for member in members), default=0)
        spare_nodes = sum(member.able for member in live) - 1
        current = sum(replica.current for replica in stream.replicas) if stream else 0
        tolerate = self._settings.tolerate
        self.survivable = max(min(spare_nodes, current - tolerate - 1), 0) * self._quorum.held
        state = ClusterState(
            group=self._settings.group,
            cluster=self.cluster or self._replica.state.cluster or None,
            tolerate=tolerate,
            quorum=self._quorum.held,
            survivable=self.survivable,
            fault=self._replica.fault,
            log=stream,
            members=[
                MemberState(
                    url=member.url,
                    position=member.position,
                    revision=member.revision,
                    lag=newest - member.revision,
                    live=member in live,
                    self=member.url == self._status.url,
                    leads=member is leader,
                )
                for member in members
            ],
        )
        self._status.write(state)

    async def _inspect(self) -> None:
        while True:
            try:
                info = await self._log.describe()
            except Unavailable:
                info = None
            ours = info and info["config"].get("metadata", {}).get("cluster") == self._log.cluster
            self._stream = _log_state(info) if info and ours else None
            if info and self._stream:
                peers, now = info.get("cluster", {}).get("replicas") or (), monotonic()
                self._heard = {
                    it["name"]: now if _is_heard(it) else self._heard.get(it["name"], now)
                    for it in peers
                }
                with suppress(Unavailable):
                    await self._trim(self._stream)
            else:  # No server counts as lost while this node cannot hear of any.
                self._heard = {}
            await asyncio.sleep(_INSPECT_SECONDS)

    async def _trim(self, stream: LogState) -> None:
        """Delete the old part of the log, which enough nodes have applied.

        The log is cut at a member's position, which is always the sequence of a record. So the
        newest record always stays, and the next append can be checked against it.
        """
        settings, members = self._settings, self._members.within(_GRACE_SECONDS)
        positions = [member.durable for member in members if member.fetching or not member.stuck]
        if len(positions) > settings.tolerate:
            self._held.append((monotonic(), min(positions)))
        keep, due = 0, monotonic() - settings.cluster_log_seconds
        while self._held and (self._held[0][0] <= due or stream.bytes > settings.log_bytes):
            keep = self._held.popleft()[1]
        keep = min(keep, *positions) if len(positions) > settings.tolerate else 0
        # The live member with the lowest URL trims. The leader cannot be given this task, because
        # there is no leader while NATS is out of space.
        if keep > stream.first and all(m.url >= self._status.url for m in self._members.within()):
            await self._log.trim(keep)

    async def _replace_servers(self) -> None:
        """Retire a NATS server that has been lost for long, so that a spare server takes its replicas."""
        settings, told = self._settings, ""
        while True:
            await asyncio.sleep(_INSPECT_SECONDS)
            lost = [
                name
                for name, at in self._heard.items()
                if monotonic() > at + settings.replace_seconds
            ]
            if not (lost and self._stream and self._members.is_leader(self._status.url)):
                continue
            catalog = self._replica.store.last_catalog
            streams = list(map(stream_of, groups_in_use(catalog))) if catalog else []
            try:
                if not settings.nats_system:
                    raise Failure("This node lacks the setting nats_system.")
                _logger.warning(
                    "%s",
                    await retiring.retire(
                        lost[0], settings.nats_system, settings.cluster_ca, streams
                    ),
                )
            except Failure as failure:
                news = f"The NATS server {lost[0]!r} is lost, and cannot be replaced. {failure}"
                if news != told:
                    _logger.warning("%s", told := news)

    async def _mend(self) -> None:
        """Fetch a peer's copy whenever the log cannot bring this node's copy up to date."""
        replica, since, told = self._replica, monotonic(), None
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            if replica.fault and replica.fault != told:
                _logger.warning("%s", told := replica.fault)
            empty = not replica.state.revision
            if not (replica.needs_copy or not replica.state.cluster):
                since = monotonic()
            elif empty or monotonic() > since + _FAULT_SECONDS:
                await self._fetch(-1 if empty else replica.state.position)

    async def _replace_if_damaged(self) -> None:
        """Fetch a peer's copy if this one has damage that the writer does not soon mend."""
        since, patience = monotonic(), _MENDING_SECONDS
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            if self._replica.needs_copy or not self._damage.read().faults:
                since, patience = monotonic(), _MENDING_SECONDS
            elif monotonic() > since + patience:
                await self._fetch(self._replica.state.position - 1)
                since, patience = monotonic(), min(2 * patience, _MAX_PATIENCE_SECONDS)

    async def _fetch(self, beyond: int) -> None:
        peers = [
            member
            for member in self._members.within()
            if member.url != self._status.url
            and member.revision
            and member.position > beyond
            and member.format == FORMAT
        ]
        for peer in sorted(peers, key=lambda member: (member.stuck, -member.position)):
            if self.fetching:
                return
            _logger.info("Fetching a copy of the data from %s.", peer.url)
            self.fetching = True
            try:
                await self._while_heard(
                    peer, snapshots.fetch(self._settings, peer, self._log.cluster, beyond)
                )
            except Failure as failure:
                _logger.warning("%s", failure)
                self.fetching = False
                await asyncio.sleep(_FETCH_PAUSE_SECONDS)
            else:
                raise snapshots.Fetched

    async def _while_heard(self, peer: Member, work: Coroutine[Any, Any, None]) -> None:
        """Run `work`, and cancel it if the peer's heartbeats stop.

        A peer sends no bytes while it makes its copy, so only its heartbeats show that it is alive.
        """
        task = asyncio.create_task(work)
        try:
            while not task.done():
                if all(member.url != peer.url for member in self._members.within(_GRACE_SECONDS)):
                    raise Failure(f"{peer.url} fell silent while its copy was being fetched.")
                await asyncio.wait([task], timeout=_ROUND_SECONDS)
        finally:
            task.cancel()
        task.result()


def _is_heard(peer: dict[str, Any]) -> bool:
    return 0 < peer.get("active", 0) < _REPLICA_NANOSECONDS and not peer.get("offline")


def _log_state(info: dict[str, Any]) -> LogState:
    group, state = info.get("cluster", {}), info["state"]
    leader = group.get("leader")
    replicas = [LogReplica(name=leader or "", current=True)] if leader or not group else []
    for peer in group.get("replicas") or ():
        replicas.append(LogReplica(name=peer["name"], current=_is_heard(peer) and peer["current"]))
    return LogState(
        first=state["first_seq"],
        last=state["last_seq"],
        bytes=state["bytes"],
        leader=leader,
        replicas=sorted(replicas, key=lambda replica: replica.name),
    )
