"""The supervisor starts the other processes, replaces any that dies, and stops them.

It is their parent, and it owns the listening sockets, so connections wait in the kernel while a
worker is replaced. The children are forked, which makes a replacement quick and lets them share the
imported code. Each child watches a pipe that only the parent holds open, and exits when the pipe
closes, however the parent ended.
"""

import gc
import logging
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import uvloop

from app import logs
from app.admin import folder
from app.admin.damage import Damage
from app.cluster import snapshots, spare
from app.cluster.preflight import check_settings
from app.cluster.status import ClusterStatus
from app.http import gateway
from app.metrics import Metrics
from app.mongo import dispatch
from app.mongo.state import SharedByWorkers, WireServer
from app.server import scrubber, worker, writer
from app.server.listeners import listen, tls_context
from app.service.core import Service
from app.settings import Settings
from schemas.errors import Failure
from storage.engine.environment import damage_listeners

#: A child that dies younger than this is replaced only after a pause, to slow down a crash loop.
_SHORT_LIFE_SECONDS = 1
_PAUSE_SECONDS = 0.2
#: A child exits with these codes to say that it has fetched a peer's copy, that it has taken a lost
#: node's place, or that restarting it would not help.
_FETCHED, _POSTED, _REFUSED = 75, 76, 78
#: LMDB ends a process with one of these signals when it follows a damaged page.
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)

_logger = logging.getLogger("lodestore")


@dataclass
class _Role:
    name: str
    #: This runs the process. Its argument is a function to call once the process is serving.
    serve: Callable[[Callable[[], None]], Coroutine[Any, Any, None]]
    listeners: list[socket.socket]


def serve(settings: Settings) -> None:
    logs.configure(settings.log_format, settings.log_level)
    tls_context(settings)  # Refuse a bad certificate once, rather than in every worker.
    check_settings(settings)
    _raise_file_limit()
    listen_on = partial(listen, settings.host, loopback_only=not settings.has_keys)
    ports = [listen_on(settings.port, settings.workers)]
    url = _url("https" if settings.tls_cert else "http", settings.host, ports[0][0])
    greeting = f"Lodestore is ready at {url} with its docs at {url}/docs"
    shared = None
    if settings.mongo_port is not None:
        ports.append(listen_on(settings.mongo_port, settings.workers))
        greeting += f" and MongoDB drivers at {_url('mongodb', settings.host, ports[1][0])}"
        shared = SharedByWorkers(settings)
    with folder.locked(settings.data):
        folder.prepare(settings)
        calling, answering = socket.socketpair(type=socket.SOCK_DGRAM)
        metrics = Metrics(gateway.MEASURED + dispatch.MEASURED, 1 + settings.workers)
        cluster_status = ClusterStatus((settings.advertise or url).rstrip("/"))
        damage = Damage()
        damage_listeners.append(damage.suspect)

        async def work(
            number: int, listeners: list[socket.socket], ready: Callable[[], None]
        ) -> None:
            metrics.claim(1 + number)
            service = Service(spare.posted(settings), metrics, cluster_status, damage, calling)
            wire = WireServer(service, shared, number) if shared else None
            await worker.serve(service, number, listeners, wire, ready)

        async def write(ready: Callable[[], None]) -> None:
            await writer.serve(
                spare.posted(settings), metrics, cluster_status, damage, answering, ready
            )

        scrub = partial(scrubber.serve, settings, metrics, damage)
        roles = [_Role("writer", write, []), _Role("scrubber", scrub, [])]
        for number, listeners in enumerate(map(list, zip(*ports, strict=True))):
            roles.append(_Role("worker", partial(work, number, listeners), listeners))
        _Supervisor(roles, settings, damage, greeting).run()


def _url(scheme: str, host: str, listener: socket.socket) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


class _Supervisor:
    """Keeps one child process running for each role, until a signal stops the server."""

    def __init__(
        self, roles: list[_Role], settings: Settings, damage: Damage, greeting: str
    ) -> None:
        self._damage = damage
        self._greeting = greeting
        self._roles = roles
        self._settings = settings
        self._children: dict[int, tuple[BaseProcess, _Role, float]] = {}
        self._lifeline, self._lifeline_held = os.pipe()
        self._readiness, self._report_ready = os.pipe()
        self._stop, self._request_stop = os.pipe()

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os.write(self._request_stop, b"."))
        # Little here forms cycles. The threshold is above the number of objects that thousands of
        # waiting requests hold, which each collection would otherwise walk in vain. SQL's cached
        # syntax trees do form cycles, and only a full collection frees the older ones.
        gc.freeze()
        gc.set_threshold(150_000, 7, 7)
        try:
            while code := self._watch():
                self._stop_children(_SHORT_LIFE_SECONDS)
                if code == _FETCHED:
                    snapshots.install(self._settings.data)
        finally:
            self._close_listeners()
            self._stop_children(self._settings.drain_seconds + 1)

    def _watch(self) -> int:
        """Start the children and keep them running.

        Return a child's exit code if all of them must be started again, or 0 if the server is to stop.
        """
        while wait([self._readiness], 0):  # Discard the reports of an earlier set of children.
            os.read(self._readiness, 1)
        for role in self._roles:
            self._start(role)
        starting = len(self._roles)
        while self._stop not in (events := wait([self._stop, self._readiness, *self._children])):
            if self._readiness in events:
                starting -= len(os.read(self._readiness, 1))
                if starting == 0 and self._greeting:
                    print(self._greeting, flush=True)
                    self._greeting = ""
            for sentinel in self._children.keys() & events:
                process, role, born = self._children.pop(sentinel)
                process.join()
                if process.exitcode in (_FETCHED, _POSTED):
                    return process.exitcode or 0
                if process.exitcode == _REFUSED:
                    sys.exit(1)  # The child has already printed the reason.
                if -(process.exitcode or 0) in _CRASHES:
                    self._damage.suspect()
                if starting > 0 and self._greeting:
                    raise Failure(f"The {role.name} could not start.")
                _logger.warning(
                    "The %s %s ended (%s); replacing it.", role.name, process.pid, process.exitcode
                )
                if time.monotonic() - born < _SHORT_LIFE_SECONDS:
                    time.sleep(_PAUSE_SECONDS)
                self._start(role)
        return 0

    def _start(self, role: _Role) -> None:
        process = multiprocessing.get_context("fork").Process(target=self._child, args=(role,))
        process.start()
        self._children[process.sentinel] = process, role, time.monotonic()
        _logger.info("The %s is process %s.", role.name, process.pid)

    def _child(self, role: _Role) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.close(self._lifeline_held)
        self._close_listeners(keep=role.listeners)
        with suppress(OSError):
            Path("/proc/self/comm").write_text(f"lode-{role.name}")
        threading.Thread(target=self._exit_with_parent, daemon=True).start()
        try:
            uvloop.run(role.serve(self._ready))
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            if isinstance(cause, snapshots.Fetched):
                sys.exit(_FETCHED)
            if isinstance(cause, spare.Posted):
                sys.exit(_POSTED)
            if not isinstance(cause, Failure):
                raise
            print(cause, file=sys.stderr)
            sys.exit(_REFUSED)

    def _ready(self) -> None:
        os.write(self._report_ready, b".")

    def _exit_with_parent(self) -> None:
        os.read(self._lifeline, 1)
        os._exit(1)

    def _close_listeners(self, keep: Sequence[socket.socket] = ()) -> None:
        for listener in {listener for role in self._roles for listener in role.listeners}:
            if listener not in keep:
                listener.close()

    def _stop_children(self, seconds: float) -> None:
        processes = [process for process, _, _ in self._children.values()]
        self._children.clear()
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + seconds
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports an unlimited hard limit but enforces one, so smaller limits are tried too.
    for wanted in (hard, 65_536, 10_240):
        with suppress(ValueError, OSError):
            if wanted > soft:
                return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return None
