"""This module shares the cluster's status with the processes that serve clients.

Only the writer process talks to NATS, so the other processes learn the status from it.
"""

import hmac
import secrets

from app.board import Board
from app.settings import Settings
from schemas.api.cluster import ClusterState


class ClusterStatus:
    """Holds the cluster's state. It is made before the processes are forked."""

    def __init__(self, url: str) -> None:
        #: Peers reach this node at this URL.
        self.url = url
        #: The ticket is sent only in heartbeats, so only clients of NATS can learn it.
        self.ticket = secrets.token_hex(16)
        self._board = Board()

    def write(self, state: ClusterState) -> None:
        self._board.write(state.model_dump_json().encode())

    def read(self) -> ClusterState | None:
        text = self._board.read()
        return ClusterState.model_validate_json(text) if text else None


def key_proof(settings: Settings, ticket: str) -> str:
    return snapshot_pass(settings, f"proof {ticket}")


def snapshot_pass(settings: Settings, ticket: str) -> str:
    """Return the token that authorizes fetching a member's snapshot.

    The token is an HMAC of the member's ticket, so the cluster's key itself is never sent.
    """
    return hmac.new((settings.cluster_key or "").encode(), ticket.encode(), "sha256").hexdigest()
