"""The state of a cluster, as one node sees it."""

from pydantic import BaseModel, Field

from schemas.fields import Strict


class MemberState(BaseModel):
    url: str
    position: int = Field(description="The last record of the log that it has applied.")
    revision: int = Field(description="The number of its last change.")
    lag: int = Field(default=0, description="How many changes it is behind the furthest member.")
    live: bool = Field(default=True, description="Whether it was heard in the last two seconds.")
    self: bool = Field(default=True, description="Whether it is the node that answers.")
    leads: bool = Field(default=True, description="Whether writes are forwarded to it.")


class LogReplica(BaseModel):
    name: str = Field(description="Its NATS server's.")
    current: bool


class LogState(BaseModel):
    first: int
    last: int
    bytes: int
    leader: str | None
    replicas: list[LogReplica]


class NodeState(BaseModel):
    url: str
    live: bool
    leads: bool


class GroupState(BaseModel):
    tolerate: int = Field(description="The failures that it was made to survive.")
    quorum: bool = Field(description="Whether one of its nodes is heard, and can write.")
    survivable: int = Field(description="How many more of its servers, or nodes, may fail now.")
    draining: bool
    collections: int = Field(description="How many collections it holds, whole or in part.")
    nodes: list[NodeState]


class MoveState(BaseModel):
    collection: str
    source: str
    to: str
    slots: int = Field(description="How many of the collection's 256 slots are moving.")


class ChangeGroup(Strict):
    draining: bool = Field(description="Whether everything is to be moved off the group.")


class ClusterState(BaseModel):
    """From `tolerate` to `members`, this is about the group of the node that answers."""

    cluster: str | None = Field(default=None, description="Its id; null on a single node.")
    group: str | None = Field(default="main", description="This node's; null on a waiting spare.")
    tolerate: int = Field(default=0, description="The failures that it was made to survive.")
    quorum: bool = Field(
        default=True, description="Whether this node can write, and read linearizably."
    )
    survivable: int = Field(default=0, description="How many more servers, or nodes, may fail now.")
    fault: str | None = Field(default=None, description="Why this node cannot apply the log.")
    log: LogState | None = Field(default=None, description="Null while NATS does not describe it.")
    members: list[MemberState] = []
    groups: dict[str, GroupState] = {}
    moves: list[MoveState] = []
    spares: list[str] = Field(
        default=[], description="The URLs of the nodes that wait to replace one."
    )
