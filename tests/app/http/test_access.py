"""Keys and roles, the rules for a server without keys, and CORS."""

import re

import pytest

from app.access import Role
from app.http.routes import ROUTES
from tests.support.answers import ok, refused
from tests.support.server import Server, lodestore

KEYS = {role: f"{role.name.lower()}-secret" for role in (Role.READ, Role.WRITE, Role.ADMIN)}
FRIEND = "https://friend.example"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = {f"LODESTORE_{role.name}_KEY": key for role, key in KEYS.items()}
    with Server(
        tmp_path_factory.mktemp("keys"), "--cors-origin", FRIEND, env=env, workers=1
    ) as server:
        with server.connect() as client:
            yield client
        assert "secret" not in server.log()


def bearer(role):
    return {"Authorization": f"Bearer {KEYS[role]}"}


def promised_role(method, path):
    if path in ("/", "/health", "/ready", "/openapi.json") or path.startswith(
        ("/docs", "/console")
    ):
        return Role.ANYONE
    if path.startswith(("/v1/backup", "/v1/keys")):
        return Role.ADMIN
    action = path.rpartition("/")[2]
    reads = ("find", "count", "distinct", "explain", "aggregate", "lookup", "ticket", "layout")
    if method == "GET" or action in (*reads, "sql"):
        return Role.READ
    return (
        Role.WRITE
        if "/documents" in path or action in ("import", "update", "delete", "transaction")
        else Role.ADMIN
    )


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_each_route_needs_its_role(guarded, route):
    needed = promised_role(route.method, route.path)
    path = re.sub(r"\{.*?\}", "x", route.path)
    for role in Role:
        response = guarded.request(route.method, path, headers=bearer(role) if role else {})
        if path in ("/v1/cluster/snapshot", "/v1/cluster/link"):  # No access key makes a peer.
            assert response.status_code == 401
        elif role >= needed:
            assert response.status_code not in (401, 403, 500)
        elif role:
            refused(response, 403, "forbidden")
        else:
            refused(response, 401, "unauthenticated")
            assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "header",
    [b"Bearer", b"Bearer admin-secre", b"Basic admin-secret", b"admin-secret", b"Bearer \xff"],
)
def test_a_wrong_key_learns_nothing(guarded, header):
    for path in ("/v1/collections", "/v1/collections/absent", "/nowhere"):
        refused(guarded.get(path, headers={b"Authorization": header}), 401, "unauthenticated")


def test_with_keys_any_host_will_do(guarded):
    headers = {"Authorization": "bearer read-secret", "Host": "db.example"}
    ok(guarded.get("/v1/collections", headers=headers))


def test_idempotency_keys_are_scoped_to_the_role(guarded):
    def insert(role):
        headers = bearer(role) | {"Idempotency-Key": "k"}
        return ok(guarded.post("/v1/collections/scoped/documents", json={}, headers=headers), 201)

    assert insert(Role.WRITE) == insert(Role.WRITE) != insert(Role.ADMIN)


def test_without_keys_only_loopback_is_served(tmp_path):
    result = lodestore("serve", "--data", tmp_path, "--host", "0.0.0.0", "--port", 0)
    assert result.returncode and "LODESTORE_ADMIN_KEY" in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "headers",
    [
        *(
            {"Host": h}
            for h in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example")
        ),
        *({"Origin": origin} for origin in (FRIEND, "null", "http://127.0.0.1:1")),
        {"Host": "evil.example", "Origin": "http://evil.example"},
    ],
    ids=str,
)
def test_without_keys_a_web_page_is_refused(client, docs, headers):
    refused(client.post(f"{docs}/documents", json={}, headers=headers), 403, "foreign_origin")
    refused(client.get(docs, headers=headers), 403, "foreign_origin")


def test_without_keys_the_server_trusts_its_own_pages(server, client):
    for host in (f"localhost:{server.port}", f"127.0.0.1:{server.port}", "[::1]"):
        ok(client.get("/v1/collections", headers={"Host": host, "Origin": f"http://{host}"}))


def preflight(client, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "PATCH",
        "Access-Control-Request-Headers": "authorization, if-match",
    }
    return client.options("/v1/collections/geo/documents/a", headers=headers)


def test_cors_is_off_until_origins_are_named(client):
    response = preflight(client, FRIEND)
    refused(response, 403, "foreign_origin")
    assert "access-control-allow-origin" not in response.headers


def test_cors_admits_the_named_origins(guarded):
    allowed = preflight(guarded, FRIEND)
    assert allowed.is_success and "if-match" in allowed.headers["access-control-allow-headers"]
    unauthenticated = guarded.get("/v1/collections", headers={"Origin": FRIEND})
    for response in (allowed, unauthenticated):
        assert response.headers["access-control-allow-origin"] == FRIEND
    assert "ETag" in unauthenticated.headers["access-control-expose-headers"]
    foreign = preflight(guarded, "https://evil.example")
    refused(foreign, 403, "foreign_origin")
    assert "access-control-allow-origin" not in foreign.headers
