"""A typed collection's arrays behave as those of a document collection, which `make compat` judges."""

import random

import pytest

from tests.support.answers import refused
from tests.support.exporting import export
from tests.support.field_values import v4
from tests.support.importing import send, stored


def array(items, room):
    return {"type": "array", "items": items, "max_items": room, "optional": True}


SCHEMA = {
    "fields": {
        "tags": array({"type": "symbol"}, 6),
        "words": array({"type": "string", "max_bytes": 2}, 100),
        "in": {"type": "object", "fields": {"n": array({"type": "int8"}, 6)}},
    }
}
VALUES = {"tags": ["a", "b", "c", ""], "words": ["a", "ab", ""], "in.n": [0, 1, -2, 5]}


def conditions(dice, values):
    one, other = dice.choice(values), dice.choice([*values, None, 1.5, "zz"])
    simple = [{op: other} for op in ("$eq", "$ne", "$gt", "$lte")]
    simple += [{"$in": [one, other]}, {"$nin": [other]}, {"$regex": "^a"}, {"$mod": [2, 0]}]
    whole = [{"$size": dice.randrange(3)}, {"$all": [one, other]}, {"$exists": dice.random() < 0.5}]
    whole += [{"$eq": [one]}, {"$in": [[], one]}, {"$gt": []}, {"$gt": {"$minKey": 1}}]
    whole += [{"$type": name} for name in ("array", "string", "int")]
    return [*simple, *whole, {"$elemMatch": dice.choice(simple)}, {"$not": dice.choice(whole)}]


@pytest.fixture
def twins(client, create):
    dice, paths = random.Random(1), [create(SCHEMA), create()]

    def document(number):
        some = {
            p: dice.choices(v, k=dice.randrange(4))
            for p, v in VALUES.items()
            if dice.random() < 0.8
        }
        return {"_id": number, **some, "in": {"n": some.pop("in.n")} if "in.n" in some else {}}

    documents = [{n: v for n, v in document(it).items() if n != "in.n"} for it in range(300)]
    for path in paths:
        assert client.post(f"{path}/documents", json=documents).status_code == 201
    return paths


def alike(client, twins, route, body):
    typed, plain = (client.post(f"{path}/{route}", json=body) for path in twins)
    assert typed.status_code == 200, typed.text
    assert typed.json() == plain.json(), body


@pytest.mark.parametrize("is_indexed", [False, True])
def test_reads(client, twins, is_indexed):
    dice = random.Random(2)
    for field, values in VALUES.items():
        if is_indexed:
            client.post(f"{twins[0]}/indexes", json={"keys": {field: 1}})
        for condition in conditions(dice, values) + conditions(dice, values):
            filter = {field + dice.choice(["", "", "", ".1"]): condition}
            alike(client, twins, "count", {"filter": filter})
            alike(client, twins, "find", {"filter": filter, "sort": {field: -1}, "limit": 999})
        alike(client, twins, "distinct", {"field": field})
        group = {"$group": {"_id": f"${field}", "n": {"$sum": "$in.n"}}}
        alike(
            client,
            twins,
            "aggregate",
            {"pipeline": [group, {"$sort": {"_id": 1}}, {"$count": "n"}]},
        )


def test_updates(client, twins):
    client.post(f"{twins[0]}/indexes", json={"keys": {"tags": 1}})
    for filter, update in [
        ({}, {"$addToSet": {"tags": "a"}, "$push": {"in.n": {"$each": [3, 1], "$sort": -1}}}),
        ({"tags": "b"}, {"$set": {"tags.$": "new"}, "$inc": {"in.n.$[]": 1}}),
        ({}, {"$pull": {"in.n": {"$gt": 3}}, "$pop": {"words": 1}, "$pullAll": {"tags": ["c"]}}),
    ]:
        alike(client, twins, "update", {"filter": filter, "update": update, "many": True})
        assert stored(client, twins[0]) == stored(client, twins[1])
    alike(client, twins, "count", {"filter": {"tags": "new"}})
    too_many = {"$push": {"tags": {"$each": ["x"] * 6}}}
    refused(client.patch(f"{twins[0]}/documents/1", json=too_many), 422, "invalid_document")


def test_networks_in_an_array_may_be_given_as_text(client, create):
    path = create({"fields": {"nets": array({"type": "cidr"}, 3)}})
    client.post(f"{path}/documents", json={"_id": 1, "nets": ["10.0.0.0/8", "11.0.0.0/8"]})
    for filter in (
        {"nets": "11.0.0.0/8"},
        {"nets.0": "10.0.0.0/8"},
        {"nets": ["10.0.0.0/8", "11.0.0.0/8"]},
        {"nets": {"$contains": "11.1.1.1"}},
        {"nets": {"$elemMatch": {"$within": "10.0.0.0/7", "$ne": "10.0.0.0/8"}}},
    ):
        assert client.post(f"{path}/count", json={"filter": filter}).json() == {"count": 1}, filter
    for update in (
        {"$addToSet": {"nets": {"$each": ["10.0.0.0/8", "12.0.0.0/8"]}}},
        {"$pull": {"nets": "10.0.0.0/8"}},
        {"$pull": {"nets": {"$contains": "11.0.0.1"}}},
    ):
        changed = client.patch(f"{path}/documents/1", json=update).json()
    assert changed["nets"] == [v4("12.0.0.0", 8)]


def test_arrays_in_files(client, create, twins):
    copy = create(SCHEMA)
    assert send(client, copy, '_id,tags,in.n\n1,a; b,"1,2"\n2,c,3\n').status_code == 200
    assert [(it["tags"], it["in"]["n"]) for it in stored(client, copy)] == [
        (["a", "b"], [1, 2]),
        (["c"], [3]),
    ]
    client.post(f"{twins[0]}/delete", json={"filter": {"in.n": {"$exists": False}}, "many": True})
    assert send(client, copy, export(client, twins[0], format="csv"), mode="replace").is_success
    assert stored(client, copy) == stored(client, twins[0])


@pytest.mark.parametrize(
    "field",
    [
        {"type": "array", "items": {"type": "bool"}},
        array({"type": "bool"}, 0),
        array({"type": "bool", "optional": True}, 1),
        array(array({"type": "bool"}, 1), 1),
        array({"type": "object", "fields": {"a": {"type": "bool"}}}, 1),
        array({"type": "string", "max_bytes": 60_000}, 60_000),
        array({"type": "bool"}, 1) | {"default": [True, True]},
    ],
)
def test_a_bad_array_is_refused(client, field):
    response = client.put("/v1/collections/never", json={"schema": {"fields": {"a": field}}})
    refused(response, 400, "bad_definition")


@pytest.mark.parametrize(
    ("items", "sent"),
    [
        ({"type": "string", "max_bytes": 1, "upper": True}, "a"),
        ({"type": "date"}, "2021-06-15T16:08:10Z"),
        ({"type": "point"}, {"lon": 1, "lat": 2}),
    ],
)
def test_an_item_is_compared_as_it_is_stored(client, create, items, sent):
    path = create({"fields": {"a": array(items, 2)}}) + "/documents/1"
    before = client.put(path, json={"a": [sent]}).json()
    assert client.patch(path, json={"$addToSet": {"a": sent}}).json() == before
    assert client.patch(path, json={"$pull": {"a": sent}}).json()["a"] == []
