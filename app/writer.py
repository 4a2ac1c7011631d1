"""The writer: the one process that changes the data. It answers only after the commit's sync."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable

import msgspec

from app.channel import Frames
from app.metrics import Metrics
from app.settings import Settings
from schemas.errors import Problem
from storage import batch, upkeep
from storage.outcomes import Outcome
from storage.store import Store

_UPKEEP_SECONDS = 1
#: Between steps while there is more to do: long enough for the commands that came meanwhile.
_UPKEEP_PAUSE_SECONDS = 0.005

_decode_requests = msgspec.msgpack.Decoder(list[batch.Request]).decode
_logger = logging.getLogger("lodestore")


class Writer:
    def __init__(self, store: Store, settings: Settings, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._limits = settings.limits
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Frames, list[batch.Request]]] = []
        self._joining: set[asyncio.Task[object]] = set()
        self.workers = 0

    def accept(self, switchboard: socket.socket) -> None:
        _, descriptors, _, _ = socket.recv_fds(switchboard, 1, 1)
        self.workers += 1
        joining = self._loop.create_task(
            self._loop.connect_accepted_socket(
                lambda: Frames(self._received, self._lost), socket.socket(fileno=descriptors[0])
            )
        )
        self._joining.add(joining)
        joining.add_done_callback(self._joining.discard)

    async def keep_up(self) -> None:
        while True:
            self._store.environment.release_dead_readers()
            self._store.environment.pad()
            self._store.space.restock()
            try:
                while upkeep.step(self._store, self._limits):
                    await asyncio.sleep(_UPKEEP_PAUSE_SECONDS)
            except Problem as problem:
                if not self._store.space.recycle():
                    self._store.space.release_if_starved()
                _logger.error("Upkeep failed: %s.", problem.code.value)
            await asyncio.sleep(_UPKEEP_SECONDS)

    def _lost(self) -> None:
        self.workers -= 1

    def _received(self, frames: Frames, frame: bytes) -> None:
        if not self._waiting:
            self._loop.call_soon(self._commit)  # After the other workers' frames that are ready.
        self._waiting.append((frames, _decode_requests(frame)))

    def _commit(self) -> None:
        waiting, self._waiting = self._waiting, []
        requests = [request for _, sent in waiting for request in sent]
        outcomes: list[Outcome] = []
        while len(outcomes) < len(requests):
            outcomes += batch.run(
                self._store, self._limits, requests[len(outcomes) :], self._metrics.commit
            )
        for frames, sent in waiting:
            frames.send(outcomes[: len(sent)])
            del outcomes[: len(sent)]


async def serve(
    settings: Settings, metrics: Metrics, switchboard: socket.socket, ready: Callable[[], None]
) -> None:
    loop = asyncio.get_running_loop()
    metrics.claim(0)
    store = Store(settings.data, settings.map_bytes)
    writer = Writer(store, settings, metrics)
    stopping = asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_reader(switchboard, writer.accept, switchboard)
    async with asyncio.TaskGroup() as tasks:
        keeping_up = tasks.create_task(writer.keep_up())
        ready()
        await stopping.wait()
        # A service manager signals every process at once, and draining workers still need this one.
        deadline = loop.time() + settings.drain_seconds
        while writer.workers and loop.time() < deadline:
            await asyncio.sleep(0.01)
        keeping_up.cancel()
    store.space.release()
