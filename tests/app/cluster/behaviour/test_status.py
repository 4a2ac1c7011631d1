"""`/v1/cluster` and `/metrics`."""

import re

import pytest

from tests.support.answers import ok
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

FIELDS = {"cluster", "tolerate", "quorum", "survivable", "fault", "log", "members"}


def settled(node):
    """Return a node's status, if it has heard that all three have caught up."""
    status = node.status()
    level = [member["lag"] for member in status["members"]] == [0, 0, 0]
    return status if level and status["survivable"] == 1 else None


def gauges(node):
    found = re.findall(r"(?m)^lodestore_cluster_(\S+) (\S+)$", node.client.get("/metrics").text)
    return {name: float(value) for name, value in found}


def test_every_node_describes_the_same_cluster(shared, nodes):
    statuses = [wait_until(lambda node=node: settled(node)) for node in nodes]
    servers = sorted(server.name for server in shared.servers)
    for node, status in zip(nodes, statuses, strict=True):
        assert status.keys() >= FIELDS
        assert (status["tolerate"], status["quorum"], status["fault"]) == (1, True, None)
        assert status["cluster"] and status["cluster"] == statuses[0]["cluster"]
        log, members = status["log"], status["members"]
        assert 0 < log["first"] <= log["last"] and log["bytes"] > 0 and log["leader"] in servers
        assert sorted(replica["name"] for replica in log["replicas"]) == servers
        assert sorted(member["url"] for member in members) == sorted(each.url for each in nodes)
        assert [member["url"] for member in members if member["self"]] == [node.url]
        assert sum(member["leads"] for member in members) == 1


def test_a_write_moves_every_member(nodes, docs):
    before = max(node.member()["position"] for node in nodes)
    etag = nodes[0].client.post(f"{docs}/documents", json={}).headers["etag"]
    revision = int(etag.strip('"').partition("-")[2], 16)

    def moved():
        members = nodes[1].status()["members"]
        return all(each["position"] > before and each["revision"] >= revision for each in members)

    wait_until(moved)


def test_the_gauges_of_a_healthy_cluster(nodes):
    healthy = {"quorum": 1, "survivable": 1, "members": 3, "lag": 0, "fault": 0}
    for node in nodes:
        wait_until(lambda node=node: gauges(node).items() >= healthy.items())
        assert gauges(node)["log_bytes"] > 0


def test_a_single_node_is_a_cluster_of_itself(start):
    server = start(workers=1)
    status = ok(server.client.get("/v1/cluster"))
    assert status.keys() >= FIELDS
    assert (status["tolerate"], status["quorum"], status["survivable"]) == (0, True, 0)
    assert [(member["self"], member["lag"]) for member in status["members"]] == [(True, 0)]
