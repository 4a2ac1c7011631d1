"""This module extends uvicorn's HTTP connection with a fast path, and with limits that it lacks.

Each request joins the connection's queue, and is served once the requests before it have been
answered. A request for a *direct* route, which is one that bypasses FastAPI, joins the queue when
its small body is complete and goes straight to the gateway. Any other request joins as soon as its
head has been read, and goes to FastAPI as a *cycle*: uvicorn's object for one ASGI request and its
response.
"""

import asyncio
from collections import deque
from time import monotonic
from typing import Any, cast

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.server import ServerState

from app.http.application import REQUEST, Answer
from app.http.direct import MAX_HEAD_BYTES, DirectPath
from app.http.request import Request
from app.http.response import Response, StreamedResponse, Takeover, problem_response
from app.service import eager
from app.service.unsent import SlicedTls
from native.kernels import HeadTooLarge, Outbox, RequestReader
from schemas.errors import Code, Problem

#: A body must grow by this much within each timeout, so that a trickle cannot hold a connection.
_MIN_PROGRESS_BYTES = 1024
#: A connection answers at most this many pipelined requests in one round (see `rounds`). It stops
#: reading while more than this many are waiting.
_TURN_REQUESTS = 32

#: These are the items of a connection's queue. A `Problem` is an error that ends the connection.
_Queued = Request | RequestResponseCycle | Problem


class Connection(HttpToolsProtocol):
    """Reads the requests of one HTTP connection, and answers them in order."""

    def __init__(self, path: DirectPath, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._gateway, self._rounds = path.gateway, path.gateway.service.rounds
        self._queue: deque[_Queued] = self.pipeline  # type: ignore[assignment]
        #: This is the cycle whose body is being read.
        self._incoming: RequestResponseCycle | None = None
        #: This is the request that is being answered.
        self._active: Request | RequestResponseCycle | None = None
        self._events: list[Request | bytes | None] = []
        self._reader = RequestReader(path.router, self._events, self._queue.append)
        self._outbox = Outbox(path.outboxes)
        #: This is true while the connection is waiting to be served in a round.
        self._is_due = False
        self._refused = False
        self._head_bytes = 0
        self._progress: tuple[object, float] = None, 0.0
        self._start_parser()

    # Reading

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(SlicedTls.around(transport))
        self._outbox.transport = self.transport

    def data_received(self, data: bytes) -> None:
        while data and not self._refused:
            head, packet, data = self._reader.headers, data, b""
            try:
                self.parser.feed_data(packet)
            except httptools.HttpParserUpgrade as offer:
                self._take_events()
                data = self._decline_upgrade(packet[offer.args[0] :])
            except httptools.HttpParserError as error:
                self._take_events()
                too_large = isinstance(error.__context__, HeadTooLarge)
                self._refuse(_head_too_large() if too_large else _malformed())
            else:
                if self._events:
                    self._take_events()
                if head is not None:
                    self._count_head(len(packet) if head is self._reader.headers else 0)
        self._attend(True)

    def _count_head(self, added: int) -> None:
        """Limit the size of a head that arrives in many packets.

        The reader counts a header only once it is complete, and a client might never finish one.
        """
        self._head_bytes = added and self._head_bytes + added
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(_head_too_large())

    def _take_events(self) -> None:
        for event in self._events:
            if type(event) is Request and event.route:
                self._queue.append(event)
            else:
                self._feed_cycle(event)
        self._events.clear()

    def _start_parser(self) -> None:
        self.parser = self._reader.parser = httptools.HttpRequestParser(self._reader)
        # uvicorn sets this too.
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _feed_cycle(self, event: Request | bytes | None) -> None:
        if isinstance(event, Request):
            self._incoming = self.cycle = self._cycle_for(event)
            self._queue.append(self.cycle)
        elif event is None:
            self._incoming = None
            self.cycle.more_body = False
            self.cycle.message_event.set()
        elif not self.cycle.response_complete:
            self.cycle.body += event
            self.cycle.message_event.set()
            if len(self.cycle.body) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()

    def _cycle_for(self, request: Request) -> RequestResponseCycle:
        scope: Any = {
            "type": "http",
            "asgi": {"version": self.asgi_version, "spec_version": "2.3"},
            "http_version": "1.1",
            "method": request.method.decode(),
            "scheme": self.scheme,
            # The path is left percent-encoded, so that an escaped slash does not end a segment.
            "path": request.path.decode("ascii"),
            "raw_path": request.path,
            "query_string": request.query_string,
            "headers": list(request.headers.items()),
            REQUEST: request,
        }
        return RequestResponseCycle(
            scope=scope,
            transport=self.transport,
            flow=self.flow,
            logger=self.logger,
            access_logger=self.access_logger,
            access_log=False,
            default_headers=self.server_state.default_headers,
            message_event=asyncio.Event(),
            expect_100_continue=request.headers.get(b"expect", b"").lower() == b"100-continue",
            keep_alive=request.keep_alive,
            on_response=self.on_response_complete,
        )

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """Return the request without its Upgrade header, so that it can be parsed again.

        The parser skips the body of a request that offers to upgrade the protocol. Java's client
        and `curl --http2` make such an offer with every request.
        """
        method, head = self.parser.get_method(), self._reader.headers or {}
        if method == b"CONNECT":
            self._refuse(_malformed())
            return b""
        version = self.parser.get_http_version().encode()
        line = b"%b %b HTTP/%b\r\n" % (method, self._reader.target, version)
        headers = (b"%b: %b\r\n" % header for header in head.items() if header[0] != b"upgrade")
        self._start_parser()
        return b"".join((line, *headers, b"\r\n", rest))

    # Answering

    def _attend(self, has_just_read: bool = False) -> None:
        """Join the next round if the queue can be served, and stop reading if the queue is long."""
        if self._queue and self._active is None and not self._is_due:
            self._is_due = True
            self._rounds.take_turn(self._serve, has_just_read)
        if len(self._queue) > _TURN_REQUESTS:
            self.flow.pause_reading()

    def _serve(self) -> None:
        """Serve the queue until a request has to wait, or the limit for one round is reached."""
        gateway, queue, left = self._gateway, self._queue, _TURN_REQUESTS
        self._is_due = False
        try:
            while queue and left and self._active is None and not self.flow.write_paused:
                item, left = queue.popleft(), left - 1
                if type(item) is not Request:
                    self._hand_over(item)  # type: ignore[arg-type]
                elif item.route in gateway.immediate:
                    self._outbox.add(gateway.respond_now(item), item.method, item.keep_alive)
                    if not item.keep_alive:
                        self._close()
                else:
                    self._active = item
                    eager.run(gateway.respond(item), self._answered)
                    return
            if (queue or self.flow.read_paused) and self._active is None:
                self._proceed()
        except Exception:  # The other connections in the round must still be served.
            self.logger.exception("A connection failed.")
            self.transport.abort()

    def _hand_over(self, item: RequestResponseCycle | Problem) -> None:
        if isinstance(item, Problem):
            self._end_with(item)
        else:
            self._outbox.flush()
            self._active = item
            self._start_asgi_task(item, self.app)

    def _answered(self, response: Response) -> None:
        request = self._active
        assert isinstance(request, Request)
        if type(response) is StreamedResponse and not request.has_left:  # Only a cycle can stream.
            self._outbox.flush()
            self._active = cycle = self._cycle_for(request)
            cycle.more_body = cycle.waiting_for_100_continue = False
            self._start_asgi_task(cycle, Answer(response))  # type: ignore[arg-type]
            return
        self._outbox.add(response, request.method, request.keep_alive)
        self._rounds.schedule()
        if type(response) is Takeover:
            self._yield_to(response.protocol)
            return
        if not request.keep_alive:
            self._close()
        self._active = None
        if self._queue or self.flow.read_paused:
            self._proceed()

    def _yield_to(self, protocol: asyncio.Protocol) -> None:
        self._outbox.flush()
        self.connections.discard(self)
        transport = (
            self.transport.inner if isinstance(self.transport, SlicedTls) else self.transport
        )
        transport.set_protocol(protocol)
        protocol.connection_made(transport)

    def on_response_complete(self) -> None:
        """Go on to the next request.

        Unlike uvicorn's method, this sets no timer: `enforce_deadline` closes idle connections.
        """
        self._proceed()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._gateway.service.unsent.block(self.transport)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._gateway.service.unsent.resume(self.transport)
        if self._active is None:
            self._proceed()

    def _proceed(self) -> None:
        self._active = None
        if self.transport.is_closing():
            self._queue.clear()
        elif not self._queue:
            self.flow.resume_reading()
        elif not self.flow.write_paused:
            self._attend()

    # Ending

    def shutdown(self) -> None:
        """Close the connection once the requests that it has begun are answered."""
        last = self._reader.pending or (self._queue[-1] if self._queue else self._active)
        if last is None:
            self._close()
        elif not isinstance(last, Problem):
            last.keep_alive = False

    def connection_lost(self, exc: Exception | None) -> None:
        self._queue.clear()
        self._reader.parser = self._outbox.transport = None
        if isinstance(self._active, RequestResponseCycle):
            self.cycle = self._active  # uvicorn reports the disconnection only to `self.cycle`.
            cast(Any, self.cycle.scope)[REQUEST].has_left = True
        elif self._active:
            self._active.has_left = True
        self._gateway.service.unsent.release(self.transport)
        super().connection_lost(exc)

    def cut_off(self, identities: set[bytes]) -> None:
        """End the answer that is under way, if its caller's key has ended."""
        active = self._active
        request = (
            cast(Any, active.scope)[REQUEST] if isinstance(active, RequestResponseCycle) else active
        )
        if request and request.grant.identity in identities:
            self.transport.abort()

    def enforce_deadline(self, now: float, timeout: float) -> None:
        reader = self._reader
        in_head, in_body = reader.headers is not None, reader.pending or self._incoming
        progress: object
        if self.flow.read_paused or self._refused:
            progress = None
        elif in_head or not reader.begun:
            progress = reader.begun
        elif in_body:
            progress = reader.begun, reader.body_bytes // _MIN_PROGRESS_BYTES
        elif self._active is None and not self._queue:
            progress, timeout = ("idle", reader.begun), self.timeout_keep_alive
        else:
            progress = None
        if progress is None or progress != self._progress[0]:
            self._progress = progress, now
        elif now - self._progress[1] > timeout:
            if not (in_head or in_body):
                self._close()
            else:
                detail = f"The request stopped arriving for {timeout:g} seconds."
                self._refuse(Problem(Code.REQUEST_TIMEOUT, detail))

    def _refuse(self, problem: Problem) -> None:
        """Refuse the request that is being read, and end the connection with that answer."""
        self._refused, cycle = True, self._incoming
        if cycle is None:
            self._queue.append(problem)
            self._attend()
        elif self._queue:  # The cycle is last in the queue, and its handler has not started.
            self._queue[-1] = problem
        elif cycle.response_started:
            self._close()
        else:  # The handler is running. Stop it from waiting for the body, and from answering.
            cycle.disconnected = True
            cycle.message_event.set()
            self._end_with(problem)

    def _end_with(self, problem: Problem) -> None:
        self._outbox.add(problem_response(problem), b"", False)
        self._close()

    def _close(self) -> None:
        self._outbox.flush()
        self._queue.clear()
        self.transport.close()


def _malformed() -> Problem:
    return Problem(Code.MALFORMED_REQUEST, "This is not a valid HTTP/1.1 request.")


def _head_too_large() -> Problem:
    detail = f"A request's line and headers may take {MAX_HEAD_BYTES} bytes."
    return Problem(Code.HEADERS_TOO_LARGE, detail)


async def watch_connections(state: ServerState, timeout: float) -> None:
    """Enforce all connections' deadlines from one loop, which is cheaper than a timer for each."""
    while True:
        await asyncio.sleep(min(timeout / 4, 2))
        now = monotonic()
        for connection in list(state.connections):
            if isinstance(connection, Connection):
                connection.enforce_deadline(now, timeout)
