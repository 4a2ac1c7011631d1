"""This module shares the cluster's status with the processes that serve clients.

Only the writer process talks to NATS, so the other processes learn the status from it.
"""

import hmac
import secrets
from time import monotonic

import msgspec
from msgspec import Struct

from app.board import Board
from app.settings import Settings
from schemas.api.cluster import ClusterState

#: A node that has been silent for this long is taken to be down.
SILENCE_SECONDS = 2


class Presence(Struct, frozen=True):
    """What a node announces to the nodes of all groups."""

    url: str
    ticket: str
    #: A spare has no group.
    group: str
    tolerate: int = 0
    able: bool = False
    leads: bool = False
    survivable: int = 0
    #: The version of its catalog.
    version: int = 0
    #: The URL of the node whose place it took, if it was a spare. A waiting spare has here the only
    #: group that it will join, if there is one.
    replaces: str | None = None
    #: How long each of its group's nodes that nobody has replaced has been silent, by URL. An empty URL
    #: says how long the group has had too few nodes to survive its `tolerate`.
    missing: dict[str, float] = {}
    #: When it was last heard, by the listener's monotonic clock.
    heard: float = 0

    @property
    def is_live(self) -> bool:
        return monotonic() < self.heard + SILENCE_SECONDS


_decode_nodes = msgspec.msgpack.Decoder(list[Presence]).decode


class ClusterStatus:
    """Holds the cluster's state. It is made before the processes are forked."""

    def __init__(self, url: str) -> None:
        #: Peers reach this node at this URL.
        self.url = url
        #: The ticket is sent only in heartbeats, so only clients of NATS can learn it.
        self.ticket = secrets.token_hex(16)
        self._board, self._directory = Board(), Board()
        self._nodes: tuple[bytes | None, list[Presence]] = None, []

    def write_nodes(self, nodes: list[Presence]) -> None:
        self._directory.write(msgspec.msgpack.encode(nodes))

    def nodes(self) -> list[Presence]:
        if (encoded := self._directory.read()) and encoded != self._nodes[0]:
            self._nodes = encoded, _decode_nodes(encoded)
        return self._nodes[1]

    def write(self, state: ClusterState) -> None:
        self._board.write(state.model_dump_json().encode())

    def read(self) -> ClusterState | None:
        text = self._board.read()
        return ClusterState.model_validate_json(text) if text else None


def key_proof(settings: Settings, ticket: str) -> str:
    return snapshot_pass(settings, f"proof {ticket}")


def snapshot_pass(settings: Settings, ticket: str) -> str:
    """Return the token that authorizes fetching a member's snapshot, or opening a link to it.

    The token is an HMAC of the member's ticket, so the cluster's key itself is never sent.
    """
    return hmac.new((settings.cluster_key or "").encode(), ticket.encode(), "sha256").hexdigest()
