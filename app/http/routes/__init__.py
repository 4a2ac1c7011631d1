"""The routes. Importing a module adds its own to the table."""

from app.http.routes import collections, docs, documents, files, indexes, queries, server, updates
from app.http.routing import ROUTES

__all__ = [
    "ROUTES",
    "collections",
    "docs",
    "documents",
    "files",
    "indexes",
    "queries",
    "server",
    "updates",
]
