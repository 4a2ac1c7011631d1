"""Roles, and the keys that grant them."""

from enum import IntEnum
from hmac import compare_digest

from app.settings import Settings


class Role(IntEnum):
    """A role is a level of access. Each role may do everything that the lower roles may do."""

    ANYONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


class Keys:
    """Holds the server's access keys, and finds the role that a client's key grants."""

    def __init__(self, settings: Settings) -> None:
        given = {
            Role.ADMIN: settings.admin_key,
            Role.WRITE: settings.write_key,
            Role.READ: settings.read_key,
        }
        self.by_role = {role: key.encode() for role, key in given.items() if key}

    def role_of(self, key: bytes) -> Role:
        for role, known in self.by_role.items():
            if compare_digest(key, known):
                return role
        return Role.ANYONE
