"""This module holds the NATS connection. It is the only module that calls the NATS client library.

The library's own reconnection is turned off. It would send its buffered messages again, and it
stays with a server that still answers pings but has lost its peers. Instead, this module moves to
the next server once requests through the current one have failed for a while.
"""

import asyncio
import itertools
import secrets
import ssl
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from time import monotonic
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

Headers = dict[str, str]

_PATIENCE_SECONDS = 2
_GRACE_SECONDS = 0.05
#: This many bytes of the server's largest message are left free for the headers.
_HEADER_BYTES = 4096


class Unavailable(Exception):
    """NATS gave no answer. The message that was sent may still take effect."""

    def __init__(self, reason: str, unheard: bool = False) -> None:
        super().__init__(reason)
        #: This is true if a server replied that nothing is subscribed to the subject.
        self.unheard = unheard


class Denied(Unavailable):
    """A NATS server refused this node's credentials, or this node did not trust the server."""

    def __init__(self, address: str, error: Exception) -> None:
        super().__init__(f"{address}: {error}")
        self.untrusted = isinstance(error, ssl.SSLError)
        self.lacks_tls = isinstance(error, nats.errors.SecureConnWantedError)


class Reply(NamedTuple):
    data: bytes
    headers: Headers


class NatsConnection:
    """Keeps a connection to one of the NATS servers, and moves to the next when that one fails."""

    def __init__(self, urls: list[str], tls: ssl.SSLContext, connect_seconds: float = 1) -> None:
        self._connect_seconds = connect_seconds
        first = secrets.randbelow(len(urls))
        self._urls = itertools.cycle(urls[first:] + urls[:first])
        self._tls = tls
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._listeners: dict[str, Callable[[bytes], None]] = {}
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._numbers = itertools.count()
        self._replies: dict[str, asyncio.Queue[Reply | None]] = {}
        #: Until this time, a failed request does not make the connection move to another server.
        self._trusted = 0.0
        self._closing: set[asyncio.Task[None]] = set()

    def listen(self, listeners: dict[str, Callable[[bytes], None]]) -> None:
        """Subscribe to these subjects on the next connection and on every later one."""
        self._listeners = listeners
        self._drop()

    async def version(self) -> tuple[int, int]:
        version = (await self._connected()).connected_server_version
        return version.major, version.minor

    async def split(self, data: bytes) -> list[bytes]:
        """Cut data into parts that each fit in a message."""
        size = min((await self._connected()).max_payload, 900_000) - _HEADER_BYTES
        return [data[at : at + size] for at in range(0, len(data), size)]

    async def publish(
        self, subject: str, data: bytes, headers: Headers | None = None, reply: str = ""
    ) -> None:
        client = await self._connected()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await client.publish(subject, data, reply, headers)
        except (nats.errors.Error, OSError) as error:
            self._drop(client)
            raise Unavailable(f"the connection was lost ({type(error).__name__})") from None

    async def request(
        self, subject: str, data: bytes, seconds: float, headers: Headers | None = None
    ) -> Reply:
        async with aclosing(self.replies(subject, data, seconds, headers)) as replies:
            return await anext(replies)

    async def replies(
        self, subject: str, data: bytes, seconds: float, headers: Headers | None = None
    ) -> AsyncGenerator[Reply, None]:
        """Yield each reply to a request. Raise `Unavailable` when none has come for `seconds`."""
        client = await self._connected()
        with self._expecting() as (inbox, queue):
            await self.publish(subject, data, headers, inbox)
            while True:
                reply = await _next(queue, seconds)
                if reply is None or reply.headers.get("Status") == "503":
                    if monotonic() > self._trusted:
                        self._drop(client)
                    reason = "the log has no leader" if reply else "NATS did not answer"
                    raise Unavailable(reason, unheard=reply is not None)
                yield reply

    async def gather(self, subject: str, data: bytes, seconds: float) -> list[Reply]:
        """Return a reply from every server that listens on a subject. There may be no replies."""
        gathered = []
        await self._connected()
        self.trust(seconds)
        try:
            async with aclosing(self.replies(subject, data, seconds)) as replies:
                async for reply in replies:
                    gathered.append(reply)
        except Unavailable as error:
            if not gathered and not error.unheard:
                raise
        return gathered

    async def aclose(self) -> None:
        self._drop()
        await asyncio.gather(*self._closing)

    def trust(self, seconds: float = 0) -> None:
        """Stay with the current server for a while, because it just worked or has a long task."""
        self._trusted = max(self._trusted, monotonic() + seconds + _PATIENCE_SECONDS)

    @contextmanager
    def _expecting(self) -> Iterator[tuple[str, "asyncio.Queue[Reply | None]"]]:
        inbox = f"{self._inbox}.{next(self._numbers)}"
        self._replies[inbox] = asyncio.Queue()
        try:
            yield inbox, self._replies[inbox]
        finally:
            del self._replies[inbox]

    async def _connected(self) -> Client:
        if self._client is None or not self._client.is_connected:
            async with self._connecting:
                if self._client is None or not self._client.is_connected:
                    self._client = await self._connect(next(self._urls))
                    self._trusted = monotonic() + _PATIENCE_SECONDS
        return self._client

    async def _connect(self, url: str) -> Client:
        client, parts = Client(), urlsplit(url)
        address = parts.netloc.rpartition("@")[2]
        user, password = (
            unquote(part) if part else None for part in (parts.username, parts.password)
        )

        async def lost() -> None:
            self._drop(client)

        try:
            async with asyncio.timeout(self._connect_seconds):
                await client.connect(
                    f"{parts.scheme}://{address}",
                    error_cb=_ignore,
                    closed_cb=lost,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    tls=self._tls if parts.scheme == "tls" else None,
                    user=user if password else None,
                    password=password,
                    token=None if password else user,
                    no_echo=True,
                    name="lodestore",
                )
            await client.subscribe(f"{self._inbox}.*", cb=self._deliver, pending_bytes_limit=0)
            for subject in self._listeners:
                await client.subscribe(subject, cb=self._deliver, pending_bytes_limit=0)
        except (nats.errors.Error, OSError) as error:
            self._close(client)
            insecure = (ssl.SSLCertVerificationError, nats.errors.SecureConnWantedError)
            if isinstance(error, insecure) or "authorization" in str(error).lower():
                raise Denied(address, error) from None
            raise Unavailable(f"{address} cannot be reached") from None
        return client

    async def _deliver(self, message: Msg) -> None:
        if queue := self._replies.get(message.subject):
            queue.put_nowait(Reply(message.data, message.headers or {}))
        elif listener := self._listeners.get(message.subject):
            listener(message.data)

    def _drop(self, client: Client | None = None) -> None:
        if self._client and client in (None, self._client):
            self._close(self._client)
            self._client = None
            for queue in self._replies.values():
                queue.put_nowait(None)

    def _close(self, client: Client) -> None:
        async def close() -> None:
            with suppress(Exception):  # The client may never have connected, or may be stuck.
                await asyncio.wait_for(client.close(), _PATIENCE_SECONDS)

        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def _next(queue: "asyncio.Queue[Reply | None]", seconds: float) -> Reply | None:
    """Return the next reply, or None if none comes within `seconds`.

    A second, short wait picks up a reply that arrived in time while a long write was blocking the
    event loop.
    """
    for wait in (seconds, _GRACE_SECONDS):
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                return await queue.get()
    return None


async def _ignore(error: Exception) -> None:
    """Stop the client from logging a traceback. Every error that matters also fails a request."""
