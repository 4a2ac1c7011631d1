"""Clients authenticate with SCRAM-SHA-256.

The user name is the name of a role, and the password is that role's access key.
"""

from scramp import ScramException, ScramMechanism

from app.access import Keys, Role
from app.mongo.errors import Refused
from schemas.error_numbers import Mongo

MECHANISM = "SCRAM-SHA-256"
_ITERATIONS = 15_000


class Scram:
    def __init__(self, keys: Keys) -> None:
        self.mechanism = ScramMechanism(MECHANISM)
        self.credentials = {
            role.name.lower(): self.mechanism.make_auth_info(key.decode(), _ITERATIONS)
            for role, key in keys.by_role.items()
        }


class Conversation:
    """Holds the state of one client's SCRAM exchange."""

    def __init__(self, scram: Scram, brief: bool) -> None:
        #: A brief conversation ends with the proofs. An older driver sends one more, empty message.
        self.brief = brief
        self._credentials = scram.credentials
        self._server = scram.mechanism.make_server(self._look_up)
        self._user = ""
        #: The role is set once the client has proved that it has the key.
        self.role: Role | None = None

    def answer(self, payload: bytes) -> bytes:
        try:
            if not self._user:
                self._server.set_client_first(payload.decode())
                return str(self._server.get_server_first()).encode()
            self._server.set_client_final(payload.decode())
        except (ScramException, ValueError):
            raise failed() from None
        self.role = Role[self._user.upper()]
        return str(self._server.get_server_final()).encode()

    def _look_up(self, user: str) -> object:
        self._user = user
        return self._credentials.get(user)


def failed() -> Refused:
    message = "Authentication failed. The user is admin, write or read, and the password its key."
    return Refused(Mongo.AuthenticationFailed, message, 401)
