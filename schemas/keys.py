"""Access keys as the catalog records them, and the collections that each may reach."""

from typing import Literal

from msgspec import Struct

from schemas.definitions import collection_name, split_name
from schemas.errors import Code, Problem

MAX_KEYS = 1000
#: The profiler records commands on other collections here, so no `*` stands for this one.
PROFILE = "system.profile"
RoleName = Literal["read", "write", "admin"]


class Scope(Struct, frozen=True, cache_hash=True):
    """Some collections. A pattern is a name, or the start of a name followed by `*`."""

    patterns: tuple[str, ...]

    def holds(self, name: str) -> bool:
        database, own = split_name(name)
        for pattern in self.patterns:
            where, start = split_name(pattern)
            is_wild = start[-1] == "*" and own != PROFILE
            if where == database and (own.startswith(start[:-1]) if is_wild else own == start):
                return True
        return False

    def require(self, name: str) -> None:
        if not self.holds(name):
            raise out_of_scope()


class StoredKey(Struct, frozen=True):
    """A key without its secret."""

    name: str
    role: RoleName
    #: None stands for every collection.
    scope: Scope | None
    #: These two are milliseconds since 1970.
    created: int
    expires: int | None
    #: The SHA-256 of the secret, which is random and so needs no slow hash.
    verifier: bytes
    #: The salt, stored key, server key and iterations with which SCRAM-SHA-256 checks the secret.
    scram: tuple[bytes, bytes, bytes, int]


def scope_pattern(text: str) -> str:
    if "*" in text[:-1] or text == "*":
        raise ValueError("A * may only end a name, as in shop.*; leave collections out to mean all")
    try:
        return collection_name(text)
    except Problem as problem:
        raise ValueError(problem.detail.removesuffix(".")) from None


def out_of_scope() -> Problem:
    """The message names no collection, since the name may have come from a view."""
    return Problem(Code.FORBIDDEN, "This needs a collection that is outside the key's scope.")
