"""Placing collections, and changing their definitions while other groups hold them."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.app.cluster.support.harness import Cluster
from tests.app.cluster.support.spread import meanwhile
from tests.support.answers import count, find, ids, ok, refused, transact
from tests.support.feeds import caught_up
from tests.support.server import lodestore, wait_until

pytestmark = pytest.mark.cluster

SCHEMA = {"key": "n", "fields": {"n": {"type": "int32"}, "x": {"type": "int32"}}}


def fill(client, path, size=600):
    ok(
        client.post(
            f"{path}/documents", json=[{"_id": n, "n": n, "x": n % 5} for n in range(size)]
        ),
        201,
    )


def shards(client, path):
    return {name: it["count"] for name, it in ok(client.get(path))["shards"].items()}


def name_of(path):
    return path.rpartition("/")[2]


def placed_in(client, create, group, **options):
    """New whole collections go to the group that has fewest, so one soon lands in any but `main`."""
    paths = (create(placement={"tolerate": 0}, **options) for _ in range(50))
    return next(path for path in paths if list(shards(client, path)) == [group])


def test_a_description_gives_each_groups_share(client, create, docs):
    fill(client, docs)
    described = ok(client.get(docs))
    assert described["placement"] == {"sharded": True} and described["count"] == 600
    assert described["shards"].keys() == {"main", "a", "b"}
    assert all(160 < it["count"] < 240 for it in described["shards"].values())
    assert sum(it["bytes"] for it in described["shards"].values()) == described["bytes"]
    assert ok(client.put(docs, json={"placement": {"sharded": True}})) == described
    refused(client.put(docs, json={}), 409, "collection_exists")
    assert shards(client, create(placement=None)) == {"main": 0}


@pytest.mark.parametrize(
    "definition",
    [
        {"placement": {"tolerate": 1}},
        {"placement": {"sharded": True, "tolerate": 2}},
        {"placement": {"sharded": "yes"}},
        {"placement": {"group": "a"}},
        {"placement": {"sharded": True}, "collation": {"locale": "en"}},
        {"placement": {"tolerate": 0}, "capped": {"size": 4096}},
        {"placement": {"sharded": True}, "view": {"on": "geo", "pipeline": []}},
    ],
)
def test_a_placement_that_cannot_be_kept_is_refused(client, definition):
    refused(client.put("/v1/collections/unplaced", json=definition), 400, "bad_definition")
    refused(client.get("/v1/collections/unplaced"), 404, "collection_not_found")


def test_only_a_whole_collection_has_unique_indexes(client, create, docs):
    unique = {"keys": {"x": 1}, "unique": True}
    refused(client.post(f"{docs}/indexes", json=unique), 400, "bad_definition")
    fill(client, whole := placed_in(client, create, "a"))
    refused(client.post(f"{whole}/indexes", json=unique), 409, "duplicate_key")
    ok(client.post(f"{whole}/documents", json={"n": -1, "x": 1}), 201)
    ok(client.post(f"{whole}/indexes", json={"keys": {"n": 1}, "unique": True}), 201)
    refused(client.post(f"{whole}/documents", json={"n": 1}), 409, "duplicate_key")
    refused(client.patch(whole, json={"placement": {"sharded": True}}), 400, "bad_definition")


def test_a_collection_is_sharded_and_brought_back_while_it_is_written(cluster, client, create):
    fill(client, path := create(placement=None), 5000)
    clients = [node.client for node in cluster.nodes]
    with meanwhile(
        clients, lambda name, it: ok(it.put(f"{path}/documents/{name}", json={}), 201)
    ) as written:
        ok(client.patch(path, json={"placement": {"sharded": True}}))
        cluster.settle()
        assert min(shards(client, path).values()) > 1500
        ok(client.patch(path, json={"placement": None}))
        cluster.settle()
    assert shards(client, path) == {"main": 5000 + len(written)}
    assert set(ids(client, path)) == {*range(5000), *written}


def test_an_export_is_whole_while_its_collection_moves(cluster, client, create):
    path, point = create(placement=None), {"type": "Point", "coordinates": [1, 2]}
    ok(client.post(f"{path}/documents", json=[{"_id": n, "at": point} for n in range(6000)]), 201)

    def export(_, own):
        assert len(ok(own.get(f"{path}/export?format=geojson"))["features"]) == 6000

    with meanwhile([node.client for node in cluster.nodes[1:]], export):
        ok(client.patch(path, json={"placement": {"sharded": True}}))
        cluster.settle()


def test_a_unique_index_holds_while_its_collection_moves(cluster, client, create):
    fill(client, path := placed_in(client, create, "b"), 12_000)
    ok(client.post(f"{path}/indexes", json={"keys": {"n": 1}, "unique": True}), 201)

    def write(name, it):
        refused(
            it.put(f"{path}/documents/{name}", json={"n": hash(name) % 12_000}),
            409,
            "duplicate_key",
        )
        stored = it.put(f"{path}/documents/{name}", json={"n": name})
        assert stored.status_code == 201 and stored.headers["etag"]

    with meanwhile([node.client for node in cluster.nodes], write) as written:
        ok(client.patch(path, json={"placement": None}))
        cluster.settle()
    assert shards(client, path) == {"main": 12_000 + len(written)}


def test_an_index_is_built_in_every_group_while_they_are_written(cluster, client, docs):
    fill(client, docs, 6000)
    with meanwhile(
        [client], lambda name, it: ok(it.put(f"{docs}/documents/{name}", json={"x": 1}), 201)
    ) as written:
        ok(client.post(f"{docs}/indexes", json={"keys": {"x": 1}}), 201)
    assert len(find(client, docs, filter={"x": 1}, hint={"x": 1})) == 1200 + len(written)
    ok(client.delete(f"{docs}/indexes/x_1"), 204)
    for node in cluster.nodes:
        refused(node.client.post(f"{docs}/find", json={"hint": {"x": 1}}), 400, "bad_hint")


def test_a_schema_changes_in_every_group_and_the_feed_goes_on(cluster, client, create):
    fill(client, path := create(SCHEMA), 4000)
    _, token = caught_up(client, path)
    wider = {"key": "n", "fields": SCHEMA["fields"] | {"x": {"type": "int64"}}}
    clients = [node.client for node in cluster.nodes]
    with meanwhile(
        clients,
        lambda name, it: ok(
            it.patch(f"{path}/documents/{hash(name) % 9}", json={"$inc": {"x": 1}})
        ),
    ) as done:
        assert ok(client.patch(path, json={"schema": wider}))["count"] == 4000
    assert sum(it["x"] for it in find(client, path)) == 8000 + len(done)
    assert [it["op"] for it in caught_up(client, path, token)[0]] == ["update"] * len(done)
    narrower = {"key": "n", "fields": SCHEMA["fields"] | {"x": {"type": "int32", "max": 3}}}
    refused(client.patch(path, json={"schema": narrower}), 422, "invalid_document")
    ok(client.put(f"{path}/documents/1", json={"n": 1, "x": 1 << 40}))


@pytest.mark.parametrize(("mode", "kept"), [("upsert", 900), ("replace", 600), ("sync", 600)])
def test_an_import_reaches_every_group(client, docs, mode, kept):
    fill(client, docs)
    rows = "\n".join(json.dumps({"_id": n, "x": "new"}) for n in range(300, 900))
    assert ok(client.post(f"{docs}/import", params={"mode": mode}, content=rows))["imported"] == 600
    assert (count(client, docs), count(client, docs, {"x": "new"})) == (kept, 600)
    assert min(shards(client, docs).values()) > 150
    assert refused(
        client.post(f"{docs}/import", params={"mode": "insert"}, content=rows), 409, "duplicate_key"
    )["line"]


def test_a_pipeline_writes_into_sharded_collections(client, create, docs):
    fill(client, docs)
    for stage in ("$out", "$merge"):
        pipeline = [{"$match": {"x": 1}}, {stage: name_of(target := create())}]
        ok(client.post(f"{docs}/aggregate", json={"pipeline": pipeline}))
        assert ids(client, target) == list(range(1, 600, 5)) and len(shards(client, target)) == 3


def test_a_feed_ends_after_every_groups_last_change_and_then_follows_the_name(client, create, docs):
    _, token = caught_up(client, docs)
    fill(client, docs, 30)
    fill(client, other := placed_in(client, create, "b"), 5)
    ok(client.post(f"{other}/rename", json={"to": name_of(docs), "replace": True}))
    ok(client.delete(f"{docs}/documents/2"), 204)
    before, token = caught_up(client, docs, token)
    assert [it["op"] for it in before] == ["insert"] * 30 + ["invalidate"]
    assert caught_up(client, docs, token)[0] == [{"op": "delete", "_id": 2}]


def test_documents_expire_in_every_group(client, docs):
    ok(client.post(f"{docs}/indexes", json={"keys": {"at": 1}, "expire_after_seconds": 0}), 201)
    ok(
        client.post(
            f"{docs}/documents", json=[{"at": {"$date": "2020-01-01T00:00:00Z"}}] * 50 + [{}]
        ),
        201,
    )
    wait_until(lambda: count(client, docs) == 1)


def test_a_backup_restores_whole_into_one_node(cluster, client, create, docs, start, tmp_path):
    fill(client, docs)
    fill(client, typed := create(SCHEMA))
    ok(client.post(f"{typed}/indexes", json={"keys": {"x": 1}}), 201)
    once = {"json": {"x": 9}, "headers": {"Idempotency-Key": "before the backup"}}
    first = ok(client.post(f"{docs}/documents", **once), 201)
    for local, folder in ((False, "all"), (True, "one")):
        assert not lodestore(
            "backup", tmp_path / "file", "--url", cluster.nodes[1].url, *["--local"] * local
        ).returncode
        restored = lodestore("restore", tmp_path / "file", "--data", tmp_path / folder)
        assert not restored.returncode and (name_of(docs) in restored.stdout) == local
        assert not lodestore("check", "--data", tmp_path / folder).returncode
    single = start(data=tmp_path / "all").client
    assert ok(single.post(f"{docs}/documents", **once), 201) == first
    assert find(single, docs) == find(client, docs)
    assert find(single, typed, hint={"x": 1}) == find(client, typed, hint={"x": 1})
    assert shards(single, docs) == {"main": 601}
    assert 0 < count(start(data=tmp_path / "one").client, docs) < 300


def test_only_a_known_group_other_than_main_is_drained(cluster):
    for group, cause in (("main", "keeps the catalog"), ("c", "no group named")):
        done = lodestore("cluster", "drain", group, "--url", cluster.nodes[1].url)
        assert done.returncode == 1 and cause in done.stderr


def test_only_a_node_opens_a_link(client):
    refused(client.get("/v1/cluster/link"), 401, "unauthenticated")


def test_the_console_says_what_each_group_can_survive(cluster, browser):
    with browser.new_page() as page:
        page.goto(f"{cluster.nodes[2].url}/console#/server")
        rows = page.get_by_role("group", name="Groups").get_by_role("row")
        expect(rows).to_contain_text(
            ["Failures it can survive", "aserving0 of 01 of 1", "bserving", "mainserving"]
        )


def test_reads_and_writes_by_id_that_come_together_each_get_their_own_answer(cluster, create):
    path, node = create(), cluster.nodes[0]

    def write_and_read(number):
        document = {"_id": number if number % 2 else f"d{number}", "text": f"{number:4}" * 150_000}
        url = f"{path}/documents/{document['_id']}"
        with httpx.Client(base_url=node.url, trust_env=False, timeout=60) as own:
            assert own.get(url).status_code == 404
            written = own.put(url, json=document)
            read = own.get(url)
        assert (ok(read), read.headers["etag"]) == (ok(written, 201), written.headers["etag"])

    with ThreadPoolExecutor(48) as pool:
        list(pool.map(write_and_read, range(96)))


def test_groups_reach_each_other_over_tls(tmp_path, certificate):
    cert, key = certificate
    flags = "--tls-cert", cert, "--tls-key", key, "--cluster-ca", cert
    with Cluster(tmp_path, tolerate=0, nodes=1, flags=flags, groups=("a",)) as cluster:
        first, second = (node.client for node in cluster.nodes)
        assert first.base_url.scheme == "https"
        ok(second.put("/v1/collections/t", json={"placement": {"sharded": True}}), 201)
        ok(second.post("/v1/collections/t/documents", json=[{"_id": n} for n in range(50)]), 201)
        assert ok(first.post("/v1/collections/t/count", json={})) == {"count": 50}


def test_a_transaction_finds_a_collection_that_another_group_has_just_made(cluster, docs):
    main, other, _ = (node.client for node in cluster.nodes)
    for turn in range(10):
        ok(main.put(made := f"{docs}_{turn}", json={}), 201)
        inserts = ({"op": "insert", "collection": it, "document": {}} for it in (made, *[docs] * 8))
        ok(transact(other, *inserts))
        assert count(main, made) == 1


def test_a_repeated_creation_gets_its_first_answer(cluster, docs):
    client, path = cluster.nodes[1].client, f"{docs}_once"
    request = {"json": {"placement": {"sharded": True}}, "headers": {"Idempotency-Key": path}}
    first = ok(client.put(path, **request), 201)
    fill(client, path)
    assert ok(client.put(path, **request), 201) == first
