"""What the processes that serve clients know of the cluster. Only the writer speaks to NATS."""

import hmac
import mmap
import secrets

from app.settings import Settings
from native.kernels import is_sound, seal
from schemas.api.cluster import ClusterState

_BYTES = 1 << 20
_ATTEMPTS = 1000


class ClusterStatus:
    """The cluster's state, in memory that is shared before the processes are forked."""

    def __init__(self, url: str) -> None:
        #: Where peers reach this node.
        self.url = url
        #: Told only to those who can use NATS.
        self.ticket = secrets.token_hex(16)
        self._memory = mmap.mmap(-1, _BYTES)

    def write(self, state: ClusterState) -> None:
        sealed = seal(state.model_dump_json().encode())
        self._memory[: 4 + len(sealed)] = len(sealed).to_bytes(4) + sealed

    def read(self) -> ClusterState | None:
        """There is no lock, so a reading that overlaps a writing fails its checksum."""
        for _ in range(_ATTEMPTS):
            sealed = self._memory[4 : 4 + int.from_bytes(self._memory[:4])]
            if is_sound(sealed):
                return ClusterState.model_validate_json(sealed[:-4])
        return None


def key_proof(settings: Settings, ticket: str) -> str:
    return snapshot_pass(settings, f"proof {ticket}")


def snapshot_pass(settings: Settings, ticket: str) -> str:
    """Return what opens a member's snapshot. The cluster's key itself is never sent."""
    return hmac.new((settings.cluster_key or "").encode(), ticket.encode(), "sha256").hexdigest()
