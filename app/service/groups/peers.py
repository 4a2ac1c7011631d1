"""Links to the nodes of other groups. A link begins as an HTTP request, on the node's usual port."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, cast
from urllib.parse import urlsplit

from app.cluster.preflight import trust
from app.cluster.status import ClusterStatus, Presence, snapshot_pass
from app.metrics import Metrics
from app.service.groups import parcels
from app.service.links import Link
from app.settings import Settings
from schemas.errors import Code, Problem
from schemas.extjson import show

ROUTE = "/v1/cluster/link"

_CONNECT_SECONDS = 2
_RETRY_SECONDS = 0.1
#: A link that is in use is given up once it has been silent for so many ticks.
_TICK_SECONDS, _SILENT_TICKS = 0.5, 6
#: It gets one tick more for each so many bytes that it has to send first.
_TICK_BYTES = 4 << 20


class PeerLink(Link):
    def __init__(self) -> None:
        super().__init__()
        #: How many branches are open on the link.
        self.branches = 0
        self._patience = _SILENT_TICKS
        self._progress = 0, 0

    def ask(self, question: bytes) -> "asyncio.Future[bytes]":
        self._patience += len(question) // _TICK_BYTES
        return super().ask(question)

    def watch(self) -> None:
        """Count ticks and not seconds, so that a pause of this process is not blamed on the peer."""
        progress = self.answered, self.frames.unfinished_bytes
        if progress != self._progress or not (self.waiting or self.branches):
            self._patience, self._progress = max(self._patience - 1, _SILENT_TICKS), progress
        else:
            self._patience -= 1
        if self._patience < 0:
            self.frames.abort()
        elif not self.is_lost:
            if self.waiting or self.branches:
                self.tell(parcels.pack(("ping",)))
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self.watch)


class _Greeting(asyncio.Protocol):
    """Reads the head of the answer that opens a link."""

    def __init__(self) -> None:
        self.is_welcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._head = b""

    def data_received(self, data: bytes) -> None:
        self._head += data
        if b"\r\n\r\n" in self._head and not self.is_welcome.done():
            self.is_welcome.set_result(self._head.startswith(b"HTTP/1.1 200"))

    def connection_lost(self, error: Exception | None) -> None:
        if not self.is_welcome.done():
            self.is_welcome.set_result(False)


class Peers:
    def __init__(self, settings: Settings, status: ClusterStatus, metrics: Metrics) -> None:
        self._settings, self._status, self._metrics = settings, status, metrics
        self._links: dict[tuple[str, str], asyncio.Task[PeerLink | None]] = {}
        self._started = monotonic()

    def is_heard(self, group: str) -> bool:
        return any(it.group == group and it.is_live and it.able for it in self._status.nodes())

    async def call(
        self,
        group: str,
        *question: Any,
        is_write: bool = False,
        chosen: Callable[[PeerLink], None] | None = None,
    ) -> Any:
        """Have one of a group's nodes answer. `chosen` is told of each link that is tried.

        A write is not sent again once a node may have taken it.
        """
        parcel, deadline = parcels.pack(question), monotonic() + self._settings.quorum_seconds
        while True:
            nodes = [it for it in self._status.nodes() if it.group == group]
            for node in self._in_order(nodes, is_write):
                if link := await self._link(node):
                    if chosen:
                        chosen(link)
                    try:
                        return await self.ask(link, parcel)
                    except Problem as problem:
                        if problem.code is not Code.NO_QUORUM and (is_write or not link.is_lost):
                            raise
                if monotonic() > deadline:
                    break
            heard = max((it.heard for it in nodes), default=self._started)
            if monotonic() > min(deadline, heard + self._settings.quorum_seconds):
                raise unreachable(group)
            await asyncio.sleep(_RETRY_SECONDS)

    async def ask(self, link: PeerLink, parcel: bytes) -> Any:
        self._metrics.count_question()
        return parcels.unpack_answer(await link.ask(parcel))

    def _in_order(self, nodes: list[Presence], is_write: bool) -> list[Presence]:
        """A write goes to the leader. Each worker has a node of its own for reads, which spreads them."""
        able = [it for it in nodes if it.is_live and it.able] or nodes
        return sorted(
            able, key=lambda it: (not (is_write and it.leads), hash((it.url, self._started)))
        )

    async def _link(self, node: Presence) -> PeerLink | None:
        task = self._links.get(key := (node.url, node.ticket))
        if task is None or (task.done() and ((link := task.result()) is None or link.is_lost)):
            self._links = {known: it for known, it in self._links.items() if known[0] != node.url}
            task = self._links[key] = asyncio.create_task(self._connect(node))
        return task.result() if task.done() else await asyncio.shield(task)

    async def _connect(self, node: Presence) -> PeerLink | None:
        url, transport = urlsplit(node.url), None
        tls = trust(self._settings) if url.scheme == "https" else None
        request = (
            f"GET {url.path}{ROUTE} HTTP/1.1\r\nHost: {url.netloc}\r\n"
            f"Authorization: Bearer {snapshot_pass(self._settings, node.ticket)}\r\n\r\n"
        )
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                transport, greeting = await asyncio.get_running_loop().create_connection(
                    _Greeting, cast(str, url.hostname), url.port or (443 if tls else 80), ssl=tls
                )
                transport.write(request.encode())
                if await greeting.is_welcome and not transport.is_closing():
                    transport.set_protocol((link := PeerLink()).frames)
                    link.frames.connection_made(transport)
                    link.watch()
                    return link
        if transport:
            transport.abort()
        return None


def unreachable(group: str) -> Problem:
    return Problem(Code.NO_QUORUM, f"The group {show(group)} cannot be reached, or has no quorum.")
