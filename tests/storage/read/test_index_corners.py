"""Indexes where they meet cursors, writes and each other's options."""

from itertools import product

import pytest

from schemas import extjson
from schemas.ordering import invert, order_key
from storage.read import cursors
from tests.support.answers import ids, ok, refused
from tests.support.places import near

FIELDS = {"n": {"type": "int32", "optional": True}, "at": {"type": "point", "optional": True}}


@pytest.fixture(params=["documents", "rows"])
def plant(request, client, create):
    """Document `n` lies `n` tenths of a degree east; each third has no field `n`."""
    typed = request.param == "rows"

    def plant(*indexes):
        path = create({"fields": FIELDS} if typed else None)
        documents = [
            {"_id": n, "at": {"lon": n / 10, "lat": 0} if typed else [n / 10, 0]}
            | ({"n": n % 7} if n % 3 else {})
            for n in range(90)
        ]
        ok(client.post(f"{path}/documents", json=documents), 201)
        for index in indexes:
            ok(client.post(f"{path}/indexes", json=index), 201)
        return path

    return plant


@pytest.mark.parametrize(
    "index",
    [
        {"keys": {"at": "2dsphere"}, "sparse": True},
        {"keys": {"n": -1, "at": "2dsphere"}, "sparse": True},
        {"keys": {"at": "2dsphere", "n": -1}, "clustering": True},
    ],
    ids=str,
)
def test_every_kind_of_2dsphere_index_serves(client, plant, index):
    path = plant(index | {"name": "places"})
    filter = near(10, 0) | {"n": {"$in": [None, 2]}}
    expected = [n for n in reversed(range(90)) if n % 3 == 0 or n % 7 == 2]
    assert ids(client, path, filter=filter, hint="places", limit=4) == expected


@pytest.mark.parametrize("indexes", [[], [{"keys": {"n": 1}}]], ids=str)
@pytest.mark.parametrize("direction", [1, -1])
def test_pages_cross_the_missing_values(client, plant, indexes, direction):
    expected = sorted(range(90), key=lambda n: n % 7 if n % 3 else -1)[::direction]
    assert ids(client, plant(*indexes), sort={"n": direction}, limit=4) == expected


@pytest.mark.parametrize("indexes", [[], [{"keys": {"at": "2dsphere"}}]], ids=str)
def test_a_single_write_takes_the_nearest(client, plant, indexes):
    path = plant(*indexes)
    ok(client.post(f"{path}/delete", json={"filter": near(5, 0)}))
    ok(client.post(f"{path}/update", json={"filter": near(7, 0), "update": {"$set": {"n": 99}}}))
    assert ids(client, path, filter={"$or": [{"_id": 50}, {"n": 99}]}) == [70]


def test_an_update_meets_a_document_once_though_it_moves_along_the_index(client, plant):
    path = plant({"keys": {"n": 1}})
    body = {"filter": {"n": {"$gte": 6, "$lt": 20}}, "update": {"$inc": {"n": 1}}, "many": True}
    expected = [n for n in range(90) if n % 3 and n % 7 == 6]
    assert ok(client.post(f"{path}/update", json=body))["modified"] == len(expected)
    assert ids(client, path, filter={"n": {"$gte": 7, "$lt": 8}}) == expected


def test_a_cursor_does_not_follow_another_index_of_the_same_name(client, plant):
    path = plant({"keys": {"n": 1}, "name": "by_n"})
    body = {"filter": {"n": {"$gt": 0}}, "hint": "by_n", "limit": 3}
    body["cursor"] = ok(client.post(f"{path}/find", json=body))["next"]
    client.delete(f"{path}/indexes/by_n").raise_for_status()
    ok(client.post(f"{path}/indexes", json={"keys": {"n": -1}, "name": "by_n"}), 201)
    refused(client.post(f"{path}/find", json=body), 400, "bad_cursor")


@pytest.mark.parametrize(
    "indexes", [[], [{"keys": {"n": 1}}, {"keys": {"at": "2dsphere"}}]], ids=str
)
def test_a_made_up_position_is_answered_or_refused(client, plant, indexes):
    path = plant(*indexes)
    keys = [order_key(value) for value in (2.5, "x" * 600, [{"a": None}])]
    keys += [*map(invert, keys), b"", b"\xff"]
    positions = [b"".join(pair) for pair in product(keys, repeat=2)]
    for filter, sort in (({}, {}), ({}, {"n": -1}), ({}, {"_id": -1}), (near(1, 0), {})):
        query = extjson.dumps([path.rpartition("/")[2], filter, sort, {}])
        outcomes = set()
        for position in positions:
            body = {"filter": filter, "sort": sort, "limit": 1}
            body["cursor"] = cursors.encode(query, cursors.Bookmark(position))
            response = client.post(f"{path}/find", json=body)
            if response.status_code != 200:
                refused(response, 400, "bad_cursor")
            outcomes.add(response.status_code)
        assert 200 in outcomes
