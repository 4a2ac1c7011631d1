"""This folder holds the HTTP handlers. Importing a module adds its routes to `ROUTES`.

The docstrings of these modules and of their handlers appear in the OpenAPI document. A handler may
import whatever `app.http` may, and the modules that describe a request, a response or a route. It
must not import `gateway`, `application`, `direct` or `connection`, which call it.
"""

from app.http.routes import (
    changes,
    cluster,
    collections,
    console,
    docs,
    documents,
    files,
    indexes,
    keys,
    lookups,
    queries,
    server,
    sql,
    transactions,
    updates,
)
from app.http.routing import ROUTES

__all__ = [
    "ROUTES",
    "changes",
    "cluster",
    "collections",
    "console",
    "docs",
    "documents",
    "files",
    "indexes",
    "keys",
    "lookups",
    "queries",
    "server",
    "sql",
    "transactions",
    "updates",
]
