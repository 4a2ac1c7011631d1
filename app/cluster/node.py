"""This module is the part of the writer process that makes writes durable in a cluster.

A batch of requests from a worker becomes a *submission*. The node offers the submission to the
leader, and again to any later leader, until a record in the log answers it. A leader first checks
that no earlier record answers the submission, so it is applied once however often it is offered.
"""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from app.admin import folder
from app.admin.damage import Damage
from app.cluster import joining, spare
from app.cluster.directory import Directory
from app.cluster.jetstream.connection import NatsConnection, Unavailable
from app.cluster.jetstream.log import Log, transfer_seconds
from app.cluster.members import Member, Members
from app.cluster.monitor import Monitor
from app.cluster.preflight import check_peers, trust
from app.cluster.proposer import Proposer
from app.cluster.quorum import Quorum
from app.cluster.records import Submission
from app.cluster.replica import Replica
from app.cluster.status import ClusterStatus, Presence, key_proof
from app.cluster.transport import PeerTransport
from app.metrics import Metrics
from app.settings import Settings
from schemas.errors import Code, Problem
from schemas.placement import MAIN
from storage.engine.environment import FORMAT
from storage.write import maintenance
from storage.write.batch import WriteRequest
from storage.write.commands.maintenance import Maintain
from storage.write.commands.target import Ping
from storage.write.outcomes import Outcome, Refusal, Result, decode_outcomes
from storage.write.store import WritableStore

_TICK_SECONDS = 0.05
_HEARTBEAT_SECONDS = 0.3
_REOFFER_SECONDS = 1
#: A member waits this long for NATS. Then it reports that it is ready, if only for local reads.
_START_SECONDS = 5
#: Barriers can be trimmed only once a record follows them, so an idle cluster appends an empty
#: record after this many barriers.
_MAX_BARRIERS = 2000

_UNKNOWN = Refusal(
    Code.OUTCOME_UNKNOWN,
    "The cluster did not confirm the write in time, so it may or may not be applied. "
    "Retry it with an Idempotency-Key, or read to find out.",
    {},
)
_logger = logging.getLogger("lodestore")


class Node:
    """Runs one member of a cluster, and takes each of its requests through the log to an answer."""

    def __init__(
        self,
        store: WritableStore,
        settings: Settings,
        metrics: Metrics,
        status: ClusterStatus,
        damage: Damage,
    ) -> None:
        self._settings = settings
        self._status = status
        self._proof = key_proof(settings, status.ticket)
        self._connection = NatsConnection(settings.cluster, trust(settings))
        self._log = Log(self._connection, settings.group)
        self._replica = Replica(store, self._log, self._answered)
        self.lock = self._replica.lock
        self._quorum = Quorum(self._log, self._replica, settings.quorum_seconds)
        self._proposer = Proposer(self._log, self._replica, self._quorum, metrics)
        self._members = Members()
        self._transport = PeerTransport(self._connection, self._log, status.url)
        self._monitor = Monitor(
            settings, status, damage, self._log, self._replica, self._quorum, self._members
        )
        self._waiting: dict[bytes, asyncio.Future[list[Outcome]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._behind = asyncio.Event()
        self._replaces = post.replaces if (post := spare.post_of(settings)) else None

    def submit(self, requests: list[WriteRequest], answer: Callable[[list[Outcome]], None]) -> None:
        async def see_through() -> None:
            reads = all(type(request.command) is Ping for request in requests)
            try:
                answer(await (self._read(len(requests)) if reads else self._write(requests)))
            except Exception:
                _logger.exception("A frame of requests failed.")
                answer([_UNKNOWN] * len(requests))

        task = asyncio.create_task(see_through())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def run(self, ready: Callable[[], None]) -> None:
        replica, started = self._replica, asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._report(started, ready))
            self._monitor.publish()
            self._log.cluster, self._monitor.cluster = await joining.join(
                self._settings, self._connection, self._log, replica
            )
            directory = Directory(self._connection, self._status, self._monitor.cluster)
            self._connection.listen(
                self._transport.listeners(self._heard, self._proposer.accept) | directory.listeners
            )
            await self._check_peers()
            tasks.create_task(self._beat())
            tasks.create_task(directory.run(self._presence))
            tasks.create_task(self._monitor.run())
            if not replica.state.cluster:  # The monitor must first fetch a peer's copy.
                return
            for work in (self._quorum.watch(), self._proposer.run(self._notify), self._follow()):
                tasks.create_task(work)
            while not (self._quorum.held and replica.state.revision):
                # The first write of any other group is its mirror, which a worker fetches.
                if self._quorum.held and self._settings.group == MAIN:
                    await self._write([folder.FIRST_REQUEST])
                await asyncio.sleep(_TICK_SECONDS)
            started.set()

    async def maintain(self) -> bool:
        replica = self._replica
        leads = self._members.is_leader(self._status.url)
        async with self.lock:
            worked = maintenance.step(replica.store, with_effects=False)
            with_effects = leads and maintenance.has_effects(replica.store)
        # A member fetches only a copy that is ahead of its own. So if a member is stuck at the last
        # record, the leader appends another.
        stuck = any(
            m.stuck and m.position >= replica.state.position for m in self._members.within()
        )
        if with_effects or (
            leads and (stuck or replica.seen - replica.state.position > _MAX_BARRIERS)
        ):
            [outcome] = await self._write([WriteRequest(Maintain())])
            worked |= with_effects and not isinstance(outcome, Refusal)
        return worked

    async def _check_peers(self) -> None:
        new = not self._replica.state.revision
        with suppress(Unavailable):
            await self._connection.version()  # This connects, so heartbeats begin to arrive.
        await asyncio.sleep(2 * _HEARTBEAT_SECONDS)
        peers = [member for member in self._members.within() if member.url != self._status.url]
        check_peers(self._settings, peers, new)

    async def _report(self, started: asyncio.Event, ready: Callable[[], None]) -> None:
        state = self._replica.state
        with suppress(TimeoutError):
            async with asyncio.timeout(
                _START_SECONDS if state.cluster and state.revision else None
            ):
                await started.wait()
        self._monitor.publish()
        ready()

    async def _read(self, count: int) -> list[Outcome]:
        try:
            await self._quorum.barrier()
        except Problem as problem:
            return [Refusal.of(problem)] * count
        return [Result()] * count

    async def _write(self, requests: list[WriteRequest]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        while rest := requests[len(outcomes) :]:
            id = os.urandom(16)
            self._waiting[id] = asyncio.get_running_loop().create_future()
            try:
                outcomes += await self._offer(id, rest)
            finally:
                del self._waiting[id]
                self._proposer.withdraw(id)
        return outcomes

    async def _offer(self, id: bytes, requests: list[WriteRequest]) -> list[Outcome]:
        """Offer the requests to the leader, and return the outcomes of the first one or more."""
        answer, settings = self._waiting[id], self._settings
        limit = monotonic() + settings.quorum_seconds + 3 * settings.write_seconds
        offered_to, again, extra = "", 0.0, 0.0
        while not answer.done():
            if monotonic() > min(limit + 2 * extra, self._quorum.deadline + extra):
                refusal = _UNKNOWN if offered_to else Refusal.of(self._quorum.lacking())
                return [refusal] * len(requests)
            leader = self._members.leader() if self._quorum.held else None
            if leader and (leader.url != offered_to or monotonic() > again):
                submission = Submission(
                    id, self._transport.name, self._replica.state.position, requests
                )
                offered_to = leader.url
                if leader.url == self._status.url:
                    self._proposer.accept(submission)
                else:
                    self._proposer.withdraw(id)
                    extra = transfer_seconds(await self._transport.offer(submission, leader))
                again = monotonic() + _REOFFER_SECONDS + extra
            await asyncio.wait([answer], timeout=_TICK_SECONDS)
        return answer.result()

    def _answered(self, id: bytes, outcomes: bytes) -> None:
        if answer := self._waiting.get(id):
            answer.set_result(decode_outcomes(outcomes))

    def _heard(self, member: Member) -> None:
        self._members.hear(member)
        if member.position > self._replica.ahead:
            self._replica.ahead = member.position
            self._behind.set()

    async def _follow(self) -> None:
        """Apply the records that other nodes append. The next barrier deals with any failure."""
        while True:
            await self._behind.wait()
            self._behind.clear()
            with suppress(Unavailable):
                await self._replica.reach(self._replica.ahead)

    async def _notify(self, origins: set[str]) -> None:
        for origin in origins - {self._transport.name}:
            await self._transport.announce(self._me(), origin)

    async def _beat(self) -> None:
        last, due = None, 0.0
        while True:
            self._members.hear(me := self._me())
            if me != last or monotonic() > due:
                last, due = me, monotonic() + _HEARTBEAT_SECONDS
                await self._transport.announce(me)
            await asyncio.sleep(_TICK_SECONDS)

    def _presence(self) -> Presence:
        status, store = self._status, self._replica.store
        if not self.lock.locked():  # Otherwise the open transaction has just loaded the catalog.
            with suppress(Problem), store.snapshot():
                pass
        catalog = store.last_catalog
        return Presence(
            status.url,
            status.ticket,
            self._settings.group,
            self._settings.tolerate,
            able=self._quorum.held,
            leads=self._members.is_leader(status.url),
            survivable=self._monitor.survivable,
            version=catalog.version if catalog else 0,
            replaces=self._replaces,
        )

    def _me(self) -> Member:
        replica, status = self._replica, self._status
        return Member(
            status.url,
            status.ticket,
            self._proof,
            replica.state.position,
            replica.state.revision,
            able=self._quorum.held,
            stuck=replica.fault is not None,
            fetching=self._monitor.fetching,
            busy=self._proposer.busy,
            durable=replica.store.checkpointer.durable.position,
            format=FORMAT,
        )
