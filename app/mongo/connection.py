"""This module handles the connection of a MongoDB driver."""

import asyncio
from typing import ClassVar

from bson.raw_bson import RawBSONDocument

from app.access import OWNER, STRANGER
from app.mongo import dispatch, messages
from app.mongo.state import Client, WireServer
from app.service import eager
from app.service.unsent import SlicedTls

#: A client that has not authenticated may send messages of at most this size.
_STRANGER_BYTES = 1 << 20
#: Once all the messages in progress take this much memory, a connection that is sending a large
#: message is closed.
_MAX_HELD_BYTES = 512 << 20
_SMALL_BYTES = 64 << 10


class WireConnection(asyncio.Protocol):
    """Reads the messages of one connection, and answers them one at a time."""

    _held_by_all: ClassVar[int] = 0

    def __init__(self, server: WireServer, id: int, registry: "set[WireConnection]") -> None:
        self._client = Client(
            server, id, "", STRANGER if server.service.settings.has_keys else OWNER
        )
        self._registry = registry
        self._buffer = bytearray()
        self._blocked = self._paused = False
        #: This records how much of an unfinished message has arrived, and when that last changed.
        self._progress: tuple[int, float] | None = None
        self.working = self._reading = self._is_due = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = SlicedTls.around(transport)
        host, port, *_ = transport.get_extra_info("peername") or ("", 0)
        self._client.address = f"{host}:{port}"
        self._client.server.connections += 1
        self._registry.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._client.server.connections -= 1
        self._client.server.service.unsent.release(self._transport)
        self._blocked, self._client.has_left = False, True
        self._next()  # The client may have sent messages that need no reply just before closing.

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        WireConnection._held_by_all += len(data)
        if len(self._buffer) > _SMALL_BYTES and WireConnection._held_by_all > _MAX_HELD_BYTES:
            self.close()  # The driver will send the message again.
        elif self.working or self._blocked:
            if len(self._buffer) > _SMALL_BYTES:
                self._paused = True
                self._transport.pause_reading()
        elif not self._is_due:
            self._is_due = True
            self._client.server.service.rounds.take_turn(self._take_turn, True)

    def pause_writing(self) -> None:
        self._blocked = True
        self._client.server.service.unsent.block(self._transport)

    def resume_writing(self) -> None:
        self._blocked = False
        self._client.server.service.unsent.resume(self._transport)
        self._next()

    def enforce_deadline(self, now: float, timeout: float) -> None:
        """Close the connection if a message has stopped arriving. An idle connection stays open."""
        arrived = len(self._buffer) // _SMALL_BYTES
        if not self._buffer or self.working or self._blocked:
            self._progress = None
        elif self._progress is None or self._progress[0] != arrived:
            self._progress = arrived, now
        elif now - self._progress[1] > timeout:
            self.close()

    def cut_off(self, identities: set[bytes]) -> None:
        if self._client.grant.identity in identities:
            self._discard()
            self._transport.abort()

    def close(self) -> None:
        self._discard()
        self._transport.close()

    def _discard(self) -> None:
        WireConnection._held_by_all -= len(self._buffer)
        self._buffer.clear()
        self._registry.discard(self)

    def _take_turn(self) -> None:
        self._is_due = False
        self._next()

    def _next(self, _: None = None) -> None:
        """Answer the complete messages, until one has to wait or the client stops reading."""
        if self._reading:
            return
        self._reading = True
        try:
            while not (self.working or self._blocked) and (message := self._take()):
                self.working = True
                eager.run(self._answer(*message), self._next)
        finally:
            self._reading = False

    def _take(self) -> tuple[bytes, bytes] | None:
        """Return the header and the body of the next message, if all of it has arrived."""
        buffer, start = self._buffer, messages.HEADER.size
        if len(buffer) >= start:
            stranger = not self._client.grant.role
            header = bytes(buffer[:start])
            limit = _STRANGER_BYTES if stranger else messages.MAX_MESSAGE_BYTES
            try:
                end = start + messages.body_length(header, limit)
            except messages.Malformed:
                self.close()
                return None
            if len(buffer) >= end:
                body = bytes(memoryview(buffer)[start:end])
                del buffer[:end]
                self._progress = None
                return header, body
        if self._transport.is_closing():
            self._discard()
        elif self._paused:
            self._paused = False
            self._transport.resume_reading()
        return None

    async def _answer(self, header: bytes, body: bytes) -> None:
        try:
            message = messages.parse(body, messages.is_legacy(header))
            answer = await dispatch.answer(self._client, message)
            if message.wants_reply:
                has_more = message.is_exhaust and not self._client.has_left and _is_open(answer)
                parts = messages.reply(header, answer, has_more)
                if has_more:  # The message is answered again, once the client has taken this batch.
                    self._buffer[:0] = header + body
                    WireConnection._held_by_all += len(header) + len(body)
                    await asyncio.sleep(0)
                if self._buffer or self._client.server.service.commits.closing:
                    # Another message or the end may follow at once, so this reply cannot wait.
                    self._client.server.flush()
                    if not self._transport.is_closing():
                        self._transport.writelines(parts)
                else:
                    self._client.server.send(self._transport, parts)
        except messages.Malformed:
            self.close()
        finally:
            WireConnection._held_by_all -= len(header) + len(body)
            self.working = False
        if self._client.server.service.commits.closing:
            self.close()


def _is_open(answer: bytes) -> bool:
    return bool(RawBSONDocument(answer).get("cursor", {}).get("id"))
