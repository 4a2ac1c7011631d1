"""The routes. Importing a module adds its own to the table."""

from app.http.routes import (
    changes,
    cluster,
    collections,
    docs,
    documents,
    files,
    indexes,
    queries,
    server,
    transactions,
    updates,
)
from app.http.routing import ROUTES

__all__ = [
    "ROUTES",
    "changes",
    "cluster",
    "collections",
    "docs",
    "documents",
    "files",
    "indexes",
    "queries",
    "server",
    "transactions",
    "updates",
]
