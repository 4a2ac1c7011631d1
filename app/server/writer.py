"""The writer is the only process that changes the data. It answers once a change is durable."""

import asyncio
import logging
import math
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import msgspec

from app.admin.damage import Damage
from app.cluster import spare
from app.cluster.node import Node
from app.cluster.status import ClusterStatus
from app.commit_loop import CommitLoop
from app.metrics import Metrics
from app.service import eager
from app.service.channel import Acceptor, Frames
from app.settings import Settings
from schemas.errors import Code, Problem
from storage.admin import scrub
from storage.engine.environment import passing_damage
from storage.write import batch, maintenance
from storage.write.commands.target import Ping
from storage.write.outcomes import Outcome, Refusal, Result
from storage.write.store import WritableStore

_MAINTENANCE_SECONDS = 1
#: The writer pauses this long between steps of maintenance, so that waiting writes can run.
_MAINTENANCE_PAUSE_SECONDS = 0.005
_UNSAFE = Refusal(
    Code.DAMAGED,
    "The data file's pages are damaged, and a write could spoil more. Stop the server, and run "
    "`lodestore check --repair`.",
    {},
)
_SPARE = Refusal(Code.NO_QUORUM, "This node is a spare, and holds no data yet. Try another.", {})

Answer = Callable[[list[Outcome]], None]

_decode_requests = msgspec.msgpack.Decoder(list[batch.WriteRequest]).decode
_logger = logging.getLogger("lodestore")


class Committer(Protocol):
    """A committer makes write requests durable, either on this node alone or in a cluster."""

    #: This lock is held while a write transaction is open across an `await`.
    lock: asyncio.Lock

    def submit(self, requests: list[batch.WriteRequest], answer: Answer) -> None: ...

    async def run(self, ready: Callable[[], None]) -> None: ...

    async def maintain(self) -> bool:
        """Do a step of maintenance, and return whether there was any to do."""


class LocalCommitter:
    """Commits the writes of a single node. Requests that arrive together share one commit."""

    def __init__(self, store: WritableStore, metrics: Metrics) -> None:
        self.lock = asyncio.Lock()
        self._store = store
        self._commit_loop = CommitLoop(store, metrics)
        self._waiting: list[tuple[list[batch.WriteRequest], Answer]] = []
        self._loop = asyncio.get_running_loop()
        #: This future never gets a result. It takes the error that ends the writer.
        self._running: asyncio.Future[None] = self._loop.create_future()

    def submit(self, requests: list[batch.WriteRequest], answer: Answer) -> None:
        if not self._waiting:
            self._loop.call_soon(lambda: eager.run(self._commit_waiting(), lambda _: None))
        self._waiting.append((requests, answer))

    async def run(self, ready: Callable[[], None]) -> None:
        ready()
        await self._running

    async def _commit_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        requests = [request for sent, _ in waiting for request in sent]
        outcomes: list[Outcome] = []
        if self._running.done():
            return
        try:
            while len(outcomes) < len(requests):
                outcomes += await self._commit_loop.commit(requests[len(outcomes) :]) or []
        except Exception as error:
            self._running.set_exception(error)
            return
        for sent, answer in waiting:
            answer(outcomes[: len(sent)])
            del outcomes[: len(sent)]

    async def maintain(self) -> bool:
        return maintenance.step(self._store)


async def _maintain(store: WritableStore, committer: Committer, damage: Damage) -> None:
    tried: list[scrub.Fault] = []
    while True:
        try:
            # Mending a record's fault reads every key, so it is tried again only after a change.
            if (faults := damage.read().faults) != tried:
                for fault in faults:
                    async with committer.lock:
                        with passing_damage():
                            scrub.mend(store, fault.spot, faults)
                tried = faults
            while not damage.is_unsafe and await committer.maintain():
                await asyncio.sleep(_MAINTENANCE_PAUSE_SECONDS)
        except Problem as problem:
            if problem.code is Code.DISK_FULL:
                async with committer.lock:
                    store.free_room(is_deleting=True)
            _logger.error("Maintenance failed: %s.", problem.code.value)
        await asyncio.sleep(_MAINTENANCE_SECONDS)


async def _tick(store: WritableStore) -> None:
    while True:
        store.tick()
        await asyncio.sleep(_MAINTENANCE_SECONDS)


async def serve(
    settings: Settings,
    metrics: Metrics,
    cluster_status: ClusterStatus,
    damage: Damage,
    control_socket: socket.socket,
    ready: Callable[[], None],
) -> None:
    loop = asyncio.get_running_loop()
    metrics.claim(0)
    if spare.is_waiting(settings):
        Acceptor(
            control_socket,
            lambda frames, frame: frames.send([_SPARE] * len(_decode_requests(frame))),
        )
        await spare.wait(settings, cluster_status, ready)
    if sys.platform == "linux":
        # Waking up then preempts no worker, so where cores are short, batches grow instead.
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # In a cluster, the replicated log is the durable copy of a write until the next checkpoint.
    sync_seconds = math.inf if settings.cluster else settings.sync_ms / 1000
    store = WritableStore(
        settings.data, settings.limits, settings.map_bytes, sync_seconds, read_ahead=False
    )
    store.on_written = metrics.wrote
    committer: Committer = (
        Node(store, settings, metrics, cluster_status, damage)
        if settings.cluster
        else LocalCommitter(store, metrics)
    )
    stopping = asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)

    def received(frames: Frames, frame: bytes) -> None:
        requests = _decode_requests(frame)
        if damage.is_unsafe and not settings.cluster:  # A cluster's node replaces its copy instead.
            frames.send([Result() if type(it.command) is Ping else _UNSAFE for it in requests])
        else:
            committer.submit(requests, frames.send)

    links = Acceptor(control_socket, received)
    async with asyncio.TaskGroup() as tasks:
        running = [
            tasks.create_task(work)
            for work in (_tick(store), _maintain(store, committer, damage), committer.run(ready))
        ]
        await stopping.wait()
        # A service manager signals every process at once, but the workers still need the writer to
        # finish their requests. So the writer waits for them to disconnect.
        deadline = loop.time() + settings.drain_seconds
        while links.count and loop.time() < deadline:
            await asyncio.sleep(0.01)
        for task in running:
            task.cancel()
    store.space.release()
    store.close()
