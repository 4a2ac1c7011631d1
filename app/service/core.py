"""Every front end calls this module to read from a snapshot, or to send a command to the writer."""

import asyncio
import logging
import math
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from app.access import Grant
from app.admin.damage import Damage
from app.cluster.status import ClusterStatus
from app.metrics import Gauge, Metrics
from app.service import overview
from app.service.channel import WriterLink
from app.service.commits import Commits
from app.service.consistency import Consistency
from app.service.groups.host import Host
from app.service.groups.member import Groups
from app.service.groups.peers import Peers
from app.service.keyring import Keyring
from app.service.pins import Pins
from app.service.rounds import Rounds
from app.service.scheduler import Caller, Scheduler
from app.service.unsent import Unsent
from app.settings import Settings
from schemas.api.cluster import ClusterState
from schemas.errors import Code, Problem
from schemas.keys import Scope
from schemas.placement import MAIN
from storage import budget
from storage.engine.catalog import Catalog, Codec, codec_for
from storage.engine.environment import LmdbTransaction
from storage.engine.store import Snapshot, Store
from storage.spill import Room
from storage.write import outcomes
from storage.write.batch import WriteRequest
from storage.write.commands import Command
from storage.write.commands.reach import WRITES
from storage.write.commands.target import Target, changed
from storage.write.outcomes import IdempotencyKey, Outcome, Result, result_of

T = TypeVar("T")

_ATTEMPTS = 5
#: Later rounds may reuse a round's snapshot for this long, if nothing is committed meanwhile.
_SHARED_SECONDS = 0.01

_logger = logging.getLogger("lodestore")


class SharedSnapshot(Snapshot):
    """A snapshot that several requests share. It closes once none of them, nor the service, holds it."""

    holders = 1

    def __init__(self, store: Store, txn: LmdbTransaction, catalog: Catalog) -> None:
        super().__init__(store, txn, catalog)
        #: What each scope sees of this snapshot.
        self.parts: dict[Scope, Snapshot] = {}
        #: What each credential that has been checked against this snapshot gets.
        self.callers: dict[bytes | None, tuple[Grant, Service, Snapshot]] = {}

    def __exit__(self, *_: object) -> None:
        self.holders -= 1
        if not self.holders:
            self.txn.abort()
            self.parts.clear()  # These refer back to this snapshot.
            self.callers.clear()


class Service:
    """Gives a front end access to the database. Each process that serves clients has one."""

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        cluster_status: ClusterStatus,
        damage: Damage,
        control_socket: socket.socket,
    ) -> None:
        self.settings = settings
        self.cluster_status = cluster_status
        self.damage = damage
        self.store = Store(settings.data, settings.map_bytes, read_ahead=False)
        self.metrics = metrics
        self.commits = Commits(self.store, lambda: self.is_grouped)
        report_depth = partial(metrics.set, Gauge.WRITE_QUEUE_DEPTH)
        self.rounds = Rounds(self._begin_round, self._end_round)
        self._link = WriterLink(control_socket, settings.write_queue, report_depth, self.rounds)
        self.pins = Pins(self.store, metrics, settings.snapshot_seconds)
        self.unsent = Unsent(settings, metrics)
        self._scheduler = Scheduler(settings.query_bytes, self.pins)
        self._in_round = self._expiring = False
        self._shared: SharedSnapshot | None = None
        self.keyring = Keyring(settings, self.snapshot)
        self.consistency = Consistency(settings, self.store, control_socket, self.rounds)
        self.groups: Groups | None = None
        if settings.cluster:
            peers = Peers(settings, cluster_status, metrics)
            host = Host(
                settings,
                self.store,
                peers,
                self.consistency,
                self._scheduler,
                self.pins,
                self.room,
                self._link.submit,
            )
            self.groups = Groups(host, cluster_status)

    @property
    def is_grouped(self) -> bool:
        """Whether other groups may hold data. Then only `read` gives a snapshot of it."""
        return self.several_groups is not None

    @property
    def several_groups(self) -> Groups | None:
        """The cluster's groups, once it has more than one."""
        return self.groups if self.groups and self.groups.are_several else None

    @property
    def is_cut_off_from_main(self) -> bool:
        """Whether to go on with the catalog that this node has, since the latest cannot be had."""
        groups = self.groups
        return (
            groups is not None and groups.host.own != MAIN and not groups.host.peers.is_heard(MAIN)
        )

    async def prepare_to_read(self, local: bool = False) -> None:
        """Wait until `read` will see every answered write. With groups, it sees to that itself."""
        await self.consistency.catch_up(local or self.is_grouped)

    def _begin_round(self) -> None:
        """Begin a round: a batch of requests whose brief reads share one snapshot.

        No request may be read from a socket until the round ends. The snapshot holds every commit that
        came before this call, and so every write that was acknowledged before any of the round's
        requests was sent.
        """
        self._in_round = True
        if self._shared and self._shared.txn.id() != self.store.environment.last_commit():
            self._drop_shared()

    def _end_round(self) -> None:
        self._in_round = False
        self._link.flush()
        # A commit is coming, and an open snapshot would stop it from reusing free pages.
        if self._shared and self._link.is_busy:
            self._drop_shared()

    def snapshot(self) -> Snapshot:
        """Return a snapshot for a `with` block. Within a round, it is the round's."""
        if not self._in_round:
            return self.store.snapshot()
        shared: Any = self._shared or self.round_snapshot()
        shared.holders += 1
        return shared  # type: ignore[no-any-return]

    def room(self, may_spill: bool = True) -> Room:
        """Return the memory and disk for one query."""
        settings = self.settings
        return Room(settings.stage_bytes, settings.data, settings.spill_bytes if may_spill else 0)

    def round_snapshot(self) -> Snapshot:
        """Return the current round's snapshot, for work that neither waits nor pauses."""
        if self._shared is None:
            self._shared = cast(SharedSnapshot, self.store.snapshot(SharedSnapshot))
            if not self._expiring:
                self._expiring = True
                asyncio.get_running_loop().call_later(_SHARED_SECONDS, self._expire_shared)
        return self._shared

    def _expire_shared(self) -> None:
        self._expiring = False
        self._drop_shared()

    def _drop_shared(self) -> None:
        if self._shared:
            self._shared.__exit__()
            self._shared = None

    def cluster_state(self) -> ClusterState:
        with self.store.snapshot() as snapshot:
            return overview.of_cluster(self.settings, self.cluster_status, snapshot)

    async def holders(self, target: Target) -> list[str]:
        """Return the groups that hold a collection now."""
        if not self.is_grouped:
            return [MAIN]
        await self.consistency.catch_up()
        with self.store.snapshot() as snapshot:
            if (known := snapshot.catalog.by_id.get(target.id)) is None:
                raise changed(target.name)
        return known.definition.spread.holders

    async def read(
        self,
        work: Callable[[Snapshot], T],
        timeout_ms: float = math.inf,
        caller: Caller | None = None,
        memory_bytes: int | None = None,
        local: bool = False,
    ) -> T:
        """Run work that may be long on one snapshot, pausing regularly for other requests.

        The work is cancelled if its `caller` leaves. With `memory_bytes`, it has that much memory of
        its own, and takes no share of the queries'. With `local`, no group that it reaches passes a
        barrier.
        """
        if self.unsent.is_over:
            await self.unsent.wait_for_room()

        def run(wide: Snapshot | None = None) -> T:
            profile = budget.current().profile
            try:
                if wide:
                    return work(wide)
                with self.snapshot() as snapshot:
                    return work(snapshot)
            finally:
                if profile.plans and profile.elapsed() * 1000 >= self.settings.slow_query_ms:
                    _logger.warning("Slow query.", extra={"fields": profile.report()})

        if groups := self.several_groups:
            return await groups.read(
                self.store, run, timeout_ms / 1000, caller, memory_bytes, local
            )
        return await self._scheduler.run(run, timeout_ms / 1000, caller, True, memory_bytes)

    async def read_briefly(self, work: Callable[[Snapshot], T], local: bool = False) -> T | None:
        """Run a point read across groups, at less cost than `read`. Return None if it needs that."""
        assert self.groups is not None
        if self.unsent.is_over:
            await self.unsent.wait_for_room()
        return await self.groups.read_briefly(self.store, work, local)

    async def compute(
        self, work: Callable[[], T], timeout_ms: float = math.inf, caller: Caller | None = None
    ) -> T:
        """Run long work that needs no snapshot, pausing regularly for other requests."""
        return await self._scheduler.run(work, timeout_ms / 1000, caller)

    def report_queries(self) -> None:
        self.metrics.set(Gauge.LONG_QUERIES, len(self._scheduler.long_reads))
        self.metrics.set(Gauge.QUERY_BYTES, self._scheduler.memory())

    def send(self, request: WriteRequest, group: str | None = None) -> "asyncio.Future[Outcome]":
        """Send a request to the writer of some `group`, or else to whichever should execute it."""
        # A second group may just have joined, and must be told of a change to the catalog.
        if self.groups and (self.groups.are_several or not isinstance(request.command, WRITES)):
            return asyncio.create_task(self.groups.router.route(request, group))
        return self._link.submit(request, self._in_round)

    async def submit(
        self,
        command: Command,
        idempotency_key: IdempotencyKey | None = None,
        group: str | None = None,
    ) -> Result:
        """Send a command to the writer, and return its result once the change is durable."""
        return result_of(await self.send(WriteRequest(command, idempotency_key), group))

    async def write(
        self,
        prepare: Callable[[Snapshot], Command],
        idempotency_key: IdempotencyKey | None = None,
        *,
        long: bool = False,
        dry_run: bool = False,
        timeout_ms: float = math.inf,
    ) -> Result:
        """Prepare a command against a snapshot and submit it.

        If the collection changes before the writer runs the command, prepare and submit it again.
        With `long`, the preparation runs in the scheduler, so that it pauses for other requests.
        """
        attempts, current = _ATTEMPTS, not self.settings.cluster
        while True:
            try:
                with self.snapshot() as snapshot:
                    # A retry gets the first answer, even if its command can no longer be prepared.
                    if idempotency_key and (
                        first := outcomes.recall(snapshot.txn, idempotency_key)
                    ):
                        return result_of(first)
                    if not (is_grouped := self.groups and self.groups.are_several):
                        command = (
                            await self.compute(lambda: prepare(snapshot))
                            if long
                            else prepare(snapshot)
                        )
                if is_grouped:
                    local = attempts == _ATTEMPTS and not current
                    brief = None if long else await self.read_briefly(prepare, local)
                    command = brief or await self.read(prepare, local=local)
            except Problem:
                if current:
                    groups = self.several_groups
                    if (
                        groups
                        and idempotency_key
                        and (first := await groups.router.recall(idempotency_key))
                    ):
                        return result_of(first)
                    raise
                # This node's copy may be stale. The writer checks a command against the latest
                # data, but this error never reaches the writer, so catch up and prepare once more.
                await self.consistency.catch_up()
                current = True
                continue
            try:
                return result_of(
                    await self.send(
                        WriteRequest(command, idempotency_key, dry_run, timeout_ms / 1000)
                    )
                )
            except Problem as problem:
                attempts -= 1
                if problem.code is not Code.COLLECTION_CHANGED or not attempts:
                    raise

    async def write_to(
        self,
        name: str,
        make: Callable[[Target, Codec], Command | None],
        idempotency_key: IdempotencyKey | None = None,
        optional: bool = False,
        timeout_ms: float = math.inf,
        prepare: Callable[[Snapshot], Command] | None = None,
    ) -> Result:
        """Do as `write` does, for a command that is prepared from its `destination` alone.

        The catalog that this worker saw last spares it a snapshot. If the command cannot be made, or
        the writer finds that the collection has changed, `write` starts again. A `make` that may return
        None, because it needs a snapshot after all, comes with a `prepare` for that.
        """
        if collection := self.store.last_seen(name):
            try:
                command = make(Target(name, collection.id), collection.codec)
            except Problem:
                command = None
            if command:
                request = WriteRequest(command, idempotency_key, False, timeout_ms / 1000)
                outcome = await self.send(request)
                if isinstance(outcome, Result) or outcome.code is not Code.COLLECTION_CHANGED:
                    return result_of(outcome)
        return await self.write(
            prepare or (lambda it: cast(Command, make(*destination(it, name, optional)))),
            idempotency_key,
            timeout_ms=timeout_ms,
        )


def destination(snapshot: Snapshot, name: str, optional: bool = False) -> tuple[Target, Codec]:
    """Return the target and the codec for a write. A missing collection accepts any document."""
    collection = snapshot.catalog.live.get(name)
    if collection is None:
        return Target(name, 0, optional), codec_for(b"")
    return Target(name, collection.id), collection.codec
