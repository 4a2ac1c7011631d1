"""Data on its way into a cluster, and out of one."""

import pytest

from tests.app.cluster.support.spread import meanwhile
from tests.formats import contents, fill
from tests.support.answers import count, ids, ok, refused, transact
from tests.support.feeds import caught_up
from tests.support.server import succeeds, wait_until

pytestmark = pytest.mark.cluster

GEO = "/v1/collections/geo"

C = "/v1/collections/c"


def test_one_plain_nats_server_makes_a_cluster(join):
    first, second = join("first"), join("second")
    for n, (one, other) in enumerate([(first, second), (second, first)]):
        ok(one.client.post(f"{GEO}/documents", json={"cidr": f"10.0.0.{n}"}), 201)
        assert count(other.client, GEO) == n + 1
    status = ok(second.client.get("/v1/cluster"))
    assert (status["tolerate"], status["quorum"], status["survivable"]) == (0, True, 0)
    assert "sync" in first.log()


def test_a_single_nodes_folder_seeds_a_cluster(start, join, tmp_path):
    single = start(data=tmp_path / "first", workers=1)
    fill(single.client)
    idempotency_key = {"json": {}, "headers": {"Idempotency-Key": "once"}}
    answer = ok(single.client.post(f"{C}/documents", **idempotency_key), 201)
    before = contents(single.client)
    single.stop()
    first, second = join("first").client, join("second").client
    assert contents(first) == contents(second) == before
    assert ok(second.post(f"{C}/documents", **idempotency_key), 201) == answer
    refused(second.post("/v1/collections/documents/documents", json={"w": 1}), 409, "duplicate_key")
    added = second.post(f"{GEO}/documents", json={"cidr": "11.0.0.0/8", "region": "new"})
    assert first.get(added.headers["location"]).headers["etag"] == added.headers["etag"]
    succeeds("check", "--data", tmp_path / "second")


def test_a_backup_is_the_whole_cluster_at_one_position(clients, follower, create, start, tmp_path):
    left, right = create(), create()
    file, folder = tmp_path / "backup", tmp_path / "data"

    def write(name, client):
        insert = {"op": "insert", "document": {"_id": name}}
        ok(transact(client, {**insert, "collection": left}, {**insert, "collection": right}))

    with meanwhile(clients, write) as written:
        wait_until(lambda: len(written) > 10)
        acknowledged = set(written)
        file.write_bytes(follower.get("/v1/backup").raise_for_status().content)
    succeeds("restore", file, "--data", folder)
    restored = start(data=folder, workers=1).client
    assert set(ids(restored, left)) == set(ids(restored, right)) >= acknowledged
    ok(restored.post(f"{left}/documents", json={}), 201)


def test_a_backup_seeds_a_new_cluster(plain, start, join, tmp_path):
    old = start("--cluster", plain(), "--tolerate", 0, workers=1)
    fill(old.client)
    _, token = caught_up(old.client, GEO)
    succeeds("backup", tmp_path / "backup", "--url", old.url)
    succeeds("restore", tmp_path / "backup", "--data", tmp_path / "first")
    first, second = join("first").client, join("second").client
    assert contents(second) == contents(old.client)
    refused(second.get(f"{GEO}/changes?after={token}"), 410, "token_expired")
    ok(second.post(f"{C}/documents", json={}), 201)
    assert count(first, C) == 1
    assert (
        len({ok(each.get("/v1/cluster"))["cluster"] for each in (first, second, old.client)}) == 2
    )
