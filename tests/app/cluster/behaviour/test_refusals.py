"""A node that could harm a cluster, or be harmed by it, says why and does not start."""

import json
import re
import socketserver
import threading

import pytest

from tests.app.cluster.support.harness import Loopback, NatsServer, free_port
from tests.support.answers import count, ok
from tests.support.server import lodestore

pytestmark = pytest.mark.cluster

C = "/v1/collections/c"


def refusal(data, *flags, env=None):
    """Return the sentence with which `serve` ends."""
    done = lodestore("serve", "--data", data, "--port", 0, "--workers", 1, *flags, env=env)
    assert done.returncode != 0 and not done.stdout, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    for secret in re.findall(r":(\w+)@", (env or {}).get("LODESTORE_CLUSTER", "")):
        assert secret not in done.stderr
    sentence = done.stderr.splitlines()[-1]
    assert sentence.endswith("."), done.stderr
    return sentence


def test_a_clusters_folder_serves_that_cluster_alone(shared, join, tmp_path):
    member = join("member")
    ok(member.client.post(f"{C}/documents", json={}), 201)
    member.stop()
    assert "another cluster" in refusal(member.data, "--tolerate", 1, env=shared.env)
    assert "--cluster" in refusal(member.data)
    assert count(join("member").client, C) == 1


def test_a_single_nodes_folder_cannot_join_a_cluster_that_exists(shared, start):
    single = start(workers=1)
    ok(single.client.post(f"{C}/documents", json={}), 201)
    single.stop()
    assert str(single.data) in refusal(single.data, "--tolerate", 1, env=shared.env)
    assert count(start(workers=1).client, C) == 1


def test_a_new_node_needs_the_others_key(shared, tmp_path):
    env = shared.env | {"LODESTORE_CLUSTER_KEY": "another"}
    assert "cluster_key" in refusal(tmp_path / "data", "--tolerate", 1, env=env)


@pytest.mark.parametrize("tolerate", [0, 2])
def test_tolerate_must_be_the_clusters(shared, tmp_path, tolerate):
    assert "--tolerate" in refusal(tmp_path / "data", "--tolerate", tolerate, env=shared.env)
    assert shared.stream()["config"]["num_replicas"] == 3


def test_too_few_nats_servers(plain, tmp_path):
    assert "servers" in refusal(tmp_path / "data", "--cluster", plain(), "--tolerate", 1)


def test_a_nats_server_that_does_not_sync(tmp_path):
    port, config = free_port(), tmp_path / "nats-1.conf"
    lodestore("cluster", "config", f"127.0.0.1:{port}", "--out", tmp_path).check_returncode()
    config.write_text(config.read_text().replace('"always"', '"2m"'))
    url = re.search(r"LODESTORE_CLUSTER=(\S+)", (tmp_path / "cluster.env").read_text())[1]
    server = NatsServer(config, Loopback(), port)
    try:
        assert "sync" in refusal(tmp_path / "data", "--tolerate", 0, env={"LODESTORE_CLUSTER": url})
    finally:
        server.kill()


class OldNats(socketserver.StreamRequestHandler):
    def handle(self):
        info = {"server_id": "old", "server_name": "old", "version": "2.9.10", "proto": 1}
        info |= {"headers": True, "jetstream": True, "max_payload": 1 << 20}
        self.wfile.write(f"INFO {json.dumps(info)}\r\n".encode())
        for line in self.rfile:
            if line == b"PING\r\n":
                self.wfile.write(b"PONG\r\n")


def test_a_nats_server_that_is_too_old(tmp_path):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldNats) as old:
        threading.Thread(target=old.serve_forever).start()
        try:
            url = f"nats://127.0.0.1:{old.server_address[1]}"
            sentence = refusal(tmp_path / "data", "--cluster", url, "--tolerate", 0)
        finally:
            old.shutdown()
    assert "2.9" in sentence and "2.15" in sentence


@pytest.mark.parametrize("missing", ["LODESTORE_CLUSTER_KEY", "credentials", "--advertise"])
def test_what_a_node_needs_off_loopback(shared, tmp_path, missing):
    env = shared.env | {"LODESTORE_ADMIN_KEY": "admin-secret"}
    flags = ["--tolerate", 1, "--host", "0.0.0.0"]
    if missing != "--advertise":
        flags += ["--advertise", f"http://127.0.0.1:{free_port()}"]
    if missing == "credentials":
        env["LODESTORE_CLUSTER"] = re.sub(r"\w+:\w+@", "", env["LODESTORE_CLUSTER"])
    env.pop(missing, None)
    assert missing in refusal(tmp_path / "data", *flags, env=env)


def test_a_wrong_nats_password(shared, tmp_path):
    urls = re.sub(r":\w+@", ":mistyped@", shared.env["LODESTORE_CLUSTER"])
    env = shared.env | {"LODESTORE_CLUSTER": urls}
    assert "NATS" in refusal(tmp_path / "data", "--tolerate", 1, env=env)
