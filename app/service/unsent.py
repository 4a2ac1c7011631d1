"""This module bounds the bytes that wait in memory for slow clients.

A connection is *blocked* from when its transport asks it to pause writing, until it may resume. Once the
blocked connections of all workers hold more than `unsent_bytes`, new queries wait, and the connections
that take nothing for a second are cut. Past twice that, the stalest are cut at once.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from time import monotonic
from typing import Any, cast

from app.metrics import Gauge, Metrics
from app.settings import Settings

_WATCH_SECONDS = 0.05
_STALL_SECONDS = 1
_SLICE_BYTES = 256 << 10


class Unsent:
    """Watches the blocked connections of one worker."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._limit, self._timeout = settings.unsent_bytes, settings.send_timeout
        self._metrics = metrics
        #: What each transport held when its client last took something, and the time of that.
        self._blocked: dict[asyncio.Transport, tuple[int, float]] = {}
        self._bytes = 0
        self._is_watching = False
        #: This is true while this worker holds some bytes, and the server too many.
        self.is_over = False

    def block(self, transport: asyncio.Transport) -> None:
        self._note(transport, transport.get_write_buffer_size())
        if not self._is_watching:
            self._is_watching = True
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)
        while self._blocked and self._total() > 2 * self._limit:
            if not self._has_moved(stalest := next(iter(self._blocked))):
                self._cut(stalest)
        self.is_over = self._total() > self._limit

    def release(self, transport: asyncio.Transport) -> None:
        if held := self._blocked.pop(transport, None):
            self._count(-held[0])

    def resume(self, transport: asyncio.Transport) -> None:
        """Note that a transport may be written to again. That may block it anew."""
        self.release(transport)
        if isinstance(transport, SlicedTls):
            transport.go_on()

    async def wait_for_room(self) -> None:
        """Wait until the server is within its limit, or stalled clients have had time to be cut."""
        deadline = monotonic() + 2 * _STALL_SECONDS
        while self.is_over and monotonic() < deadline:
            await asyncio.sleep(_WATCH_SECONDS)

    def _watch(self) -> None:
        now = monotonic()
        for transport, (_, moved) in list(self._blocked.items()):
            is_over = self.is_over and self._total() > self._limit
            patience = min(_STALL_SECONDS, self._timeout) if is_over else self._timeout
            if not self._has_moved(transport) and now - moved > patience:
                self._cut(transport)
        self._is_watching = bool(self._blocked)
        self.is_over = self._is_watching and self._total() > self._limit
        if self._is_watching:
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)

    def _has_moved(self, transport: asyncio.Transport) -> bool:
        if (size := transport.get_write_buffer_size()) == self._blocked[transport][0]:
            return False
        self._note(transport, size)
        return True

    def _note(self, transport: asyncio.Transport, size: int) -> None:
        self.release(transport)
        self._blocked[transport] = size, monotonic()
        self._count(size)

    def _cut(self, transport: asyncio.Transport) -> None:
        self.release(transport)
        transport.abort()

    def _count(self, size: int) -> None:
        self._bytes += size
        self._metrics.set(Gauge.UNSENT_BYTES, self._bytes)

    def _total(self) -> float:
        return self._metrics.total(Gauge.UNSENT_BYTES)


class SlicedTls:
    """A TLS transport that is given a large answer a slice at a time.

    The transport would encrypt all of it at once and pass it to the socket's own, where it is neither
    counted nor a reason to pause. `Unsent.resume` gives it the next slices.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self.inner = transport
        self._waiting: deque[memoryview] = deque()
        self._bytes = 0
        self._is_closing = False

    @classmethod
    def around(cls, transport: asyncio.BaseTransport) -> asyncio.Transport:
        is_tls = transport.get_extra_info("sslcontext")
        return cast(Any, cls(cast(Any, transport)) if is_tls else transport)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def write(self, data: bytes) -> None:
        if len(data) <= _SLICE_BYTES and not self._waiting:
            self.inner.write(data)
            return
        view = memoryview(data)
        self._waiting += (view[at : at + _SLICE_BYTES] for at in range(0, len(view), _SLICE_BYTES))
        self._bytes += len(view)
        self.go_on()

    def writelines(self, parts: Iterable[bytes]) -> None:
        self.write(b"".join(parts))

    def go_on(self) -> None:
        transport = self.inner
        high = transport.get_write_buffer_limits()[1]
        while self._waiting and not transport.is_closing():
            if transport.get_write_buffer_size() >= high:
                return
            self._bytes -= len(part := self._waiting.popleft())
            transport.write(part)
        if self._is_closing:
            transport.close()

    def get_write_buffer_size(self) -> int:
        return self._bytes + self.inner.get_write_buffer_size()

    def is_closing(self) -> bool:
        return self._is_closing or self.inner.is_closing()

    def close(self) -> None:
        self._is_closing = True
        self.go_on()
