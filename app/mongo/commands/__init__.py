"""This folder holds the handlers of MongoDB's commands. Importing a module adds them to `COMMANDS`.

A handler may import whatever `app.mongo` may, and the modules of `app.mongo` itself, except for
`dispatch` and `connection`, which call it.
"""

from app.mongo.commands import (
    aggregate,
    bulk_write,
    collections,
    cursors,
    explain,
    handshake,
    indexes,
    profiler,
    reads,
    sessions,
    stats,
    writes,
)
from app.mongo.table import COMMANDS

__all__ = [
    "COMMANDS",
    "aggregate",
    "bulk_write",
    "collections",
    "cursors",
    "explain",
    "handshake",
    "indexes",
    "profiler",
    "reads",
    "sessions",
    "stats",
    "writes",
]
