"""Groups join, leave and fail while a cluster serves."""

import re
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from bson import Timestamp

from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.harness import PATIENCE, Cluster, Loopback, NatsServer, free_port
from tests.app.cluster.support.spread import meanwhile
from tests.app.cluster.support.workload import (
    IMPATIENT,
    Unapplied,
    Unknown,
    attempt,
    create,
    insist,
)
from tests.app.mongo.driver import connect
from tests.support.answers import count, find, ids, ok, refused
from tests.support.feeds import caught_up, events
from tests.support.forms import SHORT
from tests.support.server import succeeds, wait_until

pytestmark = pytest.mark.cluster

SHARDED = {"placement": {"sharded": True}}
SIZE = 12_000 if SHORT else 100_000


def shares(client, path):
    counts = {name: it["count"] for name, it in ok(client.get(path))["shards"].items()}
    assert max(counts.values()) <= 1.1 * min(counts.values()), counts
    return counts


def homes(client, path):
    """An ETag starts with the epoch of the group that has the document."""
    return [client.get(f"{path}/documents/{n}").headers["etag"][1:9] for n in range(150)]


def listen(node, path, token, stopping):
    """Follow a feed, and every now and then resume it from its last token."""
    changes = []
    with node.connect() as client:
        while not stopping.is_set():
            with client.stream("GET", f"{path}/changes", params={"after": token}) as response:
                assert response.status_code == 200
                for turn, (token, change) in enumerate(events(response.iter_lines())):  # noqa: B007
                    changes += [change] * bool(change)
                    if turn == 50 or stopping.is_set():
                        break
    return changes, token


def test_a_group_joins_and_is_drained_under_load_and_nothing_is_lost_or_repeated(tmp_path):
    with (
        Cluster(tmp_path, tolerate=0, nodes=1, groups=["a"]) as cluster,
        ThreadPoolExecutor() as pool,
    ):
        first, second = cluster.nodes
        client, path = first.client, create(first, "items", **SHARDED)
        ok(
            client.post(
                f"{path}/import", content="\n".join(f'{{"_id": {n}, "n": 0}}' for n in range(SIZE))
            )
        )
        start, stopping, before = caught_up(client, path)[1], threading.Event(), homes(client, path)
        listening = pool.submit(listen, second, path, start, stopping)

        def work(name, client):
            once = {"headers": {"Idempotency-Key": name}, "json": {"$inc": {"n": 1}}}
            url = f"{path}/documents/{hash(name) % 40 * (SIZE // 40)}"
            sent[name] = url, once, ok(client.patch(url, **once))
            ok(client.post(f"{path}/documents", json=[{"_id": f"{name}{it}"} for it in "xy"]), 201)
            assert count(client, path, {"n": {"$gte": 0}}) == SIZE

        sent = {}
        with meanwhile([node.connect() for node in cluster.nodes * 2], work) as done:
            [third] = cluster.add_groups("b")
            cluster.settle()
            assert shares(client, path).keys() == {"main", "a", "b"}
            moved = {
                now for was, now in zip(before, homes(client, path), strict=True) if now != was
            }
            assert len(moved) == 1 and moved.isdisjoint(before)
            assert "is empty" in succeeds("cluster", "drain", "b", "--url", third.url)
            cluster.settle()
        try:
            assert shares(client, path).keys() == {"main", "a"}
            replayed = caught_up(client, path, start)[0]
        finally:
            stopping.set()
            ok(client.put(f"{path}/documents/last", json={}), 201)
        heard, token = listening.result()
        heard += caught_up(client, path, token)[0]
        assert_equal_and_sound(cluster)
        third.kill()
        for url, once, answer in list(sent.values())[::7]:
            assert ok(client.patch(url, **once)) == answer
        added = [f"{name}{it}" for name in done for it in "xy"]
        assert ids(client, path) == [*range(SIZE), *sorted([*added, "last"])]
        final = {it["_id"]: it["n"] for it in find(client, path, filter={"n": {"$gt": 0}})}
        assert sum(final.values()) == len(done)
        for changes in (replayed, heard):
            seen = defaultdict(list)
            for change in changes:
                seen[change["_id"]].append(change["document"].get("n"))
            seen.pop("last", None)
            assert seen == {id: [None] for id in added} | {
                id: list(range(1, n + 1)) for id, n in final.items()
            }


def test_what_needs_a_lost_group_is_refused_and_the_rest_goes_on(tmp_path):
    with Cluster(tmp_path, tolerate=0, nodes=1, flags=IMPATIENT, groups=["a", "b"]) as cluster:
        main, first, second = cluster.nodes
        path = create(main, "items", [{"_id": n} for n in range(60)], **SHARDED)
        for lost, asked in ((second, main), (main, first)):
            held = ok(asked.client.get(path))["shards"][lost.group]["count"]
            lost.kill()
            for route, body in (
                ("find", {}),
                ("count", {}),
                ("update", {"filter": {}, "many": True, "update": {"$set": {"x": 1}}}),
            ):
                assert (
                    lost.group
                    in refused(asked.client.post(f"{path}/{route}", json=body), 503, "no_quorum")[
                        "detail"
                    ]
                )
            statuses = [
                asked.client.patch(f"{path}/documents/{n}", json={"y": 1}).status_code
                for n in range(60)
            ]
            assert sorted(statuses) == [200] * (60 - held) + [503] * held
            assert not asked.status()["groups"][lost.group]["quorum"]
            assert (
                f'lodestore_group_quorum{{group="{lost.group}"}} 0'
                in asked.client.get("/metrics").text
            )
            lost.start()
            wait_until(lambda: asked.answers(path), PATIENCE)  # noqa: B023
            assert count(asked.client, path, {"x": 1}) == 0


@pytest.mark.long
def test_a_backup_under_load_is_of_one_moment_and_restores_into_another_cluster(tmp_path):
    with Cluster(tmp_path / "old", tolerate=0, nodes=1, groups=["a", "b"]) as cluster:
        path = create(
            cluster.nodes[0], "items", [{"_id": n, "turn": 0} for n in range(3000)], **SHARDED
        )

        def work(name, client):
            """Each write is answered before the next is sent, so a moment has them up to some turn."""
            turn = int(name.partition("-")[2]) + 1
            ok(client.patch(f"{path}/documents/{turn % 3000}", json={"turn": turn}))

        with meanwhile([cluster.nodes[1].client], work) as done:
            wait_until(lambda: len(done) > 50)
            succeeds("backup", tmp_path / "file", "--url", cluster.nodes[2].url)
    succeeds("restore", tmp_path / "file", "--data", tmp_path / "new" / "node-1")
    with Cluster(tmp_path / "new", tolerate=0, nodes=1, groups=["c"]) as cluster:
        cluster.settle()
        client = cluster.nodes[1].client
        turns = [it["turn"] for it in find(client, path, filter={"turn": {"$gt": 0}})]
        assert 50 < len(turns) <= len(done) and turns == list(range(1, len(turns) + 1))
        assert sum(shares(client, path).values()) == 3000 and shares(client, path).keys() == {
            "main",
            "c",
        }


def test_a_spare_restores_the_protection_so_that_a_second_machine_may_be_lost(tmp_path):
    with Cluster(tmp_path, nodes=0, flags=("--replace-seconds", 4)) as cluster:
        port = free_port()
        succeeds("cluster", "spare", f"127.0.0.1:{port}:{free_port()}", "--out", tmp_path / "nats")
        cluster.servers.append(NatsServer(tmp_path / "nats" / "nats-4.conf", Loopback(), port))
        cluster.urls.append(re.sub(r"\d+$", str(port), cluster.urls[0]))
        cluster.env |= {
            "LODESTORE_CLUSTER": ",".join(cluster.urls),
            "LODESTORE_NATS_SYSTEM": cluster.system,
        }
        first, second = cluster.add_node(), cluster.add_node()
        spare, answered = cluster.add_node("--spare"), []
        path = create(first, "items")
        assert spare.answers("/health") and not spare.answers("/ready")
        wait_until(
            lambda: first.status()["spares"] == [spare.url] and first.status()["survivable"],
            PATIENCE,
        )

        def write(name, client):
            url = spare.url if spare.answers("/ready") else second.url
            try:
                attempt(
                    client,
                    "PUT",
                    f"{url}{path}/documents/{name}",
                    json={},
                ).raise_for_status()
            except (Unapplied, Unknown):
                return
            answered.append(name)

        def lose(node):
            holders = {it["name"] for it in second.status()["log"]["replicas"]}
            next(it for it in cluster.servers if it.running and it.name in holders).kill()
            node.kill()

        with httpx.Client(trust_env=False) as client, meanwhile([client], write):
            wait_until(lambda: len(answered) > 20)
            lose(first)
            wait_until(lambda: not second.status()["groups"]["main"]["survivable"], PATIENCE)
            wait_until(
                lambda: spare.answers("/ready") and second.status()["groups"]["main"]["survivable"],
                PATIENCE,
            )
            assert second.status()["spares"] == []
            lose(second)
            before = len(answered)
            wait_until(lambda: len(answered) > before + 20, PATIENCE)
        assert set(answered) <= set(ids(spare.client, path))
        first.start()  # The node that was replaced does no harm by coming back.
        assert insist(first.client, "PUT", f"{path}/documents/back", json={}).is_success
        assert ids(first.client, path) == ids(spare.client, path)
        wait_until(
            lambda: spare.status()["groups"]["main"]["quorum"] and spare.status()["group"] == "main"
        )


def test_a_revoked_key_and_a_drained_group_are_gone_for_all(tmp_path):
    env, flags = {"LODESTORE_ADMIN_KEY": "k" * 32}, (*IMPATIENT, "--mongo-port", 0)
    with Cluster(tmp_path, tolerate=0, nodes=1, flags=flags, env=env, groups=["a", "b"]) as cluster:
        main, first, second = cluster.nodes
        path = create(main, "items", [{"_id": n} for n in range(60)], **SHARDED)
        create(main, "plain", [{"_id": 0}])
        start = Timestamp(int(time.time()), 0)
        ok(main.client.patch("/v1/cluster/groups/b", json={"draining": True}))
        cluster.settle()
        second.kill()
        ok(main.client.post("/v1/collections/plain/documents", json={"_id": 1}), 201)
        with connect(main.mongo_url, username="admin", password="k" * 32) as driver:
            with driver.default.plain.watch(
                [{"$match": {"documentKey._id": 1}}], start_at_operation_time=start
            ) as stream:
                assert next(stream)["fullDocument"] == {"_id": 1}

            wait_until(lambda: not main.status()["groups"]["b"]["quorum"])
            for name in "uvw":
                key = ok(main.client.post("/v1/keys", json={"name": name, "role": "read"}), 201)
                with first.connect(key["key"]) as holder:
                    assert count(holder, path) == 60
                    ok(main.client.delete(f"/v1/keys/{name}"), 204)
                    refused(holder.get(f"{path}/documents/1"), 401, "unauthenticated")

            first.kill()
            assert driver.list_database_names() == ["default"]
        assert "one group's" in succeeds(
            "check", "--data", first.data, "--salvage", tmp_path / "new"
        )
