"""An import through one node, while the others read and write."""

import pytest

from tests.app.cluster.support.spread import meanwhile, pairs
from tests.support.answers import count, find, ok, refused
from tests.support.importing import MANY, counts, ndjson, numbered, send

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("importer", range(3))
@pytest.mark.parametrize("mode", ["upsert", "insert"])
def test_an_import_and_the_writes_beside_it_are_all_kept(clients, docs, mode, importer):
    def write(name, client):
        ok(client.post(f"{docs}/documents", json={"_id": name}), 201)

    with meanwhile(clients, write) as written:
        answer = send(clients[importer], docs, ndjson(numbered(MANY, v=1)), mode=mode)
    assert counts(ok(answer)) == {"imported": MANY, "skipped": 0, "errors": []}
    for client in clients:
        assert (count(client, docs, {"v": 1}), count(client, docs)) == (MANY, MANY + len(written))


@pytest.mark.parametrize("importer", range(3))
def test_a_replace_is_one_step_on_every_node(clients, geo, importer):
    ok(clients[0].post(f"{geo}/indexes", json={"keys": {"region": 1}}), 201)
    ok(clients[1].post(f"{geo}/documents", json={"cidr": "9.0.0.0/8", "region": "old"}), 201)
    records = [{"cidr": f"10.0.{n // 256}.{n % 256}", "region": f"r{n % 50}"} for n in range(5000)]

    def watch(_, client):
        # The network is in the old content and the new, so this adds no record to either.
        ok(client.put(f"{geo}/documents/9.0.0.0/8", json={"cidr": "9.0.0.0/8"}))
        assert count(client, geo) in (1, 5001)

    with meanwhile(clients, watch):
        content = ndjson([*records, {"cidr": "9.0.0.0/8"}])
        assert ok(send(clients[importer], geo, content, mode="replace"))["imported"] == 5001
    for client in clients:
        assert len(find(client, geo, filter={"region": "r7"}, hint="region_1")) == 100


def test_an_import_is_judged_by_what_was_just_written(clients, docs):
    for n, (one, other) in enumerate(pairs(clients)):
        ok(one.post(f"{docs}/documents", json={"_id": n}), 201)
        rows = ndjson([{"_id": n}, {"_id": -1}])
        refused(send(other, docs, rows, mode="insert"), 409, "duplicate_key")
        ok(one.delete(f"{docs}/documents/{n}"), 204)
        assert ok(send(other, docs, ndjson([{"_id": n}]), mode="insert"))["imported"] == 1
        assert count(one, docs) == n + 1


@pytest.mark.parametrize("mode", ["upsert", "insert", "replace"])
def test_an_import_uses_the_schema_that_was_just_defined(clients, docs, mode):
    for n, (one, other) in enumerate(pairs(clients)):
        ok(one.put(f"{docs}_{n}", json={"schema": "geo"}), 201)
        assert ok(send(other, f"{docs}_{n}", "10.0.0.0/8,FR", mode=mode))["imported"] == 1
        assert ok(one.get(f"{docs}_{n}/lookup/10.0.0.1"))["country_code"] == "FR"
