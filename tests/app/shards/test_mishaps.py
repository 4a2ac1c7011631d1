"""What goes wrong between the steps of work across groups harms nothing else."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.app.cluster.support.harness import Cluster
from tests.app.cluster.support.workload import create
from tests.app.mongo.driver import connect
from tests.support.answers import count, ok, refused, transact
from tests.support.feeds import caught_up
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

WHOLE = {"tolerate": 0}

#: While a file exists that is named for a kind of command, its sender waits before sending it, or loses
#: its answer. While `unmirrored` exists, a group cannot fetch the catalog for a staged schema.
MISHAPS = """
import asyncio, pathlib
from app.service.groups.host import Host
from schemas.errors import Code, Problem
from storage.write.outcomes import Refusal
here, send, define, mirror = pathlib.Path(__file__).parent, Host.send, Host.define, Host._mirror

async def sending(host, group, request):
    kind = type(request.command).__name__
    while (here / f"stall {kind}").exists():
        (here / f"stalled {kind}").touch()
        await asyncio.sleep(0.01)
    outcome = await send(host, group, request)
    if (order := here / f"lose {kind}").exists():
        order.unlink()
        return Refusal(Code.OUTCOME_UNKNOWN, "The answer was lost.", {})
    return outcome

async def defining(host, request):
    host.is_deaf = type(request.command).__name__ == "StageSchema"
    return await define(host, request)

async def mirroring(host):
    if getattr(host, "is_deaf", False) and (here / "unmirrored").exists():
        raise Problem(Code.OVERLOADED, "Too many writes are waiting.")
    await mirror(host)

Host.send, Host.define, Host._mirror = sending, defining, mirroring
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mishaps")
    (folder / "sitecustomize.py").write_text(MISHAPS)
    flags, env = ("--mongo-port", 0, "--map-bytes", 64 << 20), {"PYTHONPATH": str(folder)}
    with Cluster(folder, tolerate=0, nodes=1, flags=flags, env=env, groups=("a", "b")) as running:
        yield running


@pytest.fixture
def placed(cluster):
    """Create a whole collection outside `main`. Return its path, its node and the third node."""
    main, made = cluster.nodes[0], []

    def placed(name, documents=(), **options):
        made.append(path := create(main, name, documents, placement=WHOLE, **options))
        [group] = ok(main.client.get(path))["shards"]
        home, other = sorted(cluster.nodes[1:], key=lambda it: it.group != group)
        assert home.group == group
        return path, home, other

    for number in range(3):  # A new collection goes to the group that has fewest.
        main.client.put(f"/v1/collections/ballast{number}", json={})
    yield placed
    for path in made:
        main.client.delete(path)


def insert_both(client, first, second, document):
    return transact(
        client,
        *({"op": "insert", "collection": it, "document": document} for it in (first, second)),
    )


def test_a_schema_change_through_a_node_that_lags_loses_nothing(cluster, placed):
    def schema(type):
        return {"key": "k", "fields": {"k": {"type": "int32"}, "v": {"type": type}}}

    path, home, other = placed(
        "typed", [{"k": n, "v": n} for n in range(50)], schema=schema("int32")
    )
    (order := cluster.folder / "unmirrored").touch()
    refused(other.client.patch(path, json={"schema": schema("int64")}), 503, "overloaded")
    order.unlink()
    assert count(home.client, path) == 50


def test_a_commit_whose_answer_is_lost_is_not_made_twice(cluster, placed):
    _, _, other = placed("far", [{"_id": 0, "n": 0}])
    create(cluster.nodes[0], "near", [{"_id": 0, "n": 0}])
    with connect(other.mongo_url) as driver, driver.start_session() as session:
        both = driver.default.far, driver.default.near
        (cluster.folder / "lose Decide").touch()
        session.with_transaction(
            lambda it: [
                each.update_one({"_id": 0}, {"$inc": {"n": 1}}, session=it) for each in both
            ]
        )
        assert [each.find_one(0)["n"] for each in both] == [1, 1]


def test_a_unique_index_waits_for_a_prepared_write(cluster, placed):
    path, home, other = placed("unique", [{"_id": 0, "u": 1}])
    near = create(cluster.nodes[0], "beside")
    stalls = {it: cluster.folder / f"stall {it}" for it in ("FillIndex", "Finish")}
    for order in stalls.values():
        order.touch()
    with ThreadPoolExecutor() as pool, other.connect() as builder:
        built = pool.submit(
            builder.post, f"{path}/indexes", json={"keys": {"u": 1}, "unique": True}
        )
        wait_until((cluster.folder / "stalled FillIndex").exists)
        ok(insert_both(other.client, near, path, {"_id": 1, "u": 1}))
        stalls["FillIndex"].unlink()
        time.sleep(0.5)
        stalls["Finish"].unlink()
        refused(built.result(), 409, "duplicate_key")
    assert count(home.client, path) == 2


def test_a_lock_that_stays_keeps_only_its_own_documents_from_being_read(cluster, placed):
    path, home, other = placed("locked", [{"_id": "free"}])
    near = create(cluster.nodes[0], "locker")
    (order := cluster.folder / "stall Finish").touch()
    ok(insert_both(other.client, near, path, {"_id": "taken"}))
    assert ok(home.client.get(f"{path}/documents/free")) == {"_id": "free"}
    order.unlink()
    assert ok(home.client.get(f"{path}/documents/taken")) == {"_id": "taken"}


def test_dropping_a_collection_that_moves_hides_no_other_event(cluster):
    main = cluster.nodes[0]
    path, watched = (
        create(main, "moving", [{"_id": n} for n in range(300)]),
        create(main, "watched"),
    )
    token = caught_up(main.client, watched)[1]
    (stalled := cluster.folder / "stalled Finish").unlink(missing_ok=True)
    (order := cluster.folder / "stall Finish").touch()
    ok(main.client.patch(path, json={"placement": {"sharded": True}}))
    wait_until(stalled.exists)
    ok(main.client.delete(path), 204)
    order.unlink()
    for number in range(5):
        time.sleep(0.1)
        ok(main.client.put(f"{watched}/documents/{number}", json={}), 201)
    assert len(caught_up(main.client, watched, token)[0]) == 5


def test_a_full_group_refuses_a_write_and_prepares_none(cluster, placed):
    path, home, other = placed("full")
    near = create(cluster.nodes[0], "roomy")

    def large():
        return {"text": os.urandom(300_000).hex()}

    while (answer := home.client.post(f"{path}/documents", json=large())).status_code == 201:
        pass
    refused(answer, 507, "disk_full")
    refused(insert_both(other.client, near, path, large() | {"more": large()}), 507, "disk_full")
    assert count(other.client, near) == 0 and count(other.client, path) > 0


@pytest.mark.long
def test_an_outage_of_nats_uses_up_no_spare(tmp_path):
    with Cluster(tmp_path, tolerate=0, nodes=2, flags=("--replace-seconds", 5)) as cluster:
        spare, [server] = cluster.add_node("--spare"), cluster.servers
        wait_until(lambda: cluster.nodes[0].status()["spares"])
        server.kill()
        time.sleep(7)
        cluster.nodes[1].pause()
        server.start()
        wait_until(lambda: cluster.nodes[0].answers("/ready"))
        time.sleep(1.5)
        cluster.nodes[1].resume()
        wait_until(lambda: all(node.answers("/ready") for node in cluster.nodes[:2]))
        time.sleep(2)
        assert "Joining" not in spare.log() and cluster.nodes[0].status()["spares"]
