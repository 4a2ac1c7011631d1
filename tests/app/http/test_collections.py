"""Creating, describing, renaming and dropping collections."""

import pytest

from tests.support.answers import count, find, ok, refused

SCHEMA = {"key": "sku", "fields": {"sku": {"type": "string", "max_bytes": 16}}}


def name_of(path):
    return path.rpartition("/")[2]


def test_a_definition_can_be_repeated_but_not_changed(client, create):
    collection = create(SCHEMA)
    spelt_out = {"fields": {"sku": {"upper": False, **SCHEMA["fields"]["sku"]}}, "key": "sku"}
    assert ok(client.put(collection, json={"schema": spelt_out}))["schema"] == SCHEMA
    for other in ({}, {"schema": "geo"}):
        refused(client.put(collection, json=other), 409, "collection_exists")
    refused(client.put(collection, json={"shema": SCHEMA}), 400, "bad_definition")


def test_a_description_follows_the_content(client, create, docs):
    typed = create(SCHEMA)
    for collection in (typed, docs):
        ok(client.post(f"{collection}/documents", json=[{"_id": s, "sku": s} for s in "abc"]), 201)
        ok(client.put(f"{collection}/documents/a", json={"sku": "a"}))
        ok(client.delete(f"{collection}/documents/b"), 204)
        described = ok(client.get(collection))
        assert described.keys() >= {"name", "schema", "count", "bytes", "indexes", "compression"}
        assert ("record_bytes" in described) == (collection == typed)
        assert (described["name"], described["count"]) == (name_of(collection), 2)
        assert described["bytes"] > 0
        assert described in ok(client.get("/v1/collections"))["collections"]
        for id in "ac":
            ok(client.delete(f"{collection}/documents/{id}"), 204)
        assert ok(client.get(collection))["bytes"] == 0


def test_a_bare_name_is_in_the_default_database(client, docs):
    name = name_of(docs)
    ok(client.put(f"/v1/collections/default.{name}"))
    for other in (f"shop.{name}", f"shop.{name}.b", f"default.shop.{name}", f"{name} é"):
        assert ok(client.put(f"/v1/collections/{other}"), 201)["name"] == other


@pytest.mark.parametrize("name", ["a.", ".a", "a$b", "a%00", "a%0A", "%FF", "x" * 256], ids=len)
def test_a_bad_name_is_refused(client, name):
    refused(client.put(f"/v1/collections/{name}"), 400, "bad_parameter")
    refused(client.post(f"/v1/collections/{name}/documents", json={}), 400, "bad_parameter")


def test_only_a_write_that_stores_creates_a_collection(client, docs):
    missing = f"{docs}_new"
    for response in (
        client.get(f"{missing}/documents"),
        client.get(f"{missing}/documents/a"),
        client.get(f"{missing}/lookup/::1"),
        client.post(f"{missing}/find"),
        client.post(f"{missing}/count"),
        client.post(f"{missing}/rename", json={"to": "elsewhere"}),
        client.patch(f"{missing}/documents/a", json={}),
        client.delete(f"{missing}/documents/a"),
        client.delete(missing),
    ):
        refused(response, 404, "collection_not_found")
    refused(client.post(f"{missing}/documents", json=[{"_id": 1}] * 2), 409, "duplicate_key")
    refused(client.get(missing), 404, "collection_not_found")
    ok(client.post(f"{missing}/documents", json={}), 201)
    assert ok(client.get(missing))["schema"] is None


def test_rename_replaces_only_when_asked(client, geo, docs):
    record = ok(client.post(f"{geo}/documents", json={"cidr": "::/0", "region": "All"}), 201)
    ok(client.post(f"{docs}/documents", json={}), 201)
    refused(client.post(f"{geo}/rename", json={"to": name_of(docs)}), 409, "collection_exists")
    response = client.post(f"{geo}/rename", json={"to": name_of(geo), "replace": True})
    refused(response, 409, "collection_exists")
    refused(client.post(f"{geo}/rename", json={"to": "a$"}), 400, "bad_parameter")
    ok(client.post(f"{geo}/rename", json={"to": name_of(docs), "replace": True}))
    assert find(client, docs) == [record]
    refused(client.get(geo), 404, "collection_not_found")
    ok(client.post(f"{docs}/rename", json={"to": name_of(geo)}))
    assert find(client, geo) == [record]


def test_a_dropped_name_starts_afresh(client, geo):
    for region in ("North", "South"):
        ok(client.post(f"{geo}/documents", json={"cidr": "::/0", "region": region}), 201)
        assert [record["region"] for record in find(client, geo)] == [region]
        ok(client.delete(geo), 204)
        refused(client.get(geo), 404, "collection_not_found")
        ok(client.put(geo, json={"schema": "geo"}), 201)
        assert count(client, geo) == 0
