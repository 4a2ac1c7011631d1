"""The table of commands. Each is declared once, with `@command`."""

from collections.abc import Awaitable, Callable
from enum import Flag, auto
from typing import NamedTuple

from app.access import Role
from app.mongo.call import Call
from schemas.values import Document

Handler = Callable[[Call], Awaitable[Document]]

#: What a driver may add to any command.
_GENERIC = (
    "$db $clusterTime $readPreference lsid txnNumber autocommit startTransaction readConcern "
    "writeConcern maxTimeMS comment apiVersion apiStrict apiDeprecationErrors"
)


class Use(Flag):
    """How a command may be used, besides on its own and on the latest data."""

    NONE = 0
    TRANSACTION = auto()
    #: With a `txnNumber`, so that it can be retried.
    RETRY = auto()
    #: It ends a transaction, and finds that by itself.
    ENDING = auto()
    #: It needs no newer data than this node has.
    LOCAL = auto()


class WireCommand(NamedTuple):
    name: str
    handler: Handler
    role: Role
    #: Its members; with None, any is let through.
    known: frozenset[str] | None
    use: Use


COMMANDS: dict[str, WireCommand] = {}


def command(
    names: str, role: Role, takes: str | None = "", use: Use = Use.NONE
) -> Callable[[Handler], Handler]:
    """`names` are its spellings, and `takes` its options, each separated by spaces."""

    def declare(handler: Handler) -> Handler:
        known = None if takes is None else frozenset(f"{names} {takes} {_GENERIC}".split())
        declared = WireCommand(names.split()[0], handler, role, known, use)
        COMMANDS.update(dict.fromkeys(names.split(), declared))
        return handler

    return declare
