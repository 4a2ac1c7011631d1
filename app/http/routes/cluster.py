"""Routes about the cluster."""

from hmac import compare_digest

from app.access import Role
from app.admin.backup import backup
from app.cluster.snapshots import ROUTE
from app.cluster.status import snapshot_pass
from app.http.request import Request
from app.http.response import Response, Takeover
from app.http.routes.server import backup_response
from app.http.routing import route
from app.service.groups import peers
from app.service.groups.guest import Guest
from schemas.api.cluster import ChangeGroup, ClusterState, GroupState
from schemas.errors import Code, Problem
from storage.write.commands.groups import Drain


@route("GET", "/v1/cluster", Role.READ, answers={200: ClusterState}, barrier=False)
async def describe_cluster(request: Request) -> Response:
    """Describe the cluster

    It is this node's view, and needs no quorum. A single node is a cluster of one.
    """
    state = request.service.cluster_state()
    if state.fault and request.grant.scope:  # The fault may name any collection.
        state = state.model_copy(update={"fault": "This node cannot apply the log."})
    return Response(state.model_dump_json().encode())


@route(
    "PATCH",
    "/v1/cluster/groups/{group}",
    Role.ADMIN,
    body=ChangeGroup,
    answers={200: GroupState},
    is_for_whole_server=True,
)
async def change_group(request: Request) -> Response:
    """Drain a group, or let it take its share again

    The answer comes at once, and `/v1/cluster` shows the moves until they have ended.
    """
    await request.service.submit(Drain(request.tail, (await request.model(ChangeGroup)).draining))
    await request.service.consistency.catch_up()
    return Response(request.service.cluster_state().groups[request.tail].model_dump_json().encode())


@route("GET", ROUTE, Role.ANYONE, listed=False)
async def give_snapshot(request: Request) -> Response:
    """Give a peer this node's copy"""
    _require_node(request)
    return await backup_response(
        backup(request.service.settings, request.service.store, with_history=True)
    )


@route("GET", peers.ROUTE, Role.ANYONE, listed=False, direct=True)
async def open_link(request: Request) -> Response:
    """Answer the questions of another group's node"""
    _require_node(request)
    if not request.service.groups or request.receive:
        raise Problem(Code.BAD_PARAMETER, "Only a node of a cluster has links.")
    return Takeover(protocol=Guest(request.service.groups.host).frames)


def _require_node(request: Request) -> None:
    service = request.service
    expected = f"Bearer {snapshot_pass(service.settings, service.cluster_status.ticket)}".encode()
    if not compare_digest(request.headers.get(b"authorization", b""), expected):
        raise Problem(Code.UNAUTHENTICATED, "Only the cluster's own nodes may use this route.")
