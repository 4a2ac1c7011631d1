"""Roles, and what a key grants."""

import secrets
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256
from typing import Self

from scramp import ScramMechanism

from schemas.errors import Code, Problem
from schemas.keys import RoleName, Scope, StoredKey
from schemas.values import now_ms

#: Every stored key's secret starts with this, so that a scanner can find one that has leaked.
SECRET_PREFIX = "lsk_"
SCRAM = ScramMechanism("SCRAM-SHA-256")
_STORED = b"\x04"
_SCRAM_ITERATIONS = 4096


class Role(IntEnum):
    """A role is a level of access. Each role may do everything that the lower roles may do."""

    ANYONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Grant:
    """What a caller may do."""

    role: Role
    #: This keeps one caller's cursors, sessions and idempotency keys apart from another's.
    identity: bytes
    name: str | None = None
    #: A key from the settings has no record, no scope and no end.
    key: StoredKey | None = None

    @classmethod
    def of_role(cls, role: Role, name: str | None = None) -> Self:
        return cls(role, role.to_bytes(1), name)

    @classmethod
    def of_key(cls, key: StoredKey) -> Self:
        return cls(Role[key.role.upper()], identity_of(key.verifier), key.name, key)

    @property
    def scope(self) -> Scope | None:
        return self.key.scope if self.key else None

    def require_whole_server(self) -> None:
        if self.scope:
            raise Problem(
                Code.FORBIDDEN, "This needs an admin key that has no list of collections."
            )


STRANGER = Grant.of_role(Role.ANYONE)
#: This is every caller of a server that has no keys.
OWNER = Grant.of_role(Role.ADMIN)


def verifier_of(secret: bytes) -> bytes:
    return sha256(secret).digest()


def identity_of(verifier: bytes) -> bytes:
    return _STORED + verifier


def new_key(
    name: str, role: RoleName, scope: Scope | None, expires: int | None
) -> tuple[str, StoredKey]:
    """Return a new secret, and the key to store."""
    secret = SECRET_PREFIX + secrets.token_hex(24)
    scram = SCRAM.make_auth_info(secret, _SCRAM_ITERATIONS)
    return secret, StoredKey(
        name, role, scope, now_ms(), expires, verifier_of(secret.encode()), scram
    )
