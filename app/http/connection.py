"""One HTTP connection: uvicorn's, with a direct path and with the limits that uvicorn lacks.

Each request joins the connection's queue, and is served once those before it have been answered.
A request for a direct route joins when its small body is whole, and goes straight to the gateway.
Any other joins as soon as its head is read, as one of uvicorn's ASGI cycles, and goes to FastAPI.
"""

import asyncio
from collections import deque
from time import monotonic
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)
from uvicorn.server import ServerState

from app import eager
from app.http.application import REQUEST
from app.http.request import Request
from app.http.response import Response, problem_response
from app.http.rounds import MAX_HEAD_BYTES, Rounds
from native.kernels import HeadTooLarge, RequestReader
from schemas.errors import Code, Problem

#: A body must grow by this much within each timeout, so that a trickle cannot hold a connection.
_MIN_PROGRESS_BYTES = 1024
#: How many pipelined requests are answered in one turn, and may wait before reading pauses.
_TURN_REQUESTS = 32
#: This much is sent at once, so that the transport can push back on a client that does not read.
_PROMPT_BYTES = 16 << 10

#: What waits in a connection's queue. A `Problem` is a refusal that ends the connection.
_Queued = Request | RequestResponseCycle | Problem


class Connection(HttpToolsProtocol):
    def __init__(self, rounds: Rounds, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._rounds = rounds
        self._queue: deque[_Queued] = self.pipeline  # type: ignore[assignment]
        #: The cycle whose body is being read.
        self._incoming: RequestResponseCycle | None = None
        #: The request that is being answered.
        self._active: Request | RequestResponseCycle | None = None
        self._events: list[Request | bytes | None] = []
        self._reader = RequestReader(rounds.router, self._events)
        self._unsent = b""
        self._refused = False
        self._received = self._head_bytes = 0
        self._progress: tuple[object, float] = None, 0.0
        self._start_parser()

    # Reading

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        head, failure = self._reader.headers, None
        try:
            self.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            failure = error
        for event in self._events:
            if type(event) is Request and event.route:
                self._enqueue(event)
            else:
                self._feed_cycle(event)
        self._events.clear()
        self._received += len(data)
        if isinstance(failure, httptools.HttpParserUpgrade):
            self._decline_upgrade(data[failure.args[0] :])
        elif failure:
            too_large = isinstance(failure.__context__, HeadTooLarge)
            self._refuse(_head_too_large() if too_large else _malformed())
        elif head is not None:
            # The reader counts a header only once it is whole, and one may never end.
            self._head_bytes = self._head_bytes + len(data) if head is self._reader.headers else 0
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(_head_too_large())

    def _start_parser(self) -> None:
        self.parser = self._reader.parser = httptools.HttpRequestParser(self._reader)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.

    def _feed_cycle(self, event: Request | bytes | None) -> None:
        if isinstance(event, Request):
            self._incoming = self.cycle = self._cycle_for(event)
            self._enqueue(self.cycle)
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
            # It is left percent-encoded, so that an escaped slash does not end a segment.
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

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without its offer, since the parser has dropped its body.

        Java's client and `curl --http2` make such an offer with every request.
        """
        method, head = self.parser.get_method(), self._reader.headers or {}
        if method == b"CONNECT":
            self._refuse(_malformed())
            return
        version = self.parser.get_http_version().encode()
        line = b"%b %b HTTP/%b\r\n" % (method, self._reader.target, version)
        headers = (b"%b: %b\r\n" % header for header in head.items() if header[0] != b"upgrade")
        self._start_parser()
        self.data_received(b"".join((line, *headers, b"\r\n", rest)))

    # Answering

    def _enqueue(self, item: _Queued) -> None:
        if not self._queue:
            if self._active is None:
                self._rounds.take_turn(self._serve)
        elif len(self._queue) >= _TURN_REQUESTS:
            self.flow.pause_reading()
        self._queue.append(item)

    def _serve(self) -> None:
        """Serve the queue until a request has to wait, or the turn is over."""
        gateway, queue, left = self._rounds.gateway, self._queue, _TURN_REQUESTS
        while queue and left and self._active is None and not self.flow.write_paused:
            item, left = queue.popleft(), left - 1
            if type(item) is Request:
                if item.route.is_point_read and not gateway.clustered:  # type: ignore[union-attr]
                    self._send(gateway.respond_now(item), item.method, item.keep_alive)
                else:
                    self._active = item
                    eager.run(gateway.respond(item), self._answered)
                    return
            elif isinstance(item, RequestResponseCycle):
                self._flush()
                self._active = item
                self._start_asgi_task(item, self.app)
            elif isinstance(item, Problem):
                self._send(problem_response(item), b"", keep_alive=False)
        if self._active is None and (queue or self.flow.read_paused):
            self._proceed()

    def _answered(self, response: Response) -> None:
        request = self._active
        assert isinstance(request, Request)
        self._send(response, request.method, request.keep_alive)
        self._proceed()

    def on_response_complete(self) -> None:
        """uvicorn's, less its keep-alive timer: `enforce_deadline` closes idle connections."""
        self._proceed()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._active is None:
            self._proceed()

    def _proceed(self) -> None:
        self._active = None
        if self.transport.is_closing():
            self._queue.clear()
        elif not self._queue:
            self.flow.resume_reading()
        elif not self.flow.write_paused:
            self._rounds.take_turn(self._serve)

    def _send(self, response: Response, method: bytes, keep_alive: bool) -> None:
        if not self._unsent:
            self._rounds.flush_soon(self._flush)
        parts = (
            self._unsent,
            STATUS_LINE[response.status],
            response.header_lines(),
            b"date: ",
            self.server_state.default_headers[0][1],
            b"\r\n\r\n" if keep_alive else b"\r\nconnection: close\r\n\r\n",
            b"" if method == b"HEAD" else response.body,
        )
        self._unsent = b"".join(parts)
        if not keep_alive:
            self._close()
        elif len(self._unsent) > _PROMPT_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._unsent and not self.transport.is_closing():
            self.transport.write(self._unsent)
        self._unsent = b""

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
        self._reader.parser = None
        if isinstance(self._active, RequestResponseCycle):
            self.cycle = self._active  # uvicorn tells only this cycle that its client has gone.
        super().connection_lost(exc)

    def enforce_deadline(self, now: float, timeout: float) -> None:
        reader = self._reader
        in_head, in_body = reader.headers is not None, reader.pending or self._incoming
        progress: object
        if self.flow.read_paused or self._refused:
            progress = None
        elif in_head or not reader.begun:
            progress = reader.begun
        elif in_body:
            progress = reader.begun, self._received // _MIN_PROGRESS_BYTES
        elif self._active is None and not self._queue:
            progress, timeout = ("idle", self._received), self.timeout_keep_alive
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
            self._enqueue(problem)
        elif self._queue:  # It is the last there, and has not begun.
            self._queue[-1] = problem
        elif cycle.response_started:
            self._close()
        else:  # Its handler is waiting for the rest of the body, or must not answer after this.
            cycle.disconnected = True
            cycle.message_event.set()
            self._send(problem_response(problem), b"", keep_alive=False)

    def _close(self) -> None:
        self._flush()
        self._queue.clear()
        self.transport.close()


def _malformed() -> Problem:
    return Problem(Code.MALFORMED_REQUEST, "This is not a valid HTTP/1.1 request.")


def _head_too_large() -> Problem:
    detail = f"A request's line and headers may take {MAX_HEAD_BYTES} bytes."
    return Problem(Code.HEADERS_TOO_LARGE, detail)


async def watch_connections(state: ServerState, timeout: float) -> None:
    """One sweep for all connections costs less than a timer for each request."""
    while True:
        await asyncio.sleep(min(timeout / 4, 2))
        now = monotonic()
        for connection in list(state.connections):
            if isinstance(connection, Connection):
                connection.enforce_deadline(now, timeout)
