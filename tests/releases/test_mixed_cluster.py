"""A node of each release works in one cluster with nodes of this build, whichever of them leads."""

import pymongo
import pytest

from tests.app.cluster.support.harness import Cluster
from tests.releases.builds import RELEASES, install
from tests.support.answers import ok
from tests.support.server import LODESTORE

pytestmark = pytest.mark.releases


def exercise(node, other, name):
    path = f"/v1/collections/app.{name}"
    ok(node.client.post(f"{path}/documents", json=[{"_id": 1, "n": 1}, {"_id": 2, "n": 2}]), 201)
    ok(node.client.post(f"{path}/indexes", json={"keys": {"n": 1}}), 201)
    ok(node.client.patch(f"{path}/documents/1", json={"$inc": {"n": 10}}))
    operations = [
        {"op": "update", "collection": f"app.{name}", "id": 2, "update": {"$inc": {"n": 1}}},
        {"op": "get", "collection": f"app.{name}", "id": 2},
    ]
    assert ok(node.client.post("/v1/transaction", json={"operations": operations}))["results"] == [
        {"matched": 1, "modified": 1, "upserted_id": None},
        {"_id": 2, "n": 3},
    ]
    keyed = {"json": {"operations": operations[1:]}, "headers": {"Idempotency-Key": name}}
    for each in (node, other):
        assert ok(each.client.post("/v1/transaction", **keyed)) == {"results": [{"_id": 2, "n": 3}]}
    with pymongo.MongoClient(node.mongo_url) as driver, driver.start_session() as session:
        collection = driver.app[name]
        with session.start_transaction():
            n = collection.find_one({"_id": 1}, session=session)["n"]
            collection.insert_one({"_id": 3, "n": n + 1}, session=session)
    found = ok(other.client.post(f"{path}/find", json={"sort": {"n": 1}}))["documents"]
    assert found == [{"_id": 2, "n": 3}, {"_id": 1, "n": 11}, {"_id": 3, "n": 12}]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("old_leads", [True, False])
def test_a_mixed_cluster_serves_every_kind_of_write(tmp_path, release, old_leads):
    with Cluster(tmp_path, nodes=0, flags=["--mongo-port", 0]) as cluster:
        # The node with the least URL leads, and "127.0.0.1" sorts before "localhost".
        programs = [install(release), LODESTORE][:: 1 if old_leads else -1]
        leader = cluster.add_node(program=programs[0])
        follower = cluster.add_node("--advertise", "http://localhost:1", program=programs[1])
        cluster.wait_ready()
        assert cluster.leading_node() is leader
        exercise(leader, follower, "first")
        exercise(follower, leader, "second")
