"""Which index a query uses, and what it costs, as /explain reports them."""

import pytest

from tests.support.answers import count, find, ids, ok, refused

FILES = {
    "key": "n",
    "fields": {
        "n": {"type": "int32"},
        "user": {"type": "int32"},
        "time": {"type": "int64"},
        "path": {"type": "string", "max_bytes": 20},
        "a": {"type": "symbol"},
        "b": {"type": "symbol"},
    },
}
TOTAL = 4000


def record(n):
    return {
        "_id": n,
        "n": n,
        "user": n % 40,
        "time": n * 7919 % 5000,
        "path": f"/{n % 10}/{n:04}",
        "a": f"rare{n // 100}" if n % 10 == 0 else "X",
        "b": f"rare{n // 100}" if n % 10 == 1 else "Y",
    }


@pytest.fixture(scope="session", params=[None, FILES], ids=["documents", "typed"])
def files(request, server):
    client, path = server.client, f"/v1/collections/files{request.param_index}"
    if client.put(path, json={"schema": request.param}).status_code == 201:
        ok(client.post(f"{path}/documents", json=[record(n) for n in range(TOTAL)]), 201)
        for keys in ({"user": 1, "time": -1}, {"a": 1}, {"b": 1}):
            ok(client.post(f"{path}/indexes", json={"keys": keys}), 201)
        ok(client.post(f"{path}/indexes", json={"keys": {"path": 1}, "clustering": True}), 201)
    return path


def explain(client, collection, **request):
    answer = ok(client.post(f"{collection}/explain", json=request))
    return tuple(
        answer[name] for name in ("index", "keys_examined", "documents_examined", "returned")
    )


USER = "user_1_time_-1"


# A full page examines one key more than it returns, to learn that there is a next.
@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"filter": {"_id": {"$in": [5, 9]}}}, ("_id_", 2, 2, 2)),
        ({"filter": {"user": 3}, "sort": {"time": -1}, "limit": 10}, (USER, 11, 10, 10)),
        ({"filter": {"user": 3}, "sort": {"time": 1}, "limit": 10}, (USER, 11, 10, 10)),
        (
            {"filter": {"user": {"$in": [3, 4]}}, "sort": {"time": 1}, "limit": 10},
            (USER, 11, 10, 10),
        ),
        ({"filter": {"user": 3}, "sort": {"time": 1}, "skip": 50, "limit": 5}, (USER, 56, 5, 5)),
        ({"filter": {"user": 3, "time": {"$lt": 500}}}, (USER, 9, 9, 9)),
        ({"filter": {"$or": [{"user": 1}, {"user": 7}]}, "limit": 500}, (USER, 200, 200, 200)),
        ({"filter": {"$or": [{"a": "rare1"}, {"b": "rare2"}]}}, ("a_1", 20, 20, 20)),
        ({"filter": {"user": 3}, "projection": {"time": 1}}, (USER, 100, 0, 100)),
        ({"filter": {"path": {"$regex": "^/3/001"}}}, ("path_1", 1, 1, 1)),
        ({"sort": {"user": -1, "time": 1}, "limit": 3}, (USER, 4, 3, 3)),
        ({"filter": {"time": -1}}, (None, 0, TOTAL, 0)),
        ({"filter": {"a": "rare3"}, "hint": {"b": 1}}, ("b_1", TOTAL, TOTAL, 10)),
        ({"filter": {"a": "rare3"}, "hint": {"$natural": 1}}, (None, 0, TOTAL, 10)),
    ],
)
def test_a_query_costs_what_it_returns(client, files, request_, expected):
    assert explain(client, files, **request_) == expected


def test_the_choice_follows_the_constants(client, files):
    for _ in range(2):
        assert explain(client, files, filter={"a": "X", "b": "rare7"}) == ("b_1", 10, 10, 10)
        assert explain(client, files, filter={"a": "rare7", "b": "Y"}) == ("a_1", 10, 10, 10)


def test_a_scan_beats_a_poor_index(client, files):
    assert explain(client, files, filter={"a": "X", "time": 2919}) == (None, 0, TOTAL, 1)


@pytest.mark.parametrize("sort", [None, {"user": 1, "time": -1}, {"user": -1, "time": 1}])
def test_a_later_page_seeks(client, files, sort):
    request = {"filter": {"user": {"$gte": 1}}, "sort": sort, "limit": 50}
    for _ in range(20):
        request["cursor"] = ok(client.post(f"{files}/find", json=request))["next"]
    assert explain(client, files, **request) == (USER, 51, 50, 50)


def test_counts(client, files):
    assert count(client, files, {"user": 3, "time": {"$lt": 500}}) == 9
    assert count(client, files, {"a": {"$ne": "X"}}) == TOTAL // 10


def test_a_hint_must_name_an_index_that_can_answer(client, docs):
    ok(client.post(f"{docs}/documents", json=[{"_id": 1, "a": 1}, {"_id": 2}]), 201)
    ok(client.post(f"{docs}/indexes", json={"keys": {"a": 1}, "sparse": True}), 201)
    refused(client.post(f"{docs}/find", json={"hint": "b_1"}), 400, "bad_hint")
    refused(client.post(f"{docs}/find", json={"hint": "a_1"}), 400, "bad_hint")
    assert ids(client, docs, filter={"a": {"$exists": True}}, hint="a_1") == [1]


def test_a_covered_projection_keeps_types_and_order(client, docs):
    documents = [{"_id": 1, "b": 2.0, "a": 1}, {"_id": 2, "a": 1.0}, {"_id": 3, "a": 1, "b": None}]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    ok(client.post(f"{docs}/indexes", json={"keys": {"a": 1, "b": 1}}), 201)
    request = {"filter": {"a": 1}, "projection": {"a": 1, "b": 1}}
    assert explain(client, docs, **request) == ("a_1_b_1", 3, 0, 3)
    assert repr(sorted(find(client, docs, **request), key=lambda d: d["_id"])) == repr(documents)


def test_conditions_that_allow_every_key_are_no_equality(client, docs):
    ok(client.post(f"{docs}/documents", json=[{"_id": n, "a": -n, "b": 0} for n in range(3)]), 201)
    ok(client.post(f"{docs}/indexes", json={"keys": {"a": 1, "b": 1}}), 201)
    filter = {"$or": [{"a": 0}, {"a": {"$ne": 0}}], "b": 0}
    assert ids(client, docs, filter=filter, sort={"a": 1}, hint="a_1_b_1") == [2, 1, 0]
