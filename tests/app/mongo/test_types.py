"""The wire and HTTP share collections, their schemas, and every type of value."""

import math
from datetime import datetime

import bson
import pytest
from bson import (
    Binary,
    Code,
    DatetimeMS,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
    json_util,
)
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS

from tests.app.mongo.driver import fails, ids, stored
from tests.support.answers import find, ok

VALUES = {
    "null": None,
    "bool": True,
    "int": -(2**31),
    "small_long": Int64(1),
    "long": Int64(2**63 - 1),
    "whole_double": 1.0,
    "negative_zero": -0.0,
    "infinity": -math.inf,
    "nan": math.nan,
    "decimal": Decimal128("1.10"),
    "string": "é\0𝄞",
    "bytes": b"\0\xff",
    "uuid": Binary(bytes(range(16)), 4),
    "user_bytes": Binary(b"x", 128),
    "object_id": ObjectId("0123456789abcdef01234567"),
    "date": datetime(2020, 1, 2, 3, 4, 5, 6000),
    "old_date": datetime(1900, 1, 1),
    "far_date": DatetimeMS(2**60),
    "timestamp": Timestamp(1, 2),
    "regex": Regex("^a", "im"),
    "code": Code("f()"),
    "min": MinKey(),
    "max": MaxKey(),
    "array": [1, [Int64(2)], {}, []],
    "object": {"z": 1, "a": {"": 2.0}},
    "reference": bson.DBRef("c", 1),
}
DOCUMENT = {"_id": 1, **VALUES}
STOCK = {
    "sku": {"type": "string", "max_bytes": 8},
    "stock": {"type": "int32", "min": 0, "default": 0},
    "seen": {"type": "date", "optional": True},
}


def raw(collection, filter=None):
    return collection.with_options(DEFAULT_RAW_BSON_OPTIONS).find_one(filter).raw


def test_a_document_comes_back_byte_for_byte(c):
    c.insert_one(DOCUMENT)
    assert raw(c) == bson.encode(DOCUMENT)


@pytest.mark.parametrize(
    "value",
    [
        {"$id": 1, "$ref": "c"},
        {"extra": 1, "$ref": "c", "$id": 1},
        {"$oid": "not one"},
        {"$numberLong": "1"},
        {"a.b": 1},
        Binary(b"old", 2),
        Binary(bytes(16), 3),
        Regex("(", "x"),
        Decimal128("-0E+3"),
    ],
    ids=repr,
)
def test_a_value_that_a_decoder_might_tidy_is_left_as_it_is(c, value):
    document = {"_id": 1, "v": value}
    c.insert_one(document)
    c.update_one({}, {"$set": {"n": 1}})
    assert raw(c) == bson.encode(document | {"n": 1})


def test_an_update_keeps_every_type(c):
    c.insert_one({"_id": 1})
    c.update_one({}, {"$set": {"all": VALUES}})
    c.update_one({}, {"$inc": {"n": Int64(1)}})
    assert raw(c) == bson.encode({"_id": 1, "all": VALUES, "n": Int64(1)})


def test_every_type_can_be_searched_for(c):
    c.insert_one(DOCUMENT)
    missed = [key for key, value in VALUES.items() if not c.count_documents({key: {"$eq": value}})]
    assert missed == []


def test_every_type_goes_from_the_wire_to_http(wire, own, path):
    own.insert_one(DOCUMENT)
    options = json_util.JSONOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_MS)
    exported = json_util.loads(wire.client.get(f"{path}/export").text, json_options=options)
    assert bson.encode(exported) == bson.encode(DOCUMENT)


def test_every_type_goes_from_http_to_the_wire(wire, own, path):
    text = json_util.dumps(DOCUMENT, json_options=json_util.CANONICAL_JSON_OPTIONS)
    ok(wire.client.post(f"{path}/documents", content=text), 201)
    assert raw(own) == bson.encode(DOCUMENT)


def test_plain_json_numbers_take_the_smallest_type(wire, own, path):
    document = {"_id": 1, "int": 2**31 - 1, "long": 2**31, "double": 2.0}
    ok(wire.client.post(f"{path}/documents", json=document), 201)
    assert list(map(type, own.find_one().values())) == [int, int, Int64, float]


def test_an_object_id_names_a_document_over_http(wire, own, path):
    made = own.insert_one({"a": 1}).inserted_id
    assert ok(wire.client.get(f"{path}/documents/{made}")) == {"_id": {"$oid": str(made)}, "a": 1}


def test_a_bare_name_is_in_the_default_database(wire, own, name):
    default = own.database.client.default
    default[name].insert_one({"_id": 1})
    ok(wire.client.post(f"/v1/collections/{name}/documents", json={"_id": 2}), 201)
    assert find(wire.client, f"/v1/collections/{name}") == stored(default[name])
    assert ids(stored(default[name])) == [1, 2]
    assert {name, "geo"} <= set(default.list_collection_names())


@pytest.fixture
def typed(wire, own, path):
    def typed(schema):
        ok(wire.client.put(path, json={"schema": schema}), 201)
        return own

    return typed


def test_a_typed_collection_fills_defaults_and_takes_object_ids(wire, typed, path):
    c = typed({"fields": STOCK})
    seen = datetime(2020, 1, 2)
    made = c.insert_one({"sku": "a", "seen": seen}).inserted_id
    assert stored(c) == [{"_id": made, "sku": "a", "stock": 0, "seen": seen}]
    c.update_one({"_id": made}, {"$inc": {"stock": Int64(2)}})
    assert ok(wire.client.get(f"{path}/documents/{made}"))["stock"] == 2


@pytest.mark.parametrize(
    ("field", "write"),
    [
        ("stock", lambda c: c.insert_one({"_id": "b", "sku": "b", "stock": "1"})),
        ("colour", lambda c: c.insert_one({"_id": "b", "sku": "b", "colour": 1})),
        ("stock", lambda c: c.update_one({}, {"$inc": {"stock": -2}})),
        ("stock", lambda c: c.update_many({}, {"$set": {"stock": 2**31}})),
        ("sku", lambda c: c.replace_one({}, {"stock": 1})),
        ("seen", lambda c: c.find_one_and_update({}, {"$set": {"seen": ObjectId()}})),
    ],
    ids=["insert", "unknown field", "update", "update many", "replace", "findAndModify"],
)
def test_a_write_that_breaks_the_schema_is_refused(typed, field, write):
    c = typed({"key": "sku", "fields": STOCK})
    document = {"_id": "a", "sku": "a", "stock": 1}
    c.insert_one(document)
    with fails(121) as caught:
        write(c)
    assert field in caught.value.details["errmsg"]
    assert stored(c) == [document]


def test_an_unordered_insert_keeps_the_valid_records(typed):
    c = typed({"fields": STOCK})
    records = [{"_id": n, "sku": "a", "stock": stock} for n, stock in enumerate([1, -1, 1])]
    with fails(121) as caught:
        c.insert_many(records, ordered=False)
    assert [error["index"] for error in caught.value.details["writeErrors"]] == [1]
    assert ids(stored(c)) == [0, 2]


def test_a_keyed_collection_names_the_id_that_it_wants(typed, own_link):
    c = typed("geo")
    with fails(121) as caught:
        c.insert_one({"cidr": "192.0.2.0/24"})
    assert "192.0.2.0/24" in caught.value.details["errmsg"]
    own_link.ok({"insert": c.name, "documents": [{"cidr": "192.0.2.0/24", "country_code": "us"}]})
    found = c.find_one({"cidr": {"$contains": "192.0.2.77"}}, {"country_code": 1})
    assert found == {"_id": "192.0.2.0/24", "country_code": "US"}
