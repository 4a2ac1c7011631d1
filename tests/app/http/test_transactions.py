import pytest

from tests.support.answers import count, find, ok, refused, transact


def test_later_operations_see_earlier_ones_across_collections(client, docs, geo):
    net = {"collection": geo, "id": "10.0.0.0/8"}
    results = ok(
        transact(
            client,
            {"op": "insert", "collection": docs, "document": {"_id": 1, "n": 1}},
            {"op": "update", "collection": docs, "id": 1, "update": {"$inc": {"n": 1}}},
            {"op": "replace", "collection": docs, "id": "1", "document": {"n": 5}},
            {"op": "find", "collection": docs, "filter": {"n": 2}, "expect": 1},
            {
                "op": "insert",
                "collection": geo,
                "document": {"cidr": "10.0.0.0/8", "region": "new"},
            },
            {
                "op": "find",
                "collection": geo,
                "filter": {"region": "new"},
                "projection": {"_id": 1},
            },
            {"op": "delete", **net},
            {"op": "get", **net},
        )
    )["results"]
    assert results[:4] == [
        {"_id": 1, "n": 1},
        {"matched": 1, "modified": 1, "upserted_id": None},
        {"_id": "1", "n": 5},
        {"documents": [{"_id": 1, "n": 2}], "next": None},
    ]
    assert results[5:] == [
        {"documents": [{"_id": "10.0.0.0/8"}], "next": None},
        {"deleted": 1},
        None,
    ]
    assert (count(client, docs), count(client, geo)) == (2, 0)


@pytest.mark.parametrize(
    ("last", "status", "code"),
    [
        ({"op": "insert", "document": {"_id": 1}}, 409, "duplicate_key"),
        ({"op": "get", "id": 1, "if_match": '"other"'}, 412, "precondition_failed"),
        ({"op": "delete", "id": 9, "if_match": "*"}, 412, "precondition_failed"),
        ({"op": "delete", "filter": {}, "many": True, "expect": 1}, 409, "expectation_failed"),
        ({"op": "find", "limit": 1, "expect": 1}, 409, "expectation_failed"),
        ({"op": "replace", "id": 1, "document": {"_id": 2}}, 422, "invalid_document"),
        ({"op": "update", "filter": {"$x": 1}, "update": {}}, 400, "bad_filter"),
        ({"op": "update", "update": {}}, 400, "bad_parameter"),
        ({"op": "get", "id": 1, "collection": "nowhere"}, 404, "collection_not_found"),
    ],
)
def test_a_failure_undoes_the_whole(client, docs, last, status, code):
    ok(client.post(f"{docs}/documents", json={"_id": 1}), 201)
    inserts = [
        {"op": "insert", "collection": path, "document": {}} for path in (docs, f"{docs}new")
    ]
    problem = refused(transact(client, *inserts, {"collection": docs, **last}), status, code)
    assert problem["index"] == 2
    assert find(client, docs) == [{"_id": 1}]
    refused(client.get(f"{docs}new"), 404, "collection_not_found")


def test_if_match_and_a_repeat(client, docs):
    etag = client.post(f"{docs}/documents", json={"_id": 1, "n": 0}).headers["etag"]
    operation = {
        "op": "update",
        "collection": docs,
        "id": 1,
        "update": {"$inc": {"n": 1}},
        "if_match": etag,
    }
    ok(transact(client, operation, dry_run=True))
    first, again = (
        ok(transact(client, operation, headers={"Idempotency-Key": docs})) for _ in range(2)
    )
    assert first == again
    refused(transact(client, operation), 412, "precondition_failed")
    assert find(client, docs) == [{"_id": 1, "n": 1}]
