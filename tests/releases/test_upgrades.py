"""What a running release has stored, or handed to its clients, still holds after an upgrade."""

import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from app.admin import offline
from tests.app.cluster.support.harness import Cluster
from tests.app.mongo.driver import Link, new_session
from tests.formats import COLLECTIONS, EVERY_TYPE, contents, fill
from tests.releases.builds import RELEASES, install
from tests.support.answers import ok, refused
from tests.support.feeds import caught_up
from tests.support.retries import retryable
from tests.support.server import LODESTORE, environment, succeeds

pytestmark = [pytest.mark.releases, pytest.mark.parametrize("release", RELEASES)]

C = "/v1/collections/app.c"
QUERY = {"filter": {"n": {"$gte": 0}}, "sort": {"n": -1}, "limit": 3}
KEYED = {"url": f"{C}/documents", "json": {"n": -1}, "headers": {"Idempotency-Key": "k"}}


class Handed:
    """Fills a server, and keeps one of each thing that a client may hold on to."""

    def __init__(self, server):
        client = server.client
        fill(client, COLLECTIONS)
        ok(client.post(f"{C}/documents", json=[{"_id": n, "n": n} for n in range(9)]), 201)
        ok(client.post(f"{C}/indexes", json={"keys": {"n": 1}}), 201)
        _, self.token = caught_up(client, C)
        self.answer = ok(client.post(**KEYED), 201)
        update = {"q": {"_id": 0}, "u": {"$inc": {"m": 1}}}
        self.retry = {"update": "c", "updates": [update], **retryable(new_session())}
        self._send_retry(server)
        self.etag = client.get(f"{C}/documents/1").headers["etag"]
        self.cursor = ok(client.post(f"{C}/find", json=QUERY))["next"]
        self.changes = caught_up(client, C, self.token)
        self.contents = contents(client)

    def check(self, server):
        client = server.client
        assert ok(client.post(**KEYED), 201) == self.answer
        self._send_retry(server)
        assert contents(client) == self.contents
        assert caught_up(client, C, self.token)[0] == self.changes[0]
        assert len(self.changes[0]) == 2
        assert client.get(f"{C}/documents/1").headers["etag"] == self.etag
        page = ok(client.post(f"{C}/find", json=QUERY | {"cursor": self.cursor}))["documents"]
        assert [each["n"] for each in page] == [5, 4, 3]

    def write(self, server):
        change = {"json": {"n": 10}, "headers": {"If-Match": self.etag}}
        ok(server.client.put(f"{C}/documents/1", **change))
        refused(server.client.put(f"{C}/documents/1", **change), 412, "precondition_failed")
        [event] = caught_up(server.client, C, self.changes[1])[0]
        assert event["document"] == {"_id": 1, "n": 10}

    def _send_retry(self, server):
        with Link(server.mongo_url) as link:
            assert link.ok(self.retry, "app")["nModified"] == 1


def refusal(program, *arguments, env=None):
    command = [program, *map(str, arguments)]
    done = subprocess.run(command, env=environment(env), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_single_server(start, tmp_path, release, ending):
    old = start("--mongo-port", 0, program=install(release))
    handed = Handed(old)
    getattr(old, ending)()
    new = start("--mongo-port", 0)
    handed.check(new)
    handed.write(new)
    succeeds("check", "--data", new.data)
    succeeds("backup", tmp_path / "backup", "--url", new.url)
    expected = contents(new.client)
    getattr(new, ending)()

    assert "upgrade Lodestore" in refusal(install(release), "serve", "--data", new.data)
    restoring = ("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    assert "backup" in refusal(install(release), *restoring)
    assert contents(start().client) == expected


def test_a_large_folder_exports_the_same_bytes(start, release):
    values, size = list(EVERY_TYPE.values()), int(os.environ.get("DOCUMENTS") or 2_000)
    indexes = [
        *COLLECTIONS["documents"][2],
        {"keys": {"tags": 1}},
        {"keys": {"at": "2dsphere"}},
        {"keys": {"group": -1}, "clustering": True},
    ]
    probes = [
        {},
        {"v": None, "w": {"$lt": 500}},
        {"w": {"$lt": 500}},
        {"w": {"$gt": 3, "$lt": 500}},
        {"until": {"$date": "9000-01-01T00:00:00Z"}},
        {"tags": 10},
        {"at": {"$geoWithin": {"$centerSphere": [[90, 0], 0.01]}}},
        {"group": {"$lt": 50}},
    ]

    def document(n):
        at = {"type": "Point", "coordinates": [n % 360 - 180, n % 180 - 90]}
        own = {"v": values[n % len(values)], "w": n, "tags": [n % 7, n % 11], "at": at}
        until = {"$date": "9000-01-01T00:00:00Z"}
        return {"_id": n if n % 2 else f"{n:x}", **own, "group": n // 9, "until": until}

    def digests(client):
        exported, lines = hashlib.sha256(), 0
        with client.stream("GET", f"{C}/export") as response:
            for part in response.iter_bytes():
                exported.update(part)
                lines += part.count(b"\n")
        assert lines == size
        listed = ok(client.get(f"{C}/indexes"))["indexes"]
        return exported.digest(), listed, list(map(partial(probe, client), listed, probes))

    def probe(client, index, filter):
        """Return some ids that an index gives. `check` compares all its entries with the records."""
        query = {"filter": filter, "hint": index["name"], "projection": {"_id": 1}, "limit": 1000}
        found = ok(client.post(f"{C}/find", json=query))["documents"]
        assert found
        return found

    old = start(program=install(release))
    for index in indexes:
        ok(old.client.post(f"{C}/indexes", json=index), 201)
    for first in range(0, size, 2_000):
        batch = list(map(document, range(first, min(first + 2_000, size))))
        ok(old.client.post(f"{C}/documents", json=batch), 201)
    before = digests(old.client)
    old.stop()
    new = start()
    assert digests(new.client) == before
    new.stop()
    assert not list(offline.check(new.data))


def test_a_cluster(tmp_path, release):
    with Cluster(tmp_path, nodes=0, flags=["--mongo-port", 0]) as cluster:
        first, _, behind = [cluster.add_node(program=install(release)) for _ in range(3)]
        cluster.wait_ready()
        behind.kill()  # It will have to apply records that the old release wrote.
        handed = Handed(first)
        joining = ("serve", "--data", behind.data, "--port", 0)
        joining += ("--advertise", "http://127.0.0.1:1")  # With the least URL, it would lead.
        with ThreadPoolExecutor(1) as pool:
            refused_with = pool.submit(refusal, LODESTORE, *joining, env=behind.env)
            while not refused_with.done():
                ok(first.client.put(C))
        assert "Stop every node" in refused_with.result()
        handed.check(first)

        for node in cluster.running:
            node.process.terminate()
            node.process.wait(30)
        for node in reversed(cluster.nodes):
            node.program = LODESTORE
            node.start()
        cluster.wait_ready()
        for node in cluster.nodes:
            handed.check(node)
        assert "Fetching a copy" not in behind.log()

        first.wipe()
        first.restart()
        cluster.wait_ready()
        handed.check(first)
        handed.write(first)
        cluster.converge()
        assert contents(behind.client) == contents(first.client)
        for node in cluster.nodes:
            succeeds("check", "--data", node.data)
