"""Clients authenticate with SCRAM-SHA-256.

The user is the name of a stored key, or of the role of a key in the settings. The password is the secret.
"""

from typing import Any

from scramp import ScramException

from app.access import SCRAM, STRANGER, Grant, Role
from app.mongo.errors import Refused
from app.service.keyring import Keyring, secrets_of
from app.settings import Settings
from schemas.error_numbers import Mongo

MECHANISM = "SCRAM-SHA-256"
_ITERATIONS = 15_000


def credentials_of(settings: Settings) -> dict[str, Any]:
    return {
        role.name.lower(): SCRAM.make_auth_info(it, _ITERATIONS)
        for role, it in secrets_of(settings).items()
    }


class Conversation:
    """Holds the state of one client's SCRAM exchange."""

    def __init__(self, credentials: dict[str, Any], keyring: Keyring, brief: bool) -> None:
        #: A brief conversation ends with the proofs. An older driver sends one more, empty message.
        self.brief = brief
        self._credentials, self._keyring = credentials, keyring
        self._server = SCRAM.make_server(self._look_up)
        self._claimed = STRANGER
        #: The grant is set once the client has proved that it has the key.
        self.grant: Grant | None = None

    def answer(self, payload: bytes) -> bytes:
        try:
            if not self._claimed.role:
                self._server.set_client_first(payload.decode())
                return str(self._server.get_server_first()).encode()
            self._server.set_client_final(payload.decode())
        except (ScramException, ValueError):
            raise failed() from None
        self.grant = self._claimed
        return str(self._server.get_server_final()).encode()

    def _look_up(self, user: str) -> object:
        if user in self._credentials:
            self._claimed = Grant.of_role(Role[user.upper()], user)
            return self._credentials[user]
        self._claimed = self._keyring.by_name(user)
        return self._claimed.key and self._claimed.key.scram


def failed() -> Refused:
    message = (
        "Authentication failed. The user is a key's name or role, and the password its secret."
    )
    return Refused(Mongo.AuthenticationFailed, message, 401)
