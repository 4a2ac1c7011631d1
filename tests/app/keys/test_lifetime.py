"""Making, listing, revoking and keeping keys, and the tickets that stand for them."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from pymongo.errors import PyMongoError

from tests.app.mongo.driver import connect, fails, numbered
from tests.support.answers import count, ok, refused, request_bytes, send
from tests.support.keys import ADMIN, connections_to, feeds, login, make_key, seconds_until_closed
from tests.support.server import succeeds, wait_until

GEO = "/v1/collections/geo"


def bearer(key):
    return f"Authorization: Bearer {key['key']}"


def test_a_key_works_at_once_on_every_worker_until_it_is_revoked(guarded, admin):
    key = make_key(admin, "write", ["geo", "shop.*"], expires="2999-01-01T01:00:00+01:00")
    caller = {"name": key["name"], "role": "write", "collections": ["geo", "shop.*"]}
    listed = caller | {"created": key["created"], "expires": "2999-01-01T00:00:00Z"}
    assert key == listed | {"key": key["key"]}
    assert listed in ok(admin.get("/v1/keys"))["keys"]
    clients = [guarded.connect(key["key"]) for _ in range(10)]
    assert [ok(client.get("/v1/whoami")) for client in clients] == [caller] * 10
    refused(admin.post("/v1/keys", json={"name": key["name"], "role": "read"}), 409, "key_exists")

    ok(admin.delete(f"/v1/keys/{key['name']}"), 204)
    for client in clients:
        refused(client.get(f"{GEO}/lookup/192.0.2.1"), 401, "unauthenticated")
        client.close()
    refused(admin.delete(f"/v1/keys/{key['name']}"), 404, "key_not_found")


def test_a_name_that_is_used_again_gets_nothing_of_the_old_key(guarded, admin):
    def insert(key):
        with guarded.connect(key["key"]) as client:
            return client.post(
                "/v1/collections/c/documents", json={}, headers={"Idempotency-Key": "k"}
            )

    old = make_key(admin, "write")
    first = ok(insert(old), 201)
    assert ok(insert(old), 201) == first
    ok(admin.delete(f"/v1/keys/{old['name']}"), 204)
    assert ok(insert(make_key(admin, "write", name=old["name"])), 201) != first
    refused(insert(old), 401, "unauthenticated")


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "admin"},
        {"name": "a b"},
        {"role": "root"},
        {"collections": []},
        {"collections": ["*"]},
        {"collections": ["a*b"]},
        {"collections": ["a$"]},
        {"expires": "2001-01-01T00:00:00Z"},
        {"expires": "2999-01-01T00:00:00"},
        {"key": "my own"},
    ],
    ids=str,
)
def test_a_faulty_key_is_refused(admin, fault):
    refused(
        admin.post("/v1/keys", json={"name": "x", "role": "read"} | fault), 400, "bad_parameter"
    )


def test_a_server_without_keys_makes_none(client):
    problem = refused(client.post("/v1/keys", json={"name": "x", "role": "read"}), 403, "forbidden")
    assert "admin_key" in problem["detail"]
    assert ok(client.get("/v1/whoami")) == {"name": None, "role": "admin", "collections": None}


def test_revoking_ends_feeds_cursors_transactions_and_connections(guarded, admin):
    key = make_key(admin, "write", ["geo", "test.*"])
    with guarded.connect(key["key"]) as client:
        ticket = ok(client.post(f"{GEO}/changes/ticket"))["ticket"]
    with (
        connect(guarded.mongo_url, **login(key), retryReads=False) as mongo,
        feeds([guarded], f"{GEO}/changes", bearer(key)) as by_key,
        feeds([guarded], f"{GEO}/changes?ticket={ticket}") as by_ticket,
        feeds([guarded], f"{GEO}/changes", "Authorization: Bearer admin-secret", each=1) as (
            other,
        ),
    ):
        mongo.test.c.insert_many(numbered(5))
        next(cursor := mongo.test.c.find(batch_size=1))
        (session := mongo.start_session()).start_transaction()
        mongo.test.c.delete_many({}, session=session)
        before = connections_to(guarded)

        ok(admin.delete(f"/v1/keys/{key['name']}"), 204)
        assert seconds_until_closed(by_key + by_ticket) < 1
        wait_until(lambda: connections_to(guarded) < before, 1)
        for use in (cursor.next, session.commit_transaction):
            with pytest.raises(PyMongoError):
                use()
        assert ok(admin.get("/v1/collections/test.c"))["count"] == 5
        ok(admin.put(f"{GEO}/documents/192.0.2.0/24", json={"cidr": "192.0.2.0/24"}), 201)
        wait_until(lambda: b"192.0.2.0" in other.recv(1 << 16))


def test_expiring_ends_feeds(guarded, admin):
    key = make_key(admin, expires=(datetime.now(UTC) + timedelta(seconds=3)).isoformat())
    with feeds([guarded], f"{GEO}/changes", bearer(key), each=2) as opened:
        seconds_until_closed(opened)
    with guarded.connect(key["key"]) as client:
        refused(client.get(GEO), 401, "unauthenticated")
    with connect(guarded.mongo_url, **login(key)) as mongo, fails(18):
        mongo.test.c.find_one()
    assert key["name"] in admin.get("/v1/keys").text


def test_a_ticket_opens_one_thing(guarded, admin):
    ok(admin.put("/v1/collections/other", json={}), 201)
    ticket = {"ticket": ok(admin.post(f"{GEO}/changes/ticket"))["ticket"]}
    with guarded.connect() as nobody:
        assert nobody.get(f"{GEO}/changes", params=ticket | {"follow": False}).status_code == 200
        for path in ("/v1/collections/other/changes", f"{GEO}/export", GEO, "/v1/backup"):
            refused(nobody.get(path, params=ticket), 401, "unauthenticated")
        refused(nobody.post(f"{GEO}/changes/ticket", params=ticket), 401, "unauthenticated")
        text = ticket["ticket"]
        spoilt = [text[:n] + "AB"[text[n] == "A"] + text[n + 1 :] for n in range(len(text) - 1)]
        for forged in ("", "é", text[:30], *spoilt):
            refused(nobody.get(f"{GEO}/changes", params={"ticket": forged}), 401, "unauthenticated")
        for path in (f"{GEO}/export", "/v1/backup"):
            assert nobody.get(path, params=ok(admin.post(f"{path}/ticket"))).status_code == 200


@pytest.mark.parametrize("way", ["crash", "backup", "compact", "salvage"])
def test_keys_are_kept_without_their_secrets(start, tmp_path, way):
    server, data = start(env=ADMIN, workers=1), tmp_path / "other"
    kept, revoked = make_key(server.client, "read", ["geo"]), make_key(server.client)
    ok(server.client.delete(f"/v1/keys/{revoked['name']}"), 204)
    (backup := tmp_path / "backup").write_bytes(server.client.get("/v1/backup").content)
    server.kill() if way == "crash" else server.stop()
    for file in tmp_path.rglob("*"):
        assert not file.is_file() or kept["key"][4:].encode() not in file.read_bytes()
    if way == "backup":
        succeeds("restore", backup, "--data", data)
    elif way == "salvage":
        succeeds("check", "--data", server.data, "--salvage", data)
    else:
        data = server.data
        succeeds("check" if way == "crash" else "compact", "--data", data)
    again = start(env=ADMIN, data=data, workers=1)
    with again.connect(kept["key"]) as holder, again.connect(revoked["key"]) as former:
        assert ok(holder.get("/v1/whoami"))["collections"] == ["geo"]
        refused(former.get("/v1/whoami"), 401, "unauthenticated")


@pytest.mark.parametrize("scope", [None, ["stopped*"]])
def test_revoking_stops_a_write_in_many_parts(guarded, admin, scope):
    key, name = make_key(admin, "write", scope), f"stopped{bool(scope)}"
    source, target = f"/v1/collections/{name}", f"/v1/collections/{name}-copy"
    ok(admin.post(f"{source}/import", content=b"{}\n" * 100_000))
    body = json.dumps({"pipeline": [{"$merge": f"{name}-copy"}]}).encode()
    header = f"Authorization: Bearer {key['key']}"
    with send(guarded, request_bytes("POST", f"{source}/aggregate", body, header)):
        wait_until(lambda: admin.get(target).json().get("count"))
        ok(admin.delete(f"/v1/keys/{key['name']}"), 204)
    counts = [-1]
    while len(set(counts[-2:])) == len(counts[-2:]):
        time.sleep(0.5)
        counts.append(count(admin, target))
    assert counts[-1] < 100_000


def test_no_wildcard_reaches_the_profiler(guarded, admin):
    path = "/v1/collections/watched.system.profile"
    ok(admin.put(path), 201)
    for pattern, status in [("watched.*", 403), ("watched.system.profile", 200)]:
        with guarded.connect(make_key(admin, "read", [pattern])["key"]) as client:
            assert client.get(path).status_code == status
