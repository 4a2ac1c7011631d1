"""Pipelines as a route: joins, limits and typed collections. tests/compat judges their meaning."""

import json
import random

import pytest

from tests.support.answers import find, ids, ok, refused


def aggregate(client, collection, *pipeline):
    return ok(client.post(f"{collection}/aggregate", json={"pipeline": pipeline}))["documents"]


def name_of(path):
    return path.rpartition("/")[2]


SCHEMA = {
    "fields": {
        "code": {"type": "string", "max_bytes": 2, "optional": True},
        "long": {"type": "string", "max_bytes": 20},
        "city": {"type": "symbol", "optional": True},
        "n": {"type": "int64", "optional": True},
        "x": {"type": "float64", "optional": True},
        "on": {"type": "bool"},
        "net": {"type": "cidr"},
    }
}


@pytest.fixture(scope="session")
def twins(server):
    """A typed collection of several chunks, and a document collection of its returned documents."""
    client, dice = server.client, random.Random(0)
    typed, plain = "/v1/collections/grouped.typed", "/v1/collections/grouped.plain"
    if client.put(typed, json={"schema": SCHEMA}).status_code == 201:
        records = [
            {
                "_id": n,
                "code": dice.choice(["a", "a\0", "bc", "", None]),
                "long": f"name {dice.randrange(n + 1) // 40}",
                "city": dice.choice(["Oslo", "Lima", None]),
                "n": dice.choice([1, -7, 2**31, 2**62, None]),
                "x": dice.choice([dice.uniform(-1, 1) * 10 ** dice.randrange(6), 0.1, None]),
                "on": dice.random() < 0.5,
                "net": f"10.{n % 3}.0.0/16",
            }
            for n in range(12_000)
        ]
        ok(client.post(f"{typed}/documents", json=records), 201)
        ok(client.post(f"{typed}/delete", json={"filter": {"long": "name 3"}, "many": True}))
        ok(client.post(f"{plain}/documents", json=find(client, typed)), 201)
    return typed, plain


@pytest.mark.parametrize("match", [{}, {"x": {"$gt": 0}}, {"x": "none"}])
@pytest.mark.parametrize(
    "key", [None, "$code", "$long", "$net", "$absent", {"c": "$city", "o": "$on", "n": "$n"}]
)
def test_rows_group_as_their_documents_do(client, twins, key, match):
    totals = {f"{op}_{f}": {f"${op}": f"${f}"} for op in ("sum", "avg", "min", "max") for f in "nx"}
    pipeline = {"$match": match}, {"$group": {"_id": key, "count": {"$count": {}}, **totals}}
    typed, plain = (aggregate(client, path, *pipeline) for path in twins)
    assert repr(typed) == repr(plain)
    assert bool(typed) == (match != {"x": "none"})


@pytest.mark.parametrize("indexed", [False, True])
def test_both_forms_of_lookup(client, create, indexed):
    orders, parts = create(), create()
    ok(
        client.post(
            f"{parts}/documents",
            json=[{"_id": 1, "sku": "a"}, {"_id": 2, "sku": ["a", "b"]}, {"_id": 3}],
        ),
        201,
    )
    ok(
        client.post(
            f"{orders}/documents", json=[{"_id": 1, "sku": "a"}, {"_id": 2, "sku": "z"}, {"_id": 3}]
        ),
        201,
    )
    if indexed:
        ok(client.post(f"{parts}/indexes", json={"keys": {"sku": 1}}), 201)

    def joined(**options):
        lookup = {"$lookup": {"from": name_of(parts), "as": "parts", **options}}
        return [[p["_id"] for p in order["parts"]] for order in aggregate(client, orders, lookup)]

    assert joined(localField="sku", foreignField="sku") == [[1, 2], [], [3]]
    equal = [{"$match": {"$expr": {"$eq": ["$sku", "$$wanted"]}}}]
    assert joined(let={"wanted": "$sku"}, pipeline=equal) == [[1], [], [3]]
    above = [{"$match": {"$expr": {"$gt": ["$_id", "$$id"]}}}]
    assert joined(let={"id": "$_id"}, pipeline=above) == [[2, 3], [3], []]


def test_a_network_joins_with_its_text(client, geo, docs):
    ok(client.post(f"{geo}/documents", json={"cidr": "10.0.0.0/8"}), 201)
    ok(client.post(f"{docs}/documents", json={"_id": 1, "net": "10.0.0.0/8"}), 201)
    for source, other, local, foreign in (
        (docs, geo, "net", "cidr"),
        (docs, geo, "net", "_id"),
        (geo, docs, "_id", "net"),
    ):
        lookup = {"from": name_of(other), "localField": local, "foreignField": foreign, "as": "j"}
        assert len(aggregate(client, source, {"$lookup": lookup})[0]["j"]) == 1
    assert ids(client, geo, filter={"$expr": {"$eq": ["$cidr", "10.0.0.0/8"]}}) == ["10.0.0.0/8"]


def test_what_is_unsupported_is_refused_by_name(client, docs):
    for stage, name in (
        ({"$search": {}}, "$search"),
        ({"$set": {"a": {"$function": {}}}}, "$function"),
    ):
        answer = client.post(f"{docs}/aggregate", json={"pipeline": [stage]})
        assert name in refused(answer, 400, "bad_pipeline")["detail"]


def test_a_stage_past_its_memory_and_disk_fails(start):
    client, path = start("--stage-bytes", "20000", "--spill-bytes", "1").client, "/v1/collections/c"
    ok(client.post(f"{path}/documents", json=[{"n": n} for n in range(1000)]), 201)
    computed = {"$set": {"m": "$n"}}
    for stage in (
        {"$group": {"_id": "$n"}},
        {"$group": {"_id": 0, "all": {"$push": "$n"}}},
        {"$sort": {"m": 1}},
    ):
        answer = client.post(f"{path}/aggregate", json={"pipeline": [computed, stage]})
        assert "spill_bytes" in refused(answer, 422, "limit_exceeded")["detail"]
    assert aggregate(client, path, computed, {"$sort": {"m": -1}}, {"$limit": 1})[0]["n"] == 999
    assert len(aggregate(client, path, {"$sort": {"n": -1}})) == 1000
    assert len({d["n"] for d in aggregate(client, path, {"$sample": {"size": 20}})}) == 20


def test_what_spills_to_disk_gives_the_same_answer(start, client, docs):
    small, path = start("--stage-bytes", "60000").client, "/v1/collections/c"
    documents = [
        {"_id": n, "g": n * 7 % 300, "t": "x" * 50} | ({"v": n % 11} if n % 3 else {})
        for n in range(3000)
    ]
    for each, collection in ((small, path), (client, docs)):
        ok(each.post(f"{collection}/documents", json=documents), 201)
    sums = {
        "all": {"$push": "$v"},
        "last": {"$last": "$v"},
        "top": {"$top": {"sortBy": {"v": -1}, "output": "$_id"}},
    }
    window = {
        "partitionBy": "$g",
        "sortBy": {"v": 1},
        "output": {"s": {"$sum": "$v", "window": {"documents": [-2, 0]}}},
    }
    for stage in (
        {"$sort": {"v": -1}},
        {"$group": {"_id": "$g", **sums}},
        {"$bucketAuto": {"groupBy": "$g", "buckets": 7}},
        {"$setWindowFields": window},
        {"$facet": {"a": [{"$count": "n"}], "b": [{"$skip": 2999}]}},
    ):
        pipeline = [{"$set": {"m": 1}}, stage]
        assert aggregate(small, path, *pipeline) == aggregate(client, docs, *pipeline)
    one_group = {"$group": {"_id": 0, "all": {"$push": "$$ROOT"}}}
    answer = small.post(f"{path}/aggregate", json={"pipeline": [one_group]})
    assert "stage_bytes" in refused(answer, 422, "limit_exceeded")["detail"]


def test_groups_keep_their_collation_when_they_spill(start):
    client, path = start("--stage-bytes", "60000").client, "/v1/collections/c"
    ok(client.put(path, json={"collation": {"locale": "en", "strength": 1}}), 201)
    names = [f"{word} {n:03}" for word in ("cote", "CÔTE", "Côté") for n in range(300)]
    ok(client.post(f"{path}/documents", json=[{"g": name} for name in names]), 201)
    groups = aggregate(client, path, {"$group": {"_id": "$g", "all": {"$push": "$g"}}})
    assert [sorted(it["all"]) for it in groups] == [sorted(names[n::300]) for n in range(300)]


def test_an_answer_of_any_size_is_streamed_as_lines(start):
    client, path = start("--answer-bytes", "100000").client, "/v1/collections/c"
    ok(client.post(f"{path}/documents", json={"t": "x" * 10_000}), 201)
    body = {
        "pipeline": [
            {"$project": {"_id": 0, "t": 1, "n": {"$range": [0, 2000]}}},
            {"$unwind": "$n"},
        ]
    }
    refused(client.post(f"{path}/aggregate", json=body), 422, "limit_exceeded")
    answer = client.post(f"{path}/aggregate", json=body, headers={"accept": "application/x-ndjson"})
    assert [json.loads(line)["n"] for line in answer.text.splitlines()] == list(range(2000))


@pytest.mark.parametrize(
    "operator", ["$sum", "$avg", "$min", "$max", "$first", "$last", "$stdDevPop"]
)
@pytest.mark.parametrize(("low", "high"), [(-5, 0), (-3, 4), (2, 9), (0, 99), (-9, -4)])
def test_a_moving_window_gives_what_its_documents_would_alone(client, docs, operator, low, high):
    values = [n * n % 17 for n in range(40)]
    ok(
        client.post(f"{docs}/documents", json=[{"_id": n, "v": v} for n, v in enumerate(values)]),
        201,
    )
    window = {"window": {"documents": [low, high]}}
    output = {"r": {operator: "$v", **window}, "all": {"$push": "$v", **window}}
    stages = (
        {"$setWindowFields": {"sortBy": {"_id": 1}, "output": output}},
        {"$set": {"alone": {operator: "$all"}}},
    )
    for at, found in enumerate(aggregate(client, docs, *stages)):
        assert found["all"] == values[max(at + low, 0) : max(at + high + 1, 0)]
        assert found["r"] == pytest.approx(found.get("alone"))


def test_a_pipeline_update(client, docs):
    ok(client.post(f"{docs}/documents", json={"_id": 1, "a": 2, "b": 3}), 201)
    update = [{"$set": {"c": {"$multiply": ["$a", "$b"]}}}, {"$unset": "a"}]
    ok(
        client.post(
            f"{docs}/update", json={"filter": {"$expr": {"$lt": ["$a", "$b"]}}, "update": update}
        )
    )
    assert find(client, docs) == [{"_id": 1, "b": 3, "c": 6}]


DEEP_PATH = ".".join("a" * 150)


@pytest.mark.parametrize(
    "pipeline",
    [
        [{"$set": {"a": ["$a", "$a"]}}] * 60,
        [{"$replaceWith": {"a": "$$ROOT", "b": "$$ROOT"}}] * 60,
        [{"$project": {"a": [[["$a"]]]}}] * 100,
        [{"$group": {"_id": [[["$_id"]]]}}] * 100,
    ],
)
def test_a_document_that_outgrows_the_limits_is_refused(server, pipeline):
    path = "/v1/collections/outgrown"
    server.client.put(path, json={})
    ok(server.client.post(f"{path}/documents", json={"a": 1}), 201)
    response = server.client.post(f"{path}/aggregate", json={"pipeline": pipeline})
    refused(response, 422, "limit_exceeded")


def test_a_join_too_deep_to_print_is_refused(server):
    path = "/v1/collections/nested"
    server.client.put(path, json={})
    ok(server.client.post(f"{path}/documents", json={"a": 1}), 201)
    join = {"from": "nested", "as": DEEP_PATH, "pipeline": [{"$set": {DEEP_PATH: 1}}]}
    response = server.client.post(f"{path}/aggregate", json={"pipeline": [{"$lookup": join}]})
    refused(response, 422, "limit_exceeded")
