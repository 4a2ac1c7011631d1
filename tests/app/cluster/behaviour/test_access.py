"""Keys in a cluster: roles hold on every node, and no secret is shown."""

import re

import pytest

from tests.app.cluster.support.harness import Cluster
from tests.app.mongo.driver import connect
from tests.support.answers import ok, refused
from tests.support.keys import feeds, login, make_key, seconds_until_closed

pytestmark = pytest.mark.cluster

C = "/v1/collections/c"
ROLES = ("read", "write", "admin")


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = {f"LODESTORE_{role.upper()}_KEY": f"{role}-secret" for role in ROLES}
    with Cluster(tmp_path_factory.mktemp("guarded"), 0, 2, ("--mongo-port", 0), env) as running:
        yield running


@pytest.mark.parametrize("number", range(2))
def test_roles_hold_on_every_node(guarded, number):
    with guarded.nodes[number].connect() as client:
        for path in ("/v1/cluster", "/metrics", f"{C}/documents?consistency=local"):
            refused(client.get(path), 401, "unauthenticated")
        read, write = bearer("read-secret"), bearer("write-secret")
        refused(client.post(f"{C}/documents", json={}, headers=read), 403, "forbidden")
        ok(client.post(f"{C}/documents", json={}, headers=write), 201)
        refused(client.delete(C, headers=write), 403, "forbidden")
        ok(client.get("/v1/cluster", headers=read))


def test_an_idempotency_key_is_scoped_to_its_role_on_every_node(guarded):
    def insert(node, role):
        headers = bearer(f"{role}-secret") | {"Idempotency-Key": "scoped"}
        return ok(node.client.post(f"{C}/documents", json={}, headers=headers), 201)

    one, other = guarded.nodes
    assert insert(one, "write") == insert(other, "write") != insert(other, "admin")


def test_a_key_is_made_on_one_node_and_revoked_on_another(guarded):
    one, other = guarded.nodes
    for _ in range(5):
        key = make_key(one.client, "read", ["geo"])
        with other.connect(key["key"]) as client:
            assert ok(client.get("/v1/whoami"))["name"] == key["name"]
            refused(client.get(C), 403, "forbidden")
    key = make_key(one.client, "read", ["geo"])
    with connect(other.mongo_url, **login(key)) as mongo:
        assert mongo.default.list_collection_names() == ["geo"]
    with one.connect(key["key"]) as client:
        ticket = ok(client.post("/v1/collections/geo/changes/ticket"))["ticket"]
    with feeds(guarded.nodes, f"/v1/collections/geo/changes?ticket={ticket}") as opened:
        ok(other.client.delete(f"/v1/keys/{key['name']}"), 204)
        assert seconds_until_closed(opened) < 1


def test_no_access_key_opens_the_snapshot(guarded):
    with guarded.nodes[0].connect() as client:
        for headers in ({}, *(bearer(f"{role}-secret") for role in ROLES)):
            assert client.get("/v1/cluster/snapshot", headers=headers).status_code in (401, 403)


def test_a_server_without_access_keys_still_guards_the_snapshot(client):
    assert client.get("/v1/cluster/snapshot").status_code in (401, 403)


def test_the_cluster_key_is_no_access_key(guarded):
    with guarded.nodes[0].connect(guarded.env["LODESTORE_CLUSTER_KEY"]) as client:
        assert client.post(f"{C}/documents", json={}).status_code in (401, 403)
        assert client.get("/v1/collections").status_code in (401, 403)


def test_no_secret_is_logged_or_answered(guarded):
    password = re.search(r":(\w+)@", guarded.urls[0])[1]
    for node in guarded.nodes:
        paths = ("/v1/cluster", "/metrics", "/ready", "/openapi.json")
        shown = node.greeting + node.log() + "".join(node.client.get(path).text for path in paths)
        for secret in (password, guarded.env["LODESTORE_CLUSTER_KEY"], "-secret"):
            assert secret not in shown
