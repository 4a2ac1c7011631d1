"""The handlers. Importing a module declares its commands."""

from app.mongo.commands import (
    collections,
    explain,
    handshake,
    indexes,
    reads,
    sessions,
    stats,
    writes,
)
from app.mongo.table import COMMANDS

__all__ = [
    "COMMANDS",
    "collections",
    "explain",
    "handshake",
    "indexes",
    "reads",
    "sessions",
    "stats",
    "writes",
]
