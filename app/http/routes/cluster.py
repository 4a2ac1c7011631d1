"""Routes about the cluster."""

from hmac import compare_digest

from app.access import Role
from app.cluster.snapshots import ROUTE
from app.cluster.status import snapshot_pass
from app.http.request import Request
from app.http.response import Response
from app.http.routes.server import backup_response
from app.http.routing import route
from schemas.api.cluster import ClusterState
from schemas.errors import Code, Problem


@route("GET", "/v1/cluster", Role.READ, answers={200: ClusterState}, barrier=False)
async def describe_cluster(request: Request) -> Response:
    """Describe the cluster

    It is this node's view, and needs no quorum. A single node is a cluster of one.
    """
    state = request.service.cluster_state()
    if state.fault and request.grant.scope:  # The fault may name any collection.
        state = state.model_copy(update={"fault": "This node cannot apply the log."})
    return Response(state.model_dump_json().encode())


@route("GET", ROUTE, Role.ANYONE, listed=False)
async def give_snapshot(request: Request) -> Response:
    """Give a peer this node's copy"""
    service = request.service
    expected = f"Bearer {snapshot_pass(service.settings, service.cluster_status.ticket)}".encode()
    if not compare_digest(request.headers.get(b"authorization", b""), expected):
        raise Problem(Code.UNAUTHENTICATED, "Only the cluster's own nodes may fetch a snapshot.")
    return await backup_response(request, with_history=True)
