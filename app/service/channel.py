"""The channel carries write requests from a worker to the writer, and their outcomes back.

A worker makes a socket pair and passes one end over the *control socket*, a datagram pair that
every process inherits. So there is no socket file to secure or clean up. A connection that is made
while the writer is being replaced waits in the control socket for the new writer.

A *frame* is a length followed by a MessagePack list, of requests in one direction and of their
outcomes in the other. A worker has at most one frame in flight. Requests that arrive meanwhile
gather for the next frame, so batches grow with the load, and all queueing happens in the worker,
which can refuse a request when its queue is full.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, cast

import msgspec

from app.service.eager import Handoff
from app.service.rounds import Rounds
from schemas.errors import Code, Problem
from storage.write.batch import WriteRequest
from storage.write.outcomes import Outcome, Refusal, decode_outcomes

_FRAME_BYTES = 4 << 20
_QUEUE_BYTES = 128 << 20
#: A queued write is refused after this long. A write that was sent waits twice as long.
_PATIENCE_SECONDS = 30

_encode = msgspec.msgpack.Encoder().encode

_UNKNOWN = Refusal(
    Code.OUTCOME_UNKNOWN,
    "The writer did not answer, so the write may or may not have been applied. "
    "Retry it with an Idempotency-Key, or read to find out.",
    {},
)
_NOT_SENT = Refusal(Code.OVERLOADED, "The write waited too long, and was not applied.", {})


class Frames(asyncio.Protocol):
    """Sends and receives the frames on one end of a channel."""

    def __init__(
        self, received: Callable[["Frames", bytes], None], lost: Callable[[], None]
    ) -> None:
        self._received = received
        self._lost = lost
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._lost()

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        if not buffer and len(data) == 4 + int.from_bytes(data[:4]):
            self._received(self, data[4:])
            return
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            frame = bytes(memoryview(buffer)[4:end])
            del buffer[:end]
            self._received(self, frame)

    @property
    def unfinished_bytes(self) -> int:
        """How much has arrived of the next frame."""
        return len(self._buffer)

    def abort(self) -> None:
        self._transport.abort()

    def send(self, items: list[Any]) -> None:
        if not self._transport.is_closing():
            frame = _encode(items)
            self._transport.writelines((len(frame).to_bytes(4), frame))


async def connect(control_socket: socket.socket, frames: Frames) -> None:
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(control_socket, [b"."], [theirs.fileno()])
    await asyncio.get_running_loop().create_unix_connection(lambda: frames, sock=ours)


class Acceptor:
    """Accepts channels from a control socket, and passes on their frames."""

    def __init__(
        self, control_socket: socket.socket, received: Callable[[Frames, bytes], None]
    ) -> None:
        self._received = received
        self._joining: set[asyncio.Task[object]] = set()
        #: How many channels are open.
        self.count = 0
        asyncio.get_running_loop().add_reader(control_socket, self._accept, control_socket)

    def _accept(self, control_socket: socket.socket) -> None:
        _, descriptors, _, _ = socket.recv_fds(control_socket, 1, 1)
        self.count += 1
        loop = asyncio.get_running_loop()
        joining = loop.create_task(
            loop.connect_accepted_socket(
                lambda: Frames(self._received, self._lost), socket.socket(fileno=descriptors[0])
            )
        )
        self._joining.add(joining)
        joining.add_done_callback(self._joining.discard)

    def _lost(self) -> None:
        self.count -= 1


class _Waiting(msgspec.Struct, gc=False):
    request: msgspec.Raw
    future: Handoff[Outcome]
    since: float


class WriterLink:
    """A worker's end of the channel. It queues write requests, and sends them in batches."""

    def __init__(
        self,
        control_socket: socket.socket,
        capacity: int,
        report_depth: Callable[[int], None],
        rounds: Rounds,
    ) -> None:
        self._rounds = rounds
        self._report_depth = report_depth
        self._control_socket = control_socket
        self._capacity = capacity
        self._loop = asyncio.get_running_loop()
        self._frames: Frames | None = None
        self._queue: deque[_Waiting] = deque()
        self._queued_bytes = 0
        self._sent: list[_Waiting] = []
        self._tasks = [self._loop.create_task(work) for work in (self._connect(), self._watch())]

    @property
    def is_busy(self) -> bool:
        return bool(self._queue or self._sent)

    def submit(self, request: WriteRequest, will_flush: bool = False) -> "asyncio.Future[Outcome]":
        """Queue a request. Unless the caller `will_flush`, it is sent with the other ready ones."""
        if len(self._queue) >= self._capacity or self._queued_bytes > _QUEUE_BYTES:
            raise Problem(Code.OVERLOADED, "Too many writes are waiting; try again shortly.")
        encoded = _encode(request)
        future: Handoff[Outcome] = Handoff(loop=self._loop)
        if not (will_flush or self._queue or self._sent):
            self._loop.call_soon(self.flush)
        self._queue.append(_Waiting(msgspec.Raw(encoded), future, monotonic()))
        self._queued_bytes += len(encoded)
        return future

    def flush(self) -> None:
        if self._sent or not self._queue or self._frames is None:
            return
        self._report_depth(len(self._queue))
        if self._queued_bytes <= _FRAME_BYTES:
            self._sent, self._queued_bytes = list(self._queue), 0
            self._queue.clear()
        else:
            floor = self._queued_bytes - _FRAME_BYTES
            while self._queued_bytes > floor:
                self._sent.append(self._take())
        self._frames.send([waiting.request for waiting in self._sent])

    def _take(self) -> _Waiting:
        waiting = self._queue.popleft()
        self._queued_bytes -= len(waiting.request)
        return waiting

    def _received(self, _: Frames, frame: bytes) -> None:
        sent, self._sent = self._sent, []
        self._report_depth(len(self._queue))
        self.flush()
        self._settle(sent, decode_outcomes(frame))

    def _settle(self, waiting: list[_Waiting], outcomes: list[Outcome]) -> None:
        """Resume the requests in a round, which sends their answers as it ends."""
        self._rounds.take_turn(partial(_resume, waiting, outcomes), True)

    async def _connect(self) -> None:
        while True:
            lost = asyncio.Event()
            await connect(self._control_socket, frames := Frames(self._received, lost.set))
            self._frames = frames
            self.flush()
            await lost.wait()
            sent, self._frames, self._sent = self._sent, None, []
            self._settle(sent, [_UNKNOWN] * len(sent))

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._report_depth(len(self._queue) + len(self._sent))
            overdue = monotonic() - _PATIENCE_SECONDS
            if self._sent and self._sent[0].since < overdue - _PATIENCE_SECONDS:
                self._settle(self._sent, [_UNKNOWN] * len(self._sent))
            while self._queue and self._queue[0].since < overdue:
                self._settle([self._take()], [_NOT_SENT])


def _resume(waiting: list[_Waiting], outcomes: list[Outcome]) -> None:
    for each, outcome in zip(waiting, outcomes, strict=True):
        each.future.settle(outcome)
