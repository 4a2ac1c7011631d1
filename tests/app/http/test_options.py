"""Over HTTP: collations, validators, capped collections, views, and the stages that write."""

import pytest

from tests.support.answers import ok, refused

FOLDED = {"locale": "en", "strength": 2}


def ids(answer):
    return [document["_id"] for document in ok(answer)["documents"]]


def test_every_query_takes_a_collation(client, docs):
    ok(
        client.post(f"{docs}/documents", json=[{"_id": n, "s": it} for n, it in enumerate("BaAb")]),
        201,
    )
    query = {"filter": {"s": "a"}, "collation": FOLDED}
    assert ok(client.post(f"{docs}/count", json=query)) == {"count": 2}
    assert ok(client.post(f"{docs}/distinct", json={"field": "s", "collation": FOLDED})) == {
        "values": ["a", "B"]
    }
    page = {"sort": {"s": 1}, "limit": 3, "collation": FOLDED}
    first = ok(client.post(f"{docs}/find", json=page))
    assert ids(client.post(f"{docs}/find", json=page | {"cursor": first["next"]})) == [3]
    refused(
        client.post(f"{docs}/find", json={"sort": {"s": 1}, "cursor": first["next"]}),
        400,
        "bad_cursor",
    )
    refused(
        client.post(
            f"{docs}/indexes", json={"keys": {"s": 1}, "unique": True, "collation": FOLDED}
        ),
        409,
        "duplicate_key",
    )
    refused(
        client.post(f"{docs}/count", json={"collation": {"locale": "xx"}}), 400, "bad_parameter"
    )
    assert ok(client.post(f"{docs}/delete", json=query | {"many": True})) == {"deleted": 2}


def test_a_typed_collection_is_collated_too(client, create):
    path = create({"fields": {"s": {"type": "symbol"}}})
    ok(
        client.post(f"{path}/documents", json=[{"_id": n, "s": it} for n, it in enumerate("BaAb")]),
        201,
    )
    assert ids(client.post(f"{path}/find", json={"filter": {"s": "b"}, "collation": FOLDED})) == [
        0,
        3,
    ]
    assert ids(
        client.post(f"{path}/find", json={"sort": {"s": 1}, "limit": 2, "collation": FOLDED})
    ) == [1, 2]
    grouped = {"pipeline": [{"$group": {"_id": "$s"}}], "collation": FOLDED}
    assert len(ids(client.post(f"{path}/aggregate", json=grouped))) == 2


def test_a_validator_names_the_field_and_can_be_removed(client, docs):
    ok(client.post(f"{docs}/documents", json={"_id": 0}), 201)
    validator = {"$jsonSchema": {"properties": {"a": {"items": {"maximum": 5}}}}}
    assert ok(client.patch(docs, json={"validator": validator}))["validator"] == validator
    assert (
        refused(client.post(f"{docs}/documents", json={"a": [1, 9]}), 422, "invalid_document")[
            "path"
        ]
        == "a.1"
    )
    refused(client.patch(f"{docs}/documents/0", json={"a": [9]}), 422, "invalid_document")
    refused(
        client.patch(docs, json={"validator": {"$jsonSchema": {"format": "x"}}}), 400, "bad_filter"
    )
    assert "validator" not in ok(client.patch(docs, json={"validator": {}}))
    ok(client.post(f"{docs}/documents", json={"a": [9]}), 201)


def test_a_capped_collection_and_its_view_are_read_in_pages(client, docs):
    log, view = f"{docs}-log", f"{docs}-view"
    ok(client.put(log, json={"capped": {"size": 100_000, "max": 4}}), 201)
    ok(
        client.put(view, json={"view": {"on": log.rpartition("/")[2], "pipeline": [{"$skip": 1}]}}),
        201,
    )
    ok(client.post(f"{log}/documents", json=[{"_id": n} for n in (5, 9, 1, 7, 3)]), 201)
    for path, rest in ((log, [7, 3]), (view, [3])):
        cursor = ok(client.post(f"{path}/find", json={"limit": 2}))["next"]
        assert ids(client.post(f"{path}/find", json={"limit": 2, "cursor": cursor})) == rest
    assert ok(client.get(view))["view"]["pipeline"] == [{"$skip": 1}]
    ok(client.get("/v1/collections"))
    for answer in (
        client.get(f"{view}/documents/7"),
        client.get(f"{view}/export"),
        client.post(f"{view}/documents", json={}),
    ):
        refused(answer, 409, "is_a_view")


@pytest.mark.parametrize(
    "sort", [None, {"s": {"$meta": "textScore"}}, {"n": 1, "s": {"$meta": "textScore"}}, {"n": -1}]
)
def test_the_pages_of_a_text_search_are_its_whole_answer(client, docs, sort):
    documents = [
        {"_id": n, "n": n % 7, "t": "tea " * (n % 5) + "cake " * (n % 3)} for n in range(400)
    ]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    ok(client.post(f"{docs}/indexes", json={"keys": {"t": "text"}}), 201)
    query = {"filter": {"$text": {"$search": "teas cakes"}}, "sort": sort}
    whole, paged, cursor = ids(client.post(f"{docs}/find", json=query | {"limit": 999})), [], None
    while not paged or cursor:
        page = ok(client.post(f"{docs}/find", json=query | {"limit": 37, "cursor": cursor}))
        paged, cursor = paged + [it["_id"] for it in page["documents"]], page["next"]
    assert paged == whole
    assert sorted(whole) == [n for n in range(400) if n % 15]


def test_a_stage_that_writes_needs_the_role_to_write(start):
    server = start("--read-key", "r" * 32, "--write-key", "w" * 32, "--admin-key", "a" * 32)
    path = "/v1/collections/c"

    def post(route, body, key):
        return server.client.post(
            f"{path}/{route}", json=body, headers={"authorization": f"Bearer {key * 32}"}
        )

    ok(post("documents", {"_id": 1}, "w"), 201)
    for stage, too_low, enough in (("$merge", "r", "w"), ("$out", "w", "a")):
        body = {"pipeline": [{"$set": {stage[1:]: 1}}, {stage: "c"}]}
        refused(post("aggregate", body, too_low), 403, "forbidden")
        ok(post("aggregate", body, enough))
    assert ok(post("find", {}, "r"))["documents"] == [{"_id": 1, "merge": 1, "out": 1}]


def test_an_import_stores_nothing_if_its_last_row_fails_the_validator(client, docs):
    ok(client.patch(docs, json={"validator": {"n": {"$gte": 0}}}))
    rows = "".join(f'{{"_id": {id}, "n": {n}}}\n' for id, n in enumerate([*range(30_000), -1]))
    for query in ("", "?dry_run=true"):
        assert (
            refused(client.post(f"{docs}/import{query}", content=rows), 422, "invalid_row")["line"]
            == 30_001
        )
    assert ok(client.get(docs))["count"] == 0
    assert ok(client.post(f"{docs}/import?on_error=skip", content=rows))["imported"] == 30_000
