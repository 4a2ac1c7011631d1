"""This module authenticates HTTP requests."""

import re

from app.access import OWNER, STRANGER, Grant, Role
from app.service.keyring import Keyring
from app.settings import Settings
from schemas.errors import Code, Problem
from schemas.extjson import show

_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Guard:
    """Finds a request's grant from its key. Without keys, it refuses foreign hosts and origins."""

    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        self._keyring = keyring
        #: This maps the usual spelling of each Authorization header with a key from the settings to its
        #: grant, so that most requests need no call of `grant`. Python's hashes are keyed with a secret,
        #: so the time that a look-up takes reveals nothing about an access key.
        self.known: dict[bytes | None, Grant] = {
            b"Bearer " + secret: grant for secret, grant in keyring.fixed.items()
        }
        self._origins = {origin.encode() for origin in settings.cors_origin}
        self._own_host = settings.host.lower().encode()

    def grant(self, headers: dict[bytes, bytes]) -> Grant:
        if self.known:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            return (
                self._keyring.by_secret(key.lstrip()) if scheme.lower() == b"bearer" else STRANGER
            )
        # A server without keys can keep out a hostile web page only by checking Host and Origin.
        host = headers.get(b"host", b"localhost")
        if not _LOOPBACK_HOST.fullmatch(host) and host.partition(b":")[0].lower() != self._own_host:
            raise _foreign("Host", host, "Set an access key to serve under another name.")
        origin = headers.get(b"origin")
        if origin is not None and not self._allows(origin, host):
            raise _foreign("Origin", origin, "Name it with --cors-origin to let its pages in.")
        return OWNER

    def _allows(self, origin: bytes, host: bytes) -> bool:
        return origin in (b"http://" + host, b"https://" + host) or origin in self._origins


def denial(held: Role, needed: Role) -> Problem:
    if held is Role.ANYONE:
        detail = "Send a valid access key, as `Authorization: Bearer KEY`."
        return Problem(Code.UNAUTHENTICATED, detail)
    detail = f"This needs the {needed.name.lower()} role, and the key grants {held.name.lower()}."
    return Problem(Code.FORBIDDEN, detail)


def _foreign(header: str, value: bytes, advice: str) -> Problem:
    detail = f"The {header} {show(value.decode('latin-1'))} is foreign. {advice}"
    return Problem(Code.FOREIGN_ORIGIN, detail)
