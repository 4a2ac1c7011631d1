"""Each known difference from MongoDB, shown on both sides. The random cases steer clear of these."""

import re
from pathlib import Path

import pytest
from bson import ObjectId, Timestamp
from pymongo.errors import OperationFailure

from tests.compat.generators.cases import Case

PAGE = Path(__file__).parents[2] / "docs" / "mongodb" / "compatibility.md"
DOCUMENT = {"_id": 1, "a": [1, 2], "b": [3], "s": "aa"}


def find(**body):
    return Case([DOCUMENT], "find", body)


def update(change, filter=None, **options):
    return Case([DOCUMENT], "update", {"filter": filter or {}, "update": change, **options})


#: By its row in the docs, requests that MongoDB accepts and Lodestore refuses.
ONLY_MONGODB = {
    "JavaScript": [find(filter={"$where": "true"})],
    "Computed projection": [find(projection={"c": "$s", "a": {"$slice": 1}})],
    "Simplified position": [
        update({"$set": {"a.$": 0}}, {"$or": [{"a": 2}, {"a": 2, "z": 1}]}),
        find(filter={"$nor": [{"a": {"$ne": 2}}, {"z": 1}], "s": "aa"}, projection={"a.$": 1}),
    ],
    "No limit": [find(limit=0)],
    "Long ids": [update({"$set": {}}, {"_id": "x" * 500}, upsert=True)],
    "Empty names": [Case([DOCUMENT], "distinct", {"field": "a.0..b", "filter": {}})],
}
#: And the reverse.
ONLY_LODESTORE = {
    "Division": [update({"$div": {"a.0": 2}})],
    "Unused constant": [find(filter={"$expr": {"$cond": ["$s", True, {"$divide": [1, 0]}]}})],
    "Sort by id first": [find(sort={"_id": 1, "a": 1, "b": 1})],
    "Missing positional path": [find(projection={"c.a.$": 1, "a": 1})],
    "Empty array filter": [update({"$set": {"a.$[e]": 0}}, array_filters=[{"e": {"$all": []}}])],
}
#: The rows that the tests at the end of this file show.
OTHER_ANSWERS = [
    "Failed update",
    "Modified count",
    "Upsert's field order",
    "New ids",
    "Empty timestamp",
    "Natural order",
    "Binary masks",
]

refusals = pytest.mark.parametrize(
    ("case", "lodestore_refuses"),
    [
        pytest.param(case, table is ONLY_MONGODB, id=name)
        for table in (ONLY_MONGODB, ONLY_LODESTORE)
        for name, cases in table.items()
        for case in cases
    ],
)


def test_the_docs_list_exactly_these_differences():
    listed = re.findall(r"^\| \*\*(.*?)\*\* \|", PAGE.read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted([*ONLY_MONGODB, *ONLY_LODESTORE, *OTHER_ANSWERS])


@refusals
def test_what_lodestore_refuses(lodestore, case, lodestore_refuses):
    assert ("refused" in lodestore.answer(case)) == lodestore_refuses


@pytest.mark.compat
@refusals
def test_mongodb_does_the_opposite(mongodb, case, lodestore_refuses):
    assert ("refused" in mongodb.answer(case)) != lodestore_refuses


@pytest.fixture
def theirs(mongodb):
    """An empty collection of MongoDB's, with nothing done to make its answers like Lodestore's."""
    yield mongodb.database.plain
    mongodb.database.plain.drop()


@pytest.mark.compat
def test_failed_update(client, docs, theirs):
    documents = [{"_id": 1, "n": 1}, {"_id": 2, "n": "x"}]
    client.post(f"{docs}/documents", json=documents)
    body = {"filter": {}, "update": {"$inc": {"n": 1}}, "many": True}
    assert client.post(f"{docs}/update", json=body).status_code == 422
    assert client.get(f"{docs}/documents/1").json()["n"] == 1

    theirs.insert_many(documents)
    with pytest.raises(OperationFailure):
        theirs.update_many({}, body["update"])
    assert theirs.find_one(1)["n"] == 2


@pytest.mark.compat
@pytest.mark.parametrize(
    "change", [{"$unset": {"a.0": 1}}, {"$push": {"a": {"$each": [], "$sort": 1}}}]
)
def test_modified_count(client, docs, theirs, change):
    document = {"_id": 1, "a": [None]}
    client.post(f"{docs}/documents", json=document)
    assert (
        client.post(f"{docs}/update", json={"filter": {}, "update": change}).json()["modified"] == 0
    )

    theirs.insert_one(document)
    assert theirs.update_one({}, change).modified_count == 1
    assert theirs.find_one() == document


@pytest.mark.compat
def test_upserts_field_order(client, docs, theirs):
    filter, change = {"_id": 1} | dict.fromkeys("hgfedcba", 1), {"$set": {"z": 1}}
    client.post(f"{docs}/update", json={"filter": filter, "update": change, "upsert": True})
    assert "".join(client.get(f"{docs}/documents/1").json()) == "_idabcdefghz"

    for id in range(50):
        theirs.update_one(filter | {"_id": id}, change, upsert=True)
    assert {"".join(document) for document in theirs.find()} != {"_idabcdefghz"}


@pytest.mark.compat
def test_new_ids(client, docs, theirs):
    answer = client.post(f"{docs}/update", json={"filter": {}, "update": {}, "upsert": True})
    assert type(answer.json()["upserted_id"]) is str
    assert type(theirs.replace_one({}, {}, upsert=True).upserted_id) is ObjectId


@pytest.mark.compat
def test_empty_timestamp(client, docs, theirs):
    empty = {"$timestamp": {"t": 0, "i": 0}}
    assert client.post(f"{docs}/documents", json={"t": empty}).json()["t"] == empty

    theirs.insert_one({"t": Timestamp(0, 0)})
    assert theirs.find_one()["t"].time > 0


@pytest.mark.compat
def test_natural_order(client, docs, theirs):
    documents = [{"_id": 2}, {"_id": 1}]
    client.post(f"{docs}/documents", json=documents)
    assert client.get(f"{docs}/documents").json()["documents"] == documents[::-1]
    assert (
        client.post(f"{docs}/find", json={"sort": {"$natural": -1}}).json()["documents"]
        == documents
    )

    theirs.insert_many(documents)
    assert list(theirs.find()) == list(theirs.find().sort("$natural")) == documents


@pytest.mark.compat
def test_binary_masks(lodestore, mongodb):
    documents, bit_seven = [{"_id": 1, "a": [256]}], {"$bitsAnySet": b"\x80"}
    count = Case(documents, "count", {"filter": {"a": bit_seven}})
    assert lodestore.answer(count) == mongodb.answer(count) == {"count": 0}

    pull = Case(documents, "update", {"filter": {}, "update": {"$pull": {"a": bit_seven}}})
    assert lodestore.answer(pull)["modified"] == 0
    assert mongodb.answer(pull)["modified"] == 1
