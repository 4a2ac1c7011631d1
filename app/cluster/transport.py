"""The peer transport carries messages between members through NATS, outside the log.

The messages are heartbeats and submissions. Any of them may be lost.
"""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from app.cluster.jetstream.connection import NatsConnection, Unavailable
from app.cluster.jetstream.log import Log
from app.cluster.members import Member, name_of
from app.cluster.records import Submission, encode

#: At most this many partly received submissions are kept.
_MAX_UNFINISHED = 4

_decode_member = msgspec.msgpack.Decoder(Member).decode
_decode_submission = msgspec.msgpack.Decoder(Submission).decode


class _Part(Struct, array_like=True):
    origin: str
    #: All the parts of one submission have the same id.
    id: bytes
    number: int
    count: int
    data: bytes


_decode_part = msgspec.msgpack.Decoder(_Part).decode


class PeerTransport:
    """Sends and receives heartbeats and submissions, splitting large submissions into parts."""

    def __init__(self, connection: NatsConnection, log: Log, url: str) -> None:
        self._connection = connection
        self._subject = log.subject
        self.name = name_of(url)
        self._parts: dict[tuple[str, bytes], list[bytes]] = {}

    def listeners(
        self, heard: Callable[[Member], None], offered: Callable[[Submission], None]
    ) -> dict[str, Callable[[bytes], None]]:
        # A message that cannot be decoded comes from another release, and is ignored.
        def member(data: bytes) -> None:
            with suppress(msgspec.MsgspecError):
                heard(_decode_member(data))

        def part(data: bytes) -> None:
            with suppress(msgspec.MsgspecError):
                if whole := self._joined(_decode_part(data)):
                    offered(_decode_submission(whole))

        return {
            self._subject("members"): member,
            self._subject(f"members.{self.name}"): member,
            self._subject(f"offers.{self.name}"): part,
        }

    async def announce(self, member: Member, to: str | None = None) -> None:
        """Send a heartbeat to the member named `to`, or to all members if `to` is None."""
        with suppress(Unavailable):
            subject = self._subject(f"members.{to}" if to else "members")
            await self._connection.publish(subject, encode(member))

    async def offer(self, submission: Submission, to: Member) -> int:
        """Send a submission to a member, and return its size in bytes."""
        data, subject = encode(submission), self._subject(f"offers.{name_of(to.url)}")
        with suppress(Unavailable):
            parts = await self._connection.split(data)
            for number, part in enumerate(parts):
                message = _Part(self.name, submission.id, number, len(parts), part)
                await self._connection.publish(subject, encode(message))
        return len(data)

    def _joined(self, part: _Part) -> bytes | None:
        if part.count == 1:
            return part.data
        key = part.origin, part.id
        parts = self._parts.pop(key, []) if part.number else []
        if len(parts) != part.number:
            return None
        parts.append(part.data)
        if len(parts) == part.count:
            return b"".join(parts)
        self._parts[key] = parts
        while len(self._parts) > _MAX_UNFINISHED:
            del self._parts[next(iter(self._parts))]
        return None
