"""The state of a cluster, as one node sees it."""

from pydantic import BaseModel, Field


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


class ClusterState(BaseModel):
    cluster: str | None = Field(default=None, description="Its id; null on a single node.")
    tolerate: int = Field(default=0, description="The failures that it was made to survive.")
    quorum: bool = Field(
        default=True, description="Whether this node can write, and read linearizably."
    )
    survivable: int = Field(default=0, description="How many more servers, or nodes, may fail now.")
    fault: str | None = Field(default=None, description="Why this node cannot apply the log.")
    log: LogState | None = Field(default=None, description="Null while NATS does not describe it.")
    members: list[MemberState] = []
