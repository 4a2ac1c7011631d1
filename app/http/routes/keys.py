"""Routes about access keys, and the tickets that stand for them in a URL."""

from datetime import UTC, datetime

from app.access import Grant, Role, new_key
from app.http.request import Request
from app.http.response import Response, json_response
from app.http.routing import COLLECTION, ROUTES, route
from schemas.api.keys import Caller, CreateKey, KeyList, NewKey, Ticket
from schemas.errors import Code, Problem
from schemas.keys import Scope, StoredKey
from schemas.values import Document
from storage.write.commands.keys import AddKey, RevokeKey


@route("GET", "/v1/whoami", Role.READ, answers={200: Caller}, barrier=False)
async def who_am_i(request: Request) -> Response:
    """Describe the caller's key

    On a server with no keys, every caller is an admin with no name.
    """
    return json_response(_caller(request.grant))


@route(
    "POST", "/v1/keys", Role.ADMIN, body=CreateKey, answers={201: NewKey}, is_for_whole_server=True
)
async def create_key(request: Request) -> Response:
    """Make a key

    The answer has its secret, which is not stored. The server must have a key in its settings.
    """
    body = await request.model(CreateKey)
    if not request.service.settings.has_keys:
        detail = "Every caller of this server is admin, so a key would limit nobody. Set admin_key first."
        raise Problem(Code.FORBIDDEN, detail)
    scope = Scope(tuple(body.collections)) if body.collections else None
    expires = int(body.expires.timestamp() * 1000) if body.expires else None
    secret, key = new_key(body.name, body.role, scope, expires)
    await request.service.submit(AddKey(key))
    return _secret(_described(key) | {"key": secret}, 201)


@route("GET", "/v1/keys", Role.ADMIN, answers={200: KeyList}, is_for_whole_server=True)
async def list_keys(request: Request) -> Response:
    """List the keys

    They come in order of name, expired ones too. Those of the settings are not listed.
    """
    await request.catch_up()
    with request.service.store.snapshot() as snapshot:
        return json_response(
            {"keys": [_described(it) for _, it in sorted(snapshot.catalog.keys.items())]}
        )


@route("DELETE", "/v1/keys/{key}", Role.ADMIN, answers={204: None}, is_for_whole_server=True)
async def revoke_key(request: Request) -> Response:
    """Revoke a key

    Its feeds, cursors and connections end within a second.
    """
    await request.service.submit(RevokeKey(request.tail))
    return Response(status=204)


@route("POST", COLLECTION + "/changes/ticket", Role.READ, answers={200: Ticket})
async def ticket_for_changes(request: Request) -> Response:
    """Get a ticket to a change feed

    It opens that one feed for an hour, for a browser's EventSource.
    """
    return _ticket(request)


@route("POST", COLLECTION + "/export/ticket", Role.READ, answers={200: Ticket})
async def ticket_for_export(request: Request) -> Response:
    """Get a ticket to an export

    It opens the collection's exports for a minute, for a browser's download.
    """
    return _ticket(request)


@route("POST", "/v1/backup/ticket", Role.ADMIN, answers={200: Ticket}, is_for_whole_server=True)
async def ticket_for_backup(request: Request) -> Response:
    """Get a ticket to a backup

    It lasts for a minute, for a browser's download.
    """
    return _ticket(request)


def _ticket(request: Request) -> Response:
    assert request.route is not None
    path = request.route.path.removesuffix("/ticket")
    opened = next(it for it in ROUTES if it.path == path and it.ticket_seconds)
    if request.parameters:
        with request.service.store.snapshot() as snapshot:
            snapshot.catalog.named(request.collection)
    ticket = request.service.keyring.ticket(
        request.grant, request.subject(opened), opened.ticket_seconds
    )
    return _secret({"ticket": ticket})


def _secret(answer: Document, status: int = 200) -> Response:
    return json_response(answer, status).with_header(b"cache-control", "no-store")


def _caller(grant: Grant) -> Document:
    collections = list(grant.scope.patterns) if grant.scope else None
    return {"name": grant.name, "role": grant.role.name.lower(), "collections": collections}


def _described(key: StoredKey) -> Document:
    created, expires = (
        ms and datetime.fromtimestamp(ms / 1000, UTC).isoformat().replace("+00:00", "Z")
        for ms in (key.created, key.expires)
    )
    return _caller(Grant.of_key(key)) | {"created": created, "expires": expires}
