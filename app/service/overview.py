"""The state of the whole cluster, as far as this node knows it without asking any other."""

from app.cluster.status import ClusterStatus, Presence
from app.settings import Settings
from schemas.api.cluster import ClusterState, GroupState, MemberState, MoveState, NodeState
from schemas.errors import Code, Problem
from schemas.placement import MAIN, Atlas, Group, Placement
from storage.engine import balance
from storage.engine.catalog import Catalog
from storage.engine.store import Snapshot
from storage.write.commands.groups import held_in


def of_cluster(settings: Settings, status: ClusterStatus, snapshot: Snapshot) -> ClusterState:
    catalog = snapshot.catalog
    if settings.cluster:
        nodes = sorted(status.nodes(), key=lambda it: it.url)
        state = status.read() or ClusterState(
            group=settings.group, tolerate=settings.tolerate, quorum=False
        )
    else:
        nodes = [Presence(status.url, "", MAIN, able=True, leads=True, heard=float("inf"))]
        state = ClusterState(
            members=[
                MemberState(url=status.url, position=0, revision=snapshot.load_state().revision)
            ]
        )
    heard = {it.group: Group(it.tolerate, "") for it in nodes if it.group}
    groups = heard | _atlas(settings, catalog).groups
    state.groups = {name: _group(name, it, nodes, catalog) for name, it in sorted(groups.items())}
    state.spares = [it.url for it in nodes if it.is_live and not it.group]
    is_spare = any(it.url == status.url and not it.group for it in nodes)
    if is_spare or state.group not in state.groups:
        state.group = None
    for name, collection in sorted(catalog.live.items()) if catalog.atlas else ():
        # A move that waits for an index or a schema is listed too.
        if move := collection.definition.spread.move or balance.next_move(
            catalog, collection.definition, 0
        ):
            state.moves.append(
                MoveState(collection=name, source=move.source, to=move.to, slots=len(move.slots))
            )
    return state


def require_group_for(settings: Settings, snapshot: Snapshot, placement: Placement) -> None:
    if not balance.fit_groups(_atlas(settings, snapshot.catalog), placement):
        detail = f"No group survives {placement.tolerate} failures; /v1/cluster lists the groups."
        raise Problem(Code.BAD_DEFINITION, detail, path="placement.tolerate")


def _atlas(settings: Settings, catalog: Catalog) -> Atlas:
    own = {MAIN: Group(settings.tolerate if settings.cluster else 0, "")}
    return catalog.atlas or Atlas(own if settings.group == MAIN else {})


def _group(name: str, group: Group, nodes: list[Presence], catalog: Catalog) -> GroupState:
    own = [it for it in nodes if it.group == name]
    able = [it for it in own if it.is_live and it.able]
    return GroupState(
        tolerate=group.tolerate,
        quorum=bool(able),
        survivable=min((it.survivable for it in able), default=0),
        draining=group.is_draining,
        collections=sum(catalog.shows(it.name) for it in held_in(catalog, name)),
        nodes=[NodeState(url=it.url, live=it.is_live, leads=it.is_live and it.leads) for it in own],
    )
