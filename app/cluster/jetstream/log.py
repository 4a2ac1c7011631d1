"""A group's replicated log is one JetStream stream.

The stream's subjects contain a random id, so no other stream can store or acknowledge this
group's messages. A record may take several messages, which are sent as one
atomic batch. The first byte of each message says whether more follow. A barrier is an empty
message. The log is read with JetStream's direct gets, which any replica answers from what it has
committed, so there is no consumer that could be lost and have to be created again.
"""

import secrets
from contextlib import aclosing
from typing import Any, NamedTuple

import orjson

from app.cluster.jetstream.connection import NatsConnection, Unavailable
from schemas.placement import MAIN

STREAM = "LODESTORE"
_MORE, _LAST = b"+", b"."
_NOT_FOUND, _EXISTS = 10059, 10058
_CONFLICTS = (10071, 10164)
_SECONDS = 2
#: A read times out quickly, because NATS goes on sending some reads to a stalled replica until that
#: replica's peers notice the stall.
_READ_SECONDS = 0.4
_READ_MESSAGES = 1000
_READ_BYTES = 4 << 20
_SLOWEST_BYTES_A_SECOND = 4 << 20


class Rejected(Unavailable):
    """JetStream answered with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error.get("description", "an error"))
        self.code = error.get("err_code")


class LogMessage(NamedTuple):
    sequence: int
    #: This is one part of a record, or None if the message is a barrier.
    part: bytes | None
    last: bool


def stream_of(group: str) -> str:
    return STREAM if group == MAIN else f"{STREAM}_{group}"


def transfer_seconds(size: int) -> float:
    """Return the extra time to allow for sending `size` bytes."""
    return size / _SLOWEST_BYTES_A_SECOND


class Log:
    """Appends to, reads and trims the stream that holds the cluster's log."""

    def __init__(self, connection: NatsConnection, group: str) -> None:
        self.stream = stream_of(group)
        self._direct_get = f"$JS.API.DIRECT.GET.{self.stream}"
        self._connection = connection
        self.cluster = ""

    def subject(self, name: str) -> str:
        return f"lodestore.{self.cluster}.{name}"

    async def describe(self) -> dict[str, Any] | None:
        """Return the stream's configuration and state, or None if the stream does not exist.

        The answer may be stale, so the consistency of reads never depends on it.
        """
        try:
            return await self._ask(f"$JS.API.STREAM.INFO.{self.stream}")
        except Rejected as error:
            if error.code == _NOT_FOUND:
                return None
            raise

    async def create(self, cluster: str, replicas: int, seeded: bool, main: str) -> None:
        """Create the stream. If several nodes try at once, one wins, and `describe` shows which."""
        config = {
            "name": self.stream,
            "subjects": [f"lodestore.{cluster}.log", f"lodestore.{cluster}.barrier"],
            "num_replicas": replicas,
            "storage": "file",
            "discard": "new",
            "allow_atomic": True,
            "allow_direct": True,
            "metadata": {"cluster": cluster, "seeded": str(int(seeded)), "main": main or cluster},
        }
        try:
            await self._ask(f"$JS.API.STREAM.CREATE.{self.stream}", orjson.dumps(config), 5)
        except Rejected as error:
            if error.code != _EXISTS:
                raise

    async def barrier(self) -> int:
        """Append a barrier and return its sequence, which is above every acknowledged record's."""
        return int((await self._ask(self.subject("barrier")))["seq"])

    async def append(self, record: bytes, after: int) -> int | None:
        """Append a record and return its sequence, or None if the last record is not at `after`."""
        *leading, last = await self._connection.split(record)
        subject, extra = self.subject("log"), transfer_seconds(len(record))
        headers = {"Nats-Expected-Last-Subject-Sequence": str(after)}
        if leading:
            self._connection.trust(extra)
            batch = {"Nats-Batch-Id": secrets.token_hex(8)}
            for number, part in enumerate(leading, 1):
                headers |= batch | {"Nats-Batch-Sequence": str(number)}
                await self._connection.publish(subject, _MORE + part, headers)
                headers = {}
            headers = batch | {
                "Nats-Batch-Sequence": str(len(leading) + 1),
                "Nats-Batch-Commit": "1",
            }
        try:
            return int((await self._ask(subject, _LAST + last, _SECONDS + extra, headers))["seq"])
        except Rejected as error:
            if error.code in _CONFLICTS:
                return None
            raise

    async def read(self, start: int) -> list[LogMessage]:
        """Return some consecutive messages from `start` on.

        If the replica that answers lacks `start`, the messages begin with the next one it has.
        """
        request = orjson.dumps({"seq": start, "batch": _READ_MESSAGES, "max_bytes": _READ_BYTES})
        messages, barrier = list[LogMessage](), self.subject("barrier")
        replies = self._connection.replies(self._direct_get, request, _READ_SECONDS)
        async with aclosing(replies):
            async for data, headers in replies:
                if "Status" in headers:
                    break
                sequence = int(headers["Nats-Sequence"])
                if messages and sequence != messages[-1].sequence + 1:
                    break  # The next read starts here, and shows whether the log itself has a gap.
                part = None if headers["Nats-Subject"] == barrier and not data else data[1:]
                messages.append(LogMessage(sequence, part, data[:1] != _MORE))
        return messages

    async def last_record(self) -> int:
        """Return the sequence of the last record, according to whichever replica answers."""
        request = orjson.dumps({"last_by_subj": self.subject("log")})
        reply = await self._connection.request(self._direct_get, request, _READ_SECONDS)
        return int(reply.headers.get("Nats-Sequence", 0))

    async def trim(self, keep: int) -> None:
        """Delete every message before the sequence `keep`."""
        await self._ask(f"$JS.API.STREAM.PURGE.{self.stream}", orjson.dumps({"seq": keep}))

    async def _ask(
        self,
        subject: str,
        data: bytes = b"",
        seconds: float = _SECONDS,
        headers: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        reply = await self._connection.request(subject, data, seconds, headers)
        answer: dict[str, Any] = orjson.loads(reply.data) if reply.data else {"error": {}}
        if "error" in answer:
            raise Rejected(answer["error"])
        self._connection.trust()
        return answer
