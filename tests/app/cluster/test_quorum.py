"""Without a quorum a node refuses, keeps serving local reads, and recovers by itself."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.app.cluster.support.harness import PATIENCE, Cluster
from tests.app.cluster.support.workload import IMPATIENT, create, insist
from tests.support.answers import ok, refused
from tests.support.forms import SHORT
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster
NOTES = "/v1/collections/notes"
NOTE = f"{NOTES}/documents/a"

#: Each of these could be answered from the node's own copy, which may be stale.
QUESTIONS = [
    ("GET", NOTE, None),
    ("GET", f"{NOTES}/documents/absent", None),
    ("GET", "/v1/collections/absent", None),
    ("GET", "/v1/collections", None),
    ("GET", f"{NOTES}/export", None),
    ("GET", f"{NOTES}/changes?follow=false", None),
    ("GET", "/v1/backup", None),
    ("POST", f"{NOTES}/find", {}),
    ("POST", f"{NOTES}/count", {}),
    ("POST", f"{NOTES}/aggregate", {"pipeline": []}),
    ("POST", f"{NOTES}/documents", {"_id": "a"}),
    ("POST", f"{NOTES}/delete", {"filter": {"_id": "absent"}}),
    ("POST", "/v1/transaction", {"operations": [{"op": "get", "collection": "notes", "id": "a"}]}),
]


def refusal(node, method, path, body):
    response = node.client.request(method, path, json=body)
    assert response.status_code == 503, (method, path, response.status_code)
    code = response.json()["code"]
    refused(response, 503, code)
    assert code == "no_quorum" or (code == "outcome_unknown" and method != "GET"), response.text
    return code


def lose_the_followers(cluster):
    """The leader is left, and for a while believes that it still leads."""
    leader = cluster.log_leader()
    for server in cluster.servers:
        if server is not leader:
            server.pause()


def lose_every_server(cluster):
    for server in cluster.servers:
        server.kill()


@pytest.mark.parametrize("lose", [lose_the_followers] + [lose_every_server] * (not SHORT))
def test_without_a_quorum_only_local_reads_are_served(tmp_path, lose):
    with Cluster(tmp_path, nodes=2, flags=IMPATIENT) as cluster:
        create(cluster.nodes[0], "notes", [{"_id": "a", "n": 0}])
        cluster.converge()
        lose(cluster)

        with ThreadPoolExecutor(2 * len(QUESTIONS)) as pool:
            asked = [pool.submit(refusal, n, *each) for n in cluster.nodes for each in QUESTIONS]
        for answer in asked:
            answer.result()
        codes = [refusal(node, "PATCH", NOTE, {"$inc": {"n": 1}}) for node in cluster.nodes]

        cluster.nodes[1].restart()
        for node in cluster.nodes:
            assert ok(node.client.get(NOTE, params={"consistency": "local"}))["n"] == 0
            assert node.answers("/health")
            wait_until(lambda node=node: node.client.get("/ready").status_code == 503, PATIENCE)
            wait_until(lambda node=node: not node.status()["quorum"], PATIENCE)

        cluster.restore()
        cluster.wait_ready()
        for writer, reader in (cluster.nodes, cluster.nodes[::-1]):
            ok(insist(writer.client, "PATCH", NOTE, json={"by": writer.url}))
            note = ok(insist(reader.client, "GET", NOTE))
            assert note["by"] == writer.url
            assert note["n"] <= codes.count("outcome_unknown")
