"""This module shares the cluster's status with the processes that serve clients.

Only the writer process talks to NATS, so the other processes learn the status from it.
"""

import hmac
import mmap
import secrets

from app.settings import Settings
from native.kernels import is_sound, seal
from schemas.api.cluster import ClusterState

_BYTES = 1 << 20
_ATTEMPTS = 1000


class ClusterStatus:
    """Holds the cluster's state in memory that is mapped before the processes are forked."""

    def __init__(self, url: str) -> None:
        #: Peers reach this node at this URL.
        self.url = url
        #: The ticket is sent only in heartbeats, so only clients of NATS can learn it.
        self.ticket = secrets.token_hex(16)
        self._memory = mmap.mmap(-1, _BYTES)

    def write(self, state: ClusterState) -> None:
        sealed = seal(state.model_dump_json().encode())
        self._memory[: 4 + len(sealed)] = len(sealed).to_bytes(4) + sealed

    def read(self) -> ClusterState | None:
        """Return the latest state, or None if there is none.

        There is no lock. A read that overlaps a write fails its checksum, and is repeated.
        """
        for _ in range(_ATTEMPTS):
            sealed = self._memory[4 : 4 + int.from_bytes(self._memory[:4])]
            if is_sound(sealed):
                return ClusterState.model_validate_json(sealed[:-4])
        return None


def key_proof(settings: Settings, ticket: str) -> str:
    return snapshot_pass(settings, f"proof {ticket}")


def snapshot_pass(settings: Settings, ticket: str) -> str:
    """Return the token that authorizes fetching a member's snapshot.

    The token is an HMAC of the member's ticket, so the cluster's key itself is never sent.
    """
    return hmac.new((settings.cluster_key or "").encode(), ticket.encode(), "sha256").hexdigest()
