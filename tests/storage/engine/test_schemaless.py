"""Document collections: types, compression, the shortcuts of a scan, and /distinct."""

import pytest

from tests.support.answers import count, find, ids, ok, pages, refused

LZ4 = {"algorithm": "lz4", "min_bytes": 0}


@pytest.fixture(params=[None, LZ4], ids=["plain", "lz4"])
def either(request, create):
    return create(compression=request.param)


@pytest.mark.parametrize(
    ("value", "bson_type"),
    [
        ({"$oid": "507f1f77bcf86cd799439011"}, "objectId"),
        ({"$date": "2021-06-15T16:08:10.123Z"}, "date"),
        ({"$date": {"$numberLong": "-62135596800001"}}, "date"),
        ({"$binary": {"base64": "AAEC", "subType": "80"}}, "binData"),
        ({"$numberDecimal": "1.10"}, "decimal"),
        ({"$regularExpression": {"pattern": "^a", "options": "im"}}, "regex"),
        ({"$timestamp": {"t": 4294967295, "i": 1}}, "timestamp"),
        ({"$minKey": 1}, "minKey"),
        ({"$maxKey": 1}, "maxKey"),
        ({"$numberDouble": "NaN"}, "double"),
        ({"$numberDouble": "-Infinity"}, "double"),
        ({"$code": "f()"}, "javascript"),
        (2**63 - 1, "long"),
    ],
)
def test_a_type_survives_storage_and_an_update(client, either, value, bson_type):
    document = {"_id": 1, "z": "pad" * 50, "v": value, "long": {"$numberLong": "7"}}
    ok(client.post(f"{either}/documents", json=document), 201)
    patched = ok(client.patch(f"{either}/documents/1", json={"$set": {"a": 1}}))
    assert list(patched.items()) == list((document | {"long": 7, "a": 1}).items())
    assert count(client, either, {"v": {"$type": bson_type}, "long": {"$type": "long"}}) == 1


def test_compression_saves_space_and_is_part_of_the_definition(client, create):
    plain, packed = create(), create(compression={"algorithm": "lz4", "min_bytes": 100})
    sizes = {}
    for path in (plain, packed):
        ok(client.put(f"{path}/documents/small", json={"t": "a" * 50}), 201)
        small = ok(client.get(path))["bytes"]
        ok(client.put(f"{path}/documents/large", json={"t": "a" * 5000}), 201)
        sizes[path] = small, ok(client.get(path))["bytes"]
    assert sizes[packed][0] == sizes[plain][0]
    assert sizes[packed][1] < sizes[plain][1] / 10
    assert find(client, packed) == find(client, plain)

    compression = ok(client.get(packed))["compression"]
    ok(client.put(packed, json={"compression": compression}))
    refused(client.put(packed, json={}), 409, "collection_exists")
    for bad in ({"schema": "geo", "compression": LZ4}, {"compression": {"algorithm": "zip"}}):
        refused(client.put(f"{plain}x", json=bad), 400, "bad_definition")


@pytest.mark.parametrize("text", ["Porto", "Zürich", 'a"b\\c', "tab\there", "x", "", "\u2028é"])
def test_a_scan_finds_text_however_it_is_stored(client, either, text):
    date = {"$date": "2020-01-01T00:00:00Z"}
    documents = [{"_id": n, "city": f"other {n}", "pad": "." * 40} for n in range(1200)]
    documents[0]["city"] = documents[511]["city"] = documents[512]["city"] = text
    documents[700] |= {"city": ["a", text], "at": date}
    documents[701] |= {"note": text, "inner": {"city": text}}
    documents[702]["city"] = text + "!"
    documents[1199]["city"] = text
    ok(client.post(f"{either}/documents", json=documents), 201)
    expected = [0, 511, 512, 700, 1199]
    assert ids(client, either, filter={"city": text}, limit=2) == expected
    assert ids(client, either, filter={"city": {"$in": [text, "other 3"]}}) == sorted(
        [3, *expected]
    )
    assert ids(client, either, filter={"$or": [{"inner.city": text}, {"_id": 5}]}) == [5, 701]
    assert count(client, either, {"city": {"$ne": text}}) == 1195


@pytest.mark.parametrize("name", ["a b", "é", 'q"', "__class__", "back\\slash", "\n"])
def test_a_scan_reads_a_field_of_any_name(client, docs, name):
    ok(client.post(f"{docs}/documents", json=[{"_id": 1, name: 1}, {"_id": 2, name: 2}]), 201)
    assert ids(client, docs, filter={name: {"$gt": 1}}) == [2]


@pytest.mark.parametrize("sort", [None, {"n": -1}])
def test_pages_neither_repeat_nor_lose_while_others_write(client, docs, sort):
    ok(
        client.post(f"{docs}/documents", json=[{"_id": n, "n": n % 7} for n in range(0, 200, 2)]),
        201,
    )
    request, seen = {"sort": sort, "limit": 9}, []
    for step in range(1, 200, 14):
        page = ok(client.post(f"{docs}/find", json=request))
        seen += [document["_id"] for document in page["documents"]]
        if page["next"] is None:
            break
        request["cursor"] = page["next"]
        ok(client.delete(f"{docs}/documents/{seen[-1]}"), 204)
        ok(client.post(f"{docs}/documents", json={"_id": step, "n": step % 7}), 201)
    assert sorted(id for id in seen if id % 2 == 0) == list(range(0, 200, 2))
    assert len(pages(client, docs, limit=10_000)) == 1


def test_distinct(client, docs):
    values = [[2, 1.0], 1, True, None, "a", {"b": [3, [4]]}, [{"b": 5}], []]
    ok(client.post(f"{docs}/documents", json=[{}, *({"a": value} for value in values)]), 201)

    def distinct(**request):
        return ok(client.post(f"{docs}/distinct", json=request))["values"]

    assert distinct(field="a") == [None, 1, 2, "a", {"b": 5}, {"b": [3, [4]]}, True]
    assert distinct(field="a.b") == [3, 5, [4]]
    assert distinct(field="a", filter={"a": {"$gt": 1}}) == [1, 2]


def test_distinct_is_bounded(start):
    client = start("--answer-bytes", "1000").client
    path = "/v1/collections/many"
    ok(client.post(f"{path}/documents", json=[{"a": f"{n:020}"} for n in range(100)]), 201)
    refused(client.post(f"{path}/distinct", json={"field": "a"}), 422, "limit_exceeded")
