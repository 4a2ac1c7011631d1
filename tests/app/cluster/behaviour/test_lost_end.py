"""A log whose newest records are gone, as when NATS's disk is restored from a backup."""

import shutil

import pytest

from tests.app.cluster.support.harness import Cluster
from tests.support.answers import ok, refused
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

X = "/v1/collections/c/documents/x"


def test_no_node_answers_for_the_cluster_and_the_fuller_copy_is_kept(tmp_path):
    with Cluster(tmp_path, tolerate=0, nodes=2, flags=("--quorum-seconds", 3)) as cluster:
        (ahead, behind), [server] = cluster.nodes, cluster.servers
        ok(behind.client.put(X, json={"n": 0}), 201)
        behind.kill()
        server.kill()
        shutil.copytree(server.data, tmp_path / "earlier")
        server.start()
        cluster.wait_ready()
        wait_until(lambda: ahead.member()["leads"])
        ok(ahead.client.put(X, json={"n": 1}))

        server.wipe()
        shutil.copytree(tmp_path / "earlier", server.data)
        server.start()
        behind.start()
        # A node that starts may have a quorum until it hears of the records that it lacks.
        wait_until(lambda: not behind.answers(X))
        for node in (ahead, behind):
            refused(node.client.get(X), 503, "no_quorum")
            refused(node.client.put(X, json={"n": 2}), 503, "no_quorum")
        assert ok(ahead.client.get(f"{X}?consistency=local"))["n"] == 1
