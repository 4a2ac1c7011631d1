"""The change feed, as server-sent events."""

import math
from collections.abc import AsyncGenerator
from time import monotonic

from app.access import Role
from app.http.request import Request
from app.http.response import Response, StreamedResponse
from app.http.routing import COLLECTION, Media, route
from app.service.core import Service
from schemas import extjson
from schemas.api.requests import ChangesOptions
from schemas.errors import Code, Problem
from schemas.values import Document
from storage.engine.store import Snapshot
from storage.read.changes import Event
from storage.read.listening import Listener, Subject

#: A quiet feed sends its position this often, so that proxies keep the connection open and the
#: client's resume token does not expire.
_HEARTBEAT_SECONDS = 15


@route(
    "GET",
    COLLECTION + "/changes",
    Role.READ,
    query=ChangesOptions,
    answers={200: Media("text/event-stream")},
    ticket_seconds=3600,
)
async def follow_changes(request: Request) -> Response:
    """Follow a collection's changes

    Each event's `id` is a token to resume from. With no token, the feed starts now.
    """
    options = request.query(ChangesOptions)
    # A browser that reconnects sends its first URL again, and its position in the header.
    token = request.headers.get(b"last-event-id", b"").decode("latin-1") or options.after
    if token or request.service.is_grouped:  # A token may be from a node that is ahead of this one.
        await request.service.consistency.catch_up()

    def open_feed(snapshot: Snapshot) -> Listener:
        if token is None:
            snapshot.catalog.named(request.collection)
        return Listener(snapshot, Subject(request.collection), token)

    feed = await request.read(open_feed, math.inf)
    events = _events(request.service, feed, options.follow)
    stream = StreamedResponse(parts=events, media_type=b"text/event-stream")
    return stream.with_header(b"cache-control", "no-cache")


def _printed(event: Event) -> bytes:
    data: Document = {"op": event.op}
    if event.op != "invalidate":
        data["_id"] = event.document["_id"]
    if event.op in ("insert", "update"):
        data["document"] = event.document
    return b"id: %b\ndata: %b\n\n" % (event.token.encode(), extjson.dumps(data))


async def _events(service: Service, feed: Listener, follow: bool) -> AsyncGenerator[bytes, None]:
    commits, spoke = service.commits, monotonic()
    # With this id, a browser that loses the connection before any event still misses none.
    yield b": listening\nid: %b\n\n" % feed.token.encode()
    while not commits.closing:
        seen = commits.latest()
        try:
            async with commits.turn(feed.subject.name or ""):
                events = await service.read(
                    lambda s: b"".join(map(_printed, feed.read(s))), local=feed.current
                )
        except Problem as problem:
            # The feed fell behind the log, or lost a group. The client gets the error on reconnecting.
            if problem.code is Code.TOKEN_EXPIRED or (follow and problem.code is Code.NO_QUORUM):
                return
            raise
        if events:
            yield events
            del events  # A waiting feed must not hold a large change.
            spoke = monotonic()
        if feed.ended:
            return
        if feed.is_waiting:
            is_over = feed.current and not follow
            if is_over or monotonic() - spoke >= _HEARTBEAT_SECONDS:
                yield b"id: %b\n\n" % feed.token.encode()
                spoke = monotonic()
            if is_over:
                return
            await commits.wait(seen, _HEARTBEAT_SECONDS)
