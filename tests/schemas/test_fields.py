"""Every field type and option: what it accepts, returns and refuses."""

import json

import pytest

from tests.support.answers import count, find, ok, refused
from tests.support.field_values import ACCEPTED, EVERY_TYPE, FIELDS, RANGES, REFUSED


@pytest.fixture(scope="session")
def typed(server):
    ok(server.client.put("/v1/collections/every_type", json={"schema": EVERY_TYPE}), 201)
    return "/v1/collections/every_type"


def short(value):
    return ascii(value)[:30]


@pytest.mark.parametrize(("name", "sent", "returned"), ACCEPTED, ids=short)
def test_a_value_is_returned_exactly_and_can_be_put_back(client, typed, name, sent, returned):
    created = client.post(f"{typed}/documents", json={name: sent})
    expected = {"_id": ok(created, 201)["_id"], name: returned}
    path = created.headers["location"]
    read = client.get(path)
    assert json.dumps(ok(read)) == json.dumps(expected)  # As text, 3 is not 3.0.
    assert created.content == read.content
    assert client.put(path, content=read.content).content == read.content
    assert client.patch(path, json={}).content == read.content


@pytest.mark.parametrize(
    ("name", "sent"), [(name, value) for name in REFUSED for value in REFUSED[name]], ids=short
)
def test_a_bad_value_is_refused_with_its_path(client, typed, name, sent):
    response = client.post(f"{typed}/documents", json={name: sent})
    assert refused(response, 422, "invalid_document")["path"].split(".")[0] == name


def test_an_unknown_field_is_named_before_the_missing_one(client, geo):
    response = client.post(f"{geo}/documents", json={"cdir": "10.0.0.0/8"})
    assert refused(response, 422, "invalid_document")["path"] == "cdir"
    for document in ({}, {"cidr": None}):
        response = client.post(f"{geo}/documents", json=document)
        assert refused(response, 422, "invalid_document")["path"] == "cidr"


def test_a_null_optional_field_is_left_out(client, typed):
    created = client.post(f"{typed}/documents", json=dict.fromkeys(FIELDS))
    assert list(ok(client.get(created.headers["location"]))) == ["_id"]


def test_defaults_fill_absent_fields(client, create):
    given = {name: (sent, returned) for name, sent, returned in ACCEPTED}
    fields = {name: {**FIELDS[name], "default": sent} for name, (sent, _) in given.items()}
    fields["zero"] = {"type": "int8", "default": 0}
    fields["no"] = {"type": "bool", "default": False}
    fields["when"] = {"type": "date", "default": {"$date": "2020-01-01T00:00:00Z"}}
    collection = create({"fields": fields})
    assert ok(client.put(f"{collection}/documents/a", json={}), 201) == {
        "_id": "a",
        **{name: returned for name, (_, returned) in given.items()},
        "zero": 0,
        "no": False,
        "when": {"$date": "2020-01-01T00:00:00Z"},
    }
    ok(client.put(collection, json={"schema": ok(client.get(collection))["schema"]}))


def test_a_field_with_a_default_is_never_absent(client, create):
    """Otherwise putting a document back, or patching another field, would change this one."""
    field = {"type": "int8", "optional": True, "default": 7}
    collection = create({"fields": {"n": field}})
    assert ok(client.put(f"{collection}/documents/a", json={"n": None}), 201)["n"] == 7


def test_fields_may_have_names_that_python_uses(client, create):
    names = ["model_config", "_fields_", "__class__", "_0", "from_buffer", "field_1", "a b", "é"]
    collection = create({"fields": {name: {"type": "int8"} for name in names}})
    document = {"_id": "a", **{name: number for number, name in enumerate(names)}}
    ok(client.post(f"{collection}/documents", json=document), 201)
    assert find(client, collection, filter={"a b": 6}) == [document]


def test_many_optional_fields_and_rows_larger_than_a_block(client, create):
    fields = {f"f{n}": {"type": "int8", "optional": True} for n in range(70)}
    collection = create({"fields": {**fields, "text": {"type": "string", "max_bytes": 20_000}}})
    documents = [{"_id": n, f"f{n}": 0, "text": "x" * 280 * n} for n in range(70)]
    ok(client.post(f"{collection}/documents", json=documents), 201)
    assert find(client, collection) == documents
    assert count(client, collection, {"f69": 0}) == 1


@pytest.mark.parametrize(
    ("field", "value", "id", "wrong"),
    [
        *(({"type": name}, high, high, 1) for name, (_, high) in RANGES.items()),
        ({"type": "int64"}, -(2**63), -(2**63), str(-(2**63))),
        ({"type": "string", "max_bytes": 8, "upper": True}, "a/b", "A/B", "a/b"),
        ({"type": "string", "max_bytes": 8}, "12", "12", 12),
        ({"type": "symbol"}, "é ?", "é ?", "e"),
        ({"type": "cidr"}, "192.0.2.5", "192.0.2.5/32", "192.0.2.0/24"),
        ({"type": "cidr"}, "2001:DB8::/32", "2001:db8::/32", 7),
        ({"type": "version"}, "1.10.0", "1.10.0", "1.1.0"),
    ],
    ids=short,
)
def test_the_key_makes_the_id(client, create, field, value, id, wrong):
    documents = create({"key": "k", "fields": {"k": field}}) + "/documents"
    problem = refused(
        client.post(documents, json={"_id": wrong, "k": value}), 422, "invalid_document"
    )
    assert str(id) in problem["detail"]
    created = client.post(documents, json={"k": value})
    assert ok(created, 201)["_id"] == id
    path = created.headers["location"]
    assert ok(client.put(path, json=ok(client.get(path)))) == created.json()
    refused(client.post(documents, json={"k": value}), 409, "duplicate_key")
    ok(client.delete(path), 204)
    for missing in (client.get(path), client.delete(path), client.patch(path, json={})):
        assert str(id) in refused(missing, 404, "document_not_found")["detail"]


def test_without_a_key_any_id_will_do(client, create):
    collection = create({"fields": {"n": {"type": "int8"}}})
    ids = [None, 1.5, 2, "a", {"x": 1}, {"$oid": "0" * 24}, True]
    documents = [{"_id": id, "n": n} for n, id in enumerate(ids)]
    ok(client.post(f"{collection}/documents", json=documents), 201)
    assert find(client, collection) == find(client, collection, sort={"n": 1}) == documents


def nested(depth):
    return {"type": "object", "fields": {"a": nested(depth - 1)}} if depth else {"type": "bool"}


BAD_FIELDS = [
    {},
    "int8",
    {"type": "uint64"},
    {"type": "string"},
    {"type": "string", "max_bytes": 0},
    {"type": "string", "max_bytes": 4, "pattern": "("},
    {"type": "string", "max_bytes": 4, "default": "abcde"},
    {"type": "int8", "max_bytes": 4},
    {"type": "int8", "min": 2, "max": 1},
    {"type": "int8", "min": 128},
    {"type": "int64", "max": -1e30},
    {"type": "int8", "min": 0.2, "max": 0.8},
    {"type": "int8", "min": "1"},
    {"type": "float64", "min": {"$numberDouble": "NaN"}},
    {"type": "int8", "default": 128},
    {"type": "int8", "optional": "yes"},
    {"type": "cidr", "default": "x"},
    {"type": "object", "fields": {}},
    nested(17),
    nested(99),
]
WIDE = {"type": "object", "fields": {f"f{n}": {"type": "bool"} for n in range(600)}}
BAD_SCHEMAS = [
    *({"fields": {"a": field}} for field in BAD_FIELDS),
    *({"fields": {name: {"type": "bool"}}} for name in ("", "_id", "$a", "a.b", "a\0")),
    *({"key": "a", "fields": {"a": {"type": kind}}} for kind in ("bool", "float64", "point")),
    {"key": "a", "fields": {"a": {"type": "int8", "optional": True}}},
    {"key": "b", "fields": {"a": {"type": "int8"}}},
    {"fields": {f"f{n}": {"type": "string", "max_bytes": 65_535} for n in range(17)}},
    {"fields": {"a": WIDE, "b": WIDE}},
    {"fields": {}},
    {},
    [],
    "Geo",
]


@pytest.mark.parametrize("schema", BAD_SCHEMAS, ids=lambda schema: ascii(schema)[:70])
def test_a_bad_schema_is_refused(client, docs, schema):
    refused(client.put(f"{docs}_bad", json={"schema": schema}), 400, "bad_definition")
    refused(client.get(f"{docs}_bad"), 404, "collection_not_found")
