"""A worker's view of the access keys: those of the settings, and those that the catalog stores."""

import asyncio
import base64
import hmac
from collections.abc import Callable
from contextlib import suppress
from time import time

from app.access import OWNER, STRANGER, Grant, Role, identity_of, verifier_of
from app.settings import Settings
from schemas.errors import Problem
from schemas.keys import StoredKey
from storage.engine.store import Snapshot

_WATCH_SECONDS = 0.2
_SIGNATURE_BYTES, _TIME_BYTES = 20, 5


def secrets_of(settings: Settings) -> dict[Role, str]:
    given = {
        Role.ADMIN: settings.admin_key,
        Role.WRITE: settings.write_key,
        Role.READ: settings.read_key,
    }
    return {role: secret for role, secret in given.items() if secret}


class Keyring:
    def __init__(self, settings: Settings, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        #: These are the grants of the keys in the settings, by secret.
        self.fixed: dict[bytes, Grant] = {}
        self._by_role = {
            role: Grant.of_role(role, role.name.lower()) for role in secrets_of(settings)
        }
        for role, secret in secrets_of(settings).items():
            self.fixed.setdefault(secret.encode(), self._by_role[role])
        self._keys: dict[str, StoredKey] = {}
        self._by_identity: dict[bytes, Grant] = {}
        self._ended: set[bytes] = set()

    def by_secret(self, secret: bytes) -> Grant:
        for known, grant in self.fixed.items():
            if hmac.compare_digest(secret, known):
                return grant
        return self.by_identity(identity_of(verifier_of(secret)))

    def by_name(self, name: str) -> Grant:
        self._refresh()
        return (
            self.by_identity(identity_of(key.verifier))
            if (key := self._keys.get(name))
            else STRANGER
        )

    def by_identity(self, identity: bytes) -> Grant:
        """Return the grant of a key that is valid now, or else STRANGER."""
        if len(identity) == 1:
            return self._by_role.get(Role(identity[0]), STRANGER) if self.fixed else OWNER
        self._refresh()
        grant = self._by_identity.get(identity, STRANGER)
        return STRANGER if _has_expired(grant) else grant

    def has_ended(self, identity: bytes) -> bool:
        """Whether a stored key had ended when this worker last looked, which it does often."""
        return identity not in self._by_identity

    def ticket(self, grant: Grant, subject: str, seconds: int) -> str:
        """Return a signed pass to one thing, which stands for a key until it or the key ends."""
        claim = int(time() + seconds).to_bytes(_TIME_BYTES) + self._label(grant)
        return (
            base64.urlsafe_b64encode(self._signature(claim, grant, subject) + claim)
            .decode()
            .rstrip("=")
        )

    def by_ticket(self, ticket: str, subject: str) -> Grant:
        with suppress(ValueError):
            raw = base64.urlsafe_b64decode(ticket + "==")
            signature, claim = raw[:_SIGNATURE_BYTES], raw[_SIGNATURE_BYTES:]
            label = claim[_TIME_BYTES:]
            grant = self.by_name(label[1:].decode()) if label[1:] else self.by_identity(label)
            is_signed = hmac.compare_digest(signature, self._signature(claim, grant, subject))
            if is_signed and int.from_bytes(claim[:_TIME_BYTES]) > time():
                return grant
        return STRANGER

    async def watch(self, end: Callable[[set[bytes]], None]) -> None:
        """Call `end` with the identities of the keys that have been revoked or have expired."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(Problem):  # No snapshot may be free just now.
                self._refresh()
            self._ended.update(id for id, grant in self._by_identity.items() if _has_expired(grant))
            if ended := self._ended:
                self._ended = set()
                self._by_identity = {
                    id: it for id, it in self._by_identity.items() if id not in ended
                }
                end(ended)

    def _refresh(self) -> None:
        with self._snapshot() as snapshot:
            keys = snapshot.catalog.keys
        if keys is not self._keys and self.fixed:
            grants = {grant.identity: grant for grant in map(Grant.of_key, keys.values())}
            self._ended |= self._by_identity.keys() - grants.keys()
            self._keys, self._by_identity = keys, grants

    def _label(self, grant: Grant) -> bytes:
        return b"\0" + grant.key.name.encode() if grant.key else grant.identity

    def _signature(self, claim: bytes, grant: Grant, subject: str) -> bytes:
        message = b"\0".join((verifier_of(claim), verifier_of(grant.identity), subject.encode()))
        return hmac.digest(b"\0".join(self.fixed), message, "sha256")[:_SIGNATURE_BYTES]


def _has_expired(grant: Grant) -> bool:
    return bool(grant.key and grant.key.expires and grant.key.expires <= time() * 1000)
