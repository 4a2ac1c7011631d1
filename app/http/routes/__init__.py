"""The routes. Importing a module adds its own to the table."""

from app.http.routes import collections, documents, queries, server
from app.http.routing import ROUTES

__all__ = ["ROUTES", "collections", "documents", "queries", "server"]
