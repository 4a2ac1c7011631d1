"""Queries over HTTP: parameters, order and pages."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.answers import count, find, ids, ok, pages, refused

SCHEMA = {
    "fields": {
        "n": {"type": "int32"},
        "rare": {"type": "uint16"},
        "x": {"type": "float64", "optional": True},
        "tag": {"type": "symbol", "optional": True},
        "text": {"type": "string", "max_bytes": 2, "optional": True},
        "flag": {"type": "bool", "optional": True},
        "box": {"type": "object", "optional": True, "fields": {"w": {"type": "int8"}}},
    }
}
OPTIONAL = {
    "x": [-1.5, 0.0, 2.0],
    "tag": ["", "a", "b"],
    "text": ["a", "ab", "é"],
    "flag": [True, False],
    "box": [{"w": 0}, {"w": 2}],
}


@pytest.fixture(scope="session", params=["keyed", "keyless"])
def twins(request, server):
    """A typed collection, with holes, and a document collection of the documents it returns."""
    client, rng = server.client, random.Random(1)
    typed, plain = (f"/v1/collections/{request.param}_{kind}" for kind in ("typed", "plain"))
    key = {"key": "n"} if request.param == "keyed" else {}
    ok(client.put(typed, json={"schema": SCHEMA | key}), 201)
    records = [
        {"_id": n if key or n % 2 else str(n), "n": n, "rare": rng.randrange(40)}
        | {name: rng.choice([None, *values]) for name, values in OPTIONAL.items()}
        for n in rng.sample(range(-200, 200), 400)
    ]
    ok(client.post(f"{typed}/documents", json=records[:-5]), 201)
    for record in records[:200:10]:
        ok(client.delete(f"{typed}/documents/{record['_id']}"), 204)
    ok(client.post(f"{typed}/documents", json=records[-5:]), 201)
    assert ok(client.post(f"{plain}/documents", json=find(client, typed)), 201)["inserted"] == 380
    return typed, plain


PATHS = st.sampled_from(["_id", "n", "rare", *OPTIONAL, "box.w", "absent"])
OPERANDS = st.sampled_from([None, 0, 2, 0.5, -100, 190, "", "a", "ab", "4", True, {"w": 2}])
CONDITIONS = st.one_of(
    st.dictionaries(
        st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]),
        OPERANDS,
        min_size=1,
        max_size=2,
    ),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(OPERANDS, max_size=3), min_size=1),
    st.fixed_dictionaries({"$exists": st.booleans()}),
)
FILTERS = st.recursive(
    st.dictionaries(
        PATHS, OPERANDS | CONDITIONS | st.fixed_dictionaries({"$not": CONDITIONS}), max_size=2
    ),
    lambda inner: st.dictionaries(
        st.sampled_from(["$and", "$or", "$nor"]),
        st.lists(inner, min_size=1, max_size=2),
        max_size=1,
    ),
    max_leaves=3,
)
SORTS = st.dictionaries(PATHS, st.sampled_from([1, -1]), max_size=2)


@settings(max_examples=50)
@given(FILTERS, SORTS)
def test_a_typed_collection_answers_as_its_documents_would(server, twins, filter, sort):
    typed, plain = twins
    expected = find(server.client, plain, filter=filter, sort=sort)
    assert find(server.client, typed, filter=filter, sort=sort) == expected
    assert (
        count(server.client, typed, filter) == count(server.client, plain, filter) == len(expected)
    )


@pytest.mark.parametrize("sort", [{}, {"_id": -1}, {"tag": 1}, {"x": 1, "box.w": -1}], ids=str)
@pytest.mark.parametrize(
    ("filter", "limit"),
    # A typed collection walks its keys for the first two, and scans its rows for the last.
    [({}, 95), ({"_id": {"$in": [-7, 1, 3, 5, 99]}}, 2), ({"rare": 2}, 3)],
    ids=str,
)
def test_pages_join_into_one_big_page(client, twins, filter, limit, sort):
    (whole,) = pages(client, twins[1], filter=filter, sort=sort, limit=10_000)
    for collection in twins:
        paged = pages(client, collection, filter=filter, sort=sort, limit=limit, skip=1)
        assert paged == [whole[at : at + limit] for at in range(1, len(whole), limit)]


def test_get_takes_the_same_parameters(client, twins):
    request = {
        "filter": {"tag": "a"},
        "sort": {"n": -1},
        "projection": {"n": 1, "_id": 0},
        "limit": 2,
    }
    parameters = {name: json.dumps(value) for name, value in request.items()}
    first = ok(client.get(f"{twins[0]}/documents", params=parameters))
    second = ok(client.get(f"{twins[0]}/documents", params=parameters | {"cursor": first["next"]}))
    assert first == ok(client.post(f"{twins[0]}/find", json=request))
    assert second == ok(client.post(f"{twins[0]}/find", json=request | {"cursor": first["next"]}))
    assert [list(document) for document in first["documents"]] == [["n"], ["n"]]
    assert len(ok(client.get(f"{twins[0]}/documents?consistency=local"))["documents"]) == 100
    assert find(client, twins[0], skip=2**63 - 1) == []


def test_a_cursor_outlives_its_document_and_serves_one_query(client, docs):
    ok(client.post(f"{docs}/documents", json=[{"_id": n} for n in range(4)]), 201)
    cursor = ok(client.post(f"{docs}/find", json={"limit": 2}))["next"]
    ok(client.delete(f"{docs}/documents/1"), 204)
    assert ids(client, docs, cursor=cursor) == [2, 3]
    for request in (
        {"cursor": cursor, "filter": {"a": 1}},
        {"cursor": cursor, "sort": {"_id": -1}},
        *({"cursor": bad} for bad in (cursor[:-2], "", "A", "é")),
    ):
        refused(client.post(f"{docs}/find", json=request), 400, "bad_cursor")


def test_missing_fields_and_empty_arrays(client, docs):
    documents = [{"_id": 0, "a": 3}, {"_id": 1, "k": []}, {"_id": 2, "a": 0}, {"_id": 3}]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    assert ids(client, docs, sort={"a": 1}) == [1, 3, 2, 0]
    assert ids(client, docs, filter={"b": {"$ne": None}}) == []
    assert ids(client, docs, filter={"_id": 1, "k": {"$in": [None, []]}}) == [1]
    assert ids(client, docs, filter={"_id": 1, "k": {"$ne": []}}) == []


def test_a_long_string_is_found_and_sorted(client, docs):
    ok(client.post(f"{docs}/documents", json=[{"_id": c, "s": "x" * 5000 + c} for c in "ab"]), 201)
    assert ids(client, docs, filter={"s": "x" * 5000 + "b"}) == ["b"]
    assert ids(client, docs, sort={"s": -1}, limit=1) == ["b", "a"]
    assert ids(client, docs, filter={"_id": {"$lt": "a" * 5000}}, sort={"_id": -1}) == ["a"]


@pytest.mark.parametrize(
    ("request_body", "code"),
    [
        ({"filter": {"$and": [{"$ne": False}]}}, "bad_filter"),
        ({"filter": {"a": {"$unknown": 1}}}, "bad_filter"),
        ({"sort": {"a": 2}}, "bad_sort"),
        ({"projection": {"a": 1, "b": 0}}, "bad_projection"),
        *(({"limit": limit}, "bad_parameter") for limit in (0, 10_001, 1.5, "1", True)),
        *(({name: -1}, "bad_parameter") for name in ("skip", "timeout_ms", "filter", "fliter")),
    ],
    ids=str,
)
def test_a_bad_query_is_refused_even_when_empty(client, docs, request_body, code):
    refused(client.post(f"{docs}/find", json=request_body), 400, code)
    parameters = {name: json.dumps(value) for name, value in request_body.items()}
    refused(client.get(f"{docs}/documents", params=parameters), 400, code)


def test_a_bad_query_string_is_refused(client, docs):
    for query in ("limit=1&limit=2", "cursor=%FF", "consistency=eventual"):
        refused(client.get(f"{docs}/documents?{query}"), 400, "bad_parameter")
    refused(client.get(f"{docs}/documents?filter={{"), 400, "malformed_json")
    refused(client.post(f"{docs}/find?limit=1"), 400, "bad_parameter")
