"""Routes about the server itself."""

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing

from app.access import Role
from app.admin.backup import backup
from app.cluster import spare
from app.http.request import Request
from app.http.response import Response, StreamedResponse, json_response
from app.http.routing import Media, route
from app.metrics import Readings
from app.service.groups.member import Groups
from schemas.api.cluster import ClusterState
from schemas.api.responses import Health
from schemas.errors import Code, Problem
from storage.write.commands.target import Ping

_READY_SECONDS = 2


@route("GET", "/health", Role.ANYONE, answers={200: Health})
async def health(request: Request) -> Response:
    """Check that the server reads

    Use it as a liveness probe.
    """
    if not spare.is_waiting(request.service.settings):
        await request.service.consistency.catch_up(local=True)
    with request.service.store.snapshot():
        return json_response({"status": "ok"})


@route("GET", "/ready", Role.ANYONE, answers={200: Health})
async def ready(request: Request) -> Response:
    """Check that the server also writes

    Use it as a readiness probe: it is a 503 while the writer is not answering, or has no quorum.
    It also fails while the disk is full, or damage is known.
    """
    if request.service.damage.is_known():
        raise Problem(Code.DAMAGED, "Some data is damaged; the server's log names the place.")
    try:
        ping = request.service.submit(Ping(), None, request.service.settings.group)
        await asyncio.wait_for(ping, _READY_SECONDS)
    except TimeoutError:
        if not request.service.cluster_state().quorum:
            raise Problem(
                Code.NO_QUORUM, "This node has no quorum, or has not caught up."
            ) from None
        raise Problem(Code.TIMEOUT, "The writer is not answering.") from None
    await request.service.consistency.catch_up(local=True)
    with request.service.store.snapshot() as snapshot:
        request.service.store.space.require_room(snapshot.txn)
    return json_response({"status": "ok"})


@route("GET", "/metrics", Role.READ, answers={200: Media("text/plain")}, barrier=False)
async def metrics(request: Request) -> Response:
    """Read the metrics

    They are in Prometheus's text format, and summed over the workers.
    """
    store = request.service.store
    with store.snapshot() as snapshot:
        used, free = store.space.measure(snapshot.txn)
        counters = snapshot.load_state()
        gauges: Readings = {
            "used_bytes": ("What the data takes in its file.", used),
            "free_bytes": ("How much more data there is room for.", free),
            "revision": ("The number of the last change.", counters.revision),
            "outcome_bytes": ("What large answers take, kept for retries.", counters.outcome_bytes),
        }
    damage, report = request.service.damage, request.service.damage.read()
    gauges |= {
        "damage": ("Places known to be damaged.", len(report.faults) or damage.is_known()),
        "scrubbed_timestamp_seconds": ("When all the data was last verified.", report.finished),
    }
    if request.service.settings.cluster:
        gauges |= _cluster_gauges(request.service.cluster_state())
    text = request.service.metrics.render(gauges)
    return Response(text, media_type=b"text/plain; version=0.0.4; charset=utf-8")


def _cluster_gauges(state: ClusterState) -> Readings:
    position, lag = next(((m.position, m.lag) for m in state.members if m.self), (0, 0))
    return {
        "cluster_quorum": ("1 while this node has a quorum and has caught up.", state.quorum),
        "cluster_survivable": ("How many more failures are survivable.", state.survivable),
        "cluster_members": ("Nodes that are being heard.", sum(m.live for m in state.members)),
        "cluster_position": ("The last record of the log that is applied here.", position),
        "cluster_lag": ("Changes that another node has and this one lacks.", lag),
        "cluster_fault": ("1 while this node cannot apply the log.", state.fault is not None),
        "cluster_log_bytes": (
            "What the log takes.",
            state.log.bytes if state.log else math.nan,
        ),
        "group_survivable": (
            "How many more failures each group can survive.",
            {name: it.survivable for name, it in state.groups.items()},
        ),
        "group_tolerate": (
            "How many each was made to survive.",
            {name: it.tolerate for name, it in state.groups.items()},
        ),
        "group_quorum": (
            "1 while each is heard and has a quorum.",
            {name: it.quorum for name, it in state.groups.items()},
        ),
        "cluster_moves": ("Collections that are being moved between groups.", len(state.moves)),
        "cluster_spares": ("Nodes that wait to replace a lost one.", len(state.spares)),
    }


@route(
    "GET",
    "/v1/backup",
    Role.ADMIN,
    answers={200: Media("application/octet-stream")},
    is_for_whole_server=True,
    ticket_seconds=60,
)
async def take_backup(request: Request) -> Response:
    """Take a backup

    It is one checksummed file, consistent across collections. Writes go on meanwhile.
    """
    await request.catch_up()
    service = request.service
    if (groups := service.several_groups) and not request.is_local:
        return await backup_response(_backup_of_all(groups, request))
    return await backup_response(backup(service.settings, service.store, with_history=False))


async def _backup_of_all(groups: Groups, request: Request) -> AsyncGenerator[bytes, None]:
    async with (
        groups.gathered(request) as store,
        aclosing(backup(groups.host.settings, store, False)) as parts,
    ):
        async for part in parts:
            yield part


async def backup_response(parts: AsyncGenerator[bytes, None]) -> Response:
    await anext(parts)  # Wait for the copy, so that a failure can still set the response's status.
    return StreamedResponse(parts=parts, media_type=b"application/octet-stream")
