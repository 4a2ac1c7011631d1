"""uvicorn's HTTP connection, with the limits that it lacks: on headers, and on half-sent requests."""

import asyncio
import sys
from time import monotonic

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.server import ServerState

from app.http.cork import Corked
from app.http.response import problem_response
from schemas.errors import Code, Problem

_MAX_HEADER_BYTES = 64 << 10
#: A body must grow by this much within each timeout, so that a trickle cannot hold a connection.
_MIN_PROGRESS_BYTES = 1024


class Connection(HttpToolsProtocol):
    _received = 0
    _header_bytes = 0
    _progress: object = None
    _progress_time = 0.0
    _upgrade_at: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = Corked(transport)

    def data_received(self, data: bytes) -> None:
        in_headers = self._in_headers()
        scope = self.scope
        super().data_received(data)
        if self._upgrade_at is not None:
            self._decline_upgrade(data[self._upgrade_at :])
            return
        self._received += len(data)
        # Only a read that lies wholly inside one request's headers is known to hold nothing else.
        if in_headers and scope is self.scope and self._in_headers():
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                detail = f"A request's line and headers may take {_MAX_HEADER_BYTES} bytes."
                self._refuse(Problem(Code.HEADERS_TOO_LARGE, detail))
        else:
            self._header_bytes = 0

    def on_response_complete(self) -> None:
        """uvicorn's, less its keep-alive timer: `enforce_deadline` closes idle connections."""
        self.flow.resume_reading()
        if self.pipeline and not self.transport.is_closing():
            self._start_asgi_task(*self.pipeline.pop())

    def send_400_response(self, msg: str) -> None:
        self._refuse(Problem(Code.MALFORMED_REQUEST, "This is not a valid HTTP/1.1 request."))

    def enforce_deadline(self, now: float, timeout: float) -> None:
        progress: object
        if self.cycle is None or self._in_headers():
            progress = id(self.scope)
        elif self.cycle.more_body and not self.flow.read_paused:
            progress = id(self.scope), self._received // _MIN_PROGRESS_BYTES
        elif self.cycle.response_complete:
            progress, timeout = self._received, self.timeout_keep_alive
        else:
            progress = None
        if progress is None or progress != self._progress:
            self._progress, self._progress_time = progress, now
        elif now - self._progress_time > timeout:
            if self.scope is None or (not self._in_headers() and self.cycle.response_started):
                self.transport.close()
            else:
                detail = f"The request stopped arriving for {timeout:g} seconds."
                self._refuse(Problem(Code.REQUEST_TIMEOUT, detail))

    def _should_upgrade(self) -> bool:
        """Take over every offer to upgrade, since the parser drops the body that comes with one."""
        return self.parser.get_method() != b"CONNECT"

    def handle_websocket_upgrade(self) -> None:
        signal = sys.exception()
        assert isinstance(signal, httptools.HttpParserUpgrade)
        self._upgrade_at = signal.args[0]

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without the offer. Java's client and `curl --http2` make one."""
        self._upgrade_at = None
        version = self.parser.get_http_version().encode()
        line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, version)
        headers = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        self.data_received(b"".join((line, *headers, b"\r\n", rest)))

    def _in_headers(self) -> bool:
        return self.scope is not (self.cycle and self.cycle.scope)

    def _refuse(self, problem: Problem) -> None:
        if self.transport.is_closing():
            return
        response = problem_response(problem)
        headers = b"".join(b"%b: %b\r\n" % header for header in response.headers)
        self.transport.write(
            b"%b%bconnection: close\r\n\r\n%b"
            % (STATUS_LINE[response.status], headers, response.body)
        )
        self.transport.close()


async def watch_connections(state: ServerState, timeout: float) -> None:
    """One sweep for all connections costs less than a timer for each request."""
    while True:
        await asyncio.sleep(min(timeout / 4, 2))
        now = monotonic()
        for connection in list(state.connections):
            if isinstance(connection, Connection):
                connection.enforce_deadline(now, timeout)
