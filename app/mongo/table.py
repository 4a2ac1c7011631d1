"""This module holds the table of commands. Each command is declared once, with `@command`."""

from collections.abc import Awaitable, Callable
from enum import Flag, auto
from typing import NamedTuple

from app.access import Role
from app.mongo.call import Call
from app.mongo.fields import Members, members
from schemas.values import Document

Handler = Callable[[Call], Awaitable[Document]]

#: A driver may add these members to any command.
_GENERIC = (
    "$db $clusterTime $readPreference lsid txnNumber autocommit startTransaction readConcern:object! "
    "writeConcern:object! maxTimeMS comment apiVersion apiStrict apiDeprecationErrors"
)


class Use(Flag):
    """These flags say how a command may be used. By default it runs alone, on the latest data."""

    __hash__ = object.__hash__  # Each command tests its flags, and Enum's own hash is slow.

    NONE = 0
    TRANSACTION = auto()
    #: The command may carry a `txnNumber` outside a transaction, which makes it retryable.
    RETRY = auto()
    #: The command ends a transaction, and its handler looks the transaction up by itself.
    ENDING = auto()
    #: The command does not wait for this node to catch up with the cluster.
    LOCAL = auto()


class WireCommand(NamedTuple):
    name: str
    handler: Handler
    role: Role
    #: These are the members that the command accepts. If this is None, it accepts any member.
    known: Members | None
    use: frozenset[Use]


COMMANDS: dict[str, WireCommand] = {}


def command(
    names: str, role: Role, takes: str | None = "", use: Use = Use.NONE
) -> Callable[[Handler], Handler]:
    """Declare a command.

    `names` lists its spellings and `takes` declares its options, as `members` reads them. If `takes`
    is None, the command accepts any option.
    """

    def declare(handler: Handler) -> Handler:
        known = None if takes is None else members(f"{names} {_GENERIC} {takes}")
        declared = WireCommand(names.split()[0], handler, role, known, frozenset(use))
        COMMANDS.update(dict.fromkeys(names.split(), declared))
        return handler

    return declare
