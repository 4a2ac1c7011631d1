"""Text search. `make compat` runs these on MongoDB too."""

import pytest
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import fails

SCORE = {"$meta": "textScore"}
COFFEE = {"$text": {"$search": "coffee"}}


@pytest.fixture
def shops(c):
    c.create_index([("name", "text"), ("notes", "text")], weights={"name": 10})
    c.insert_many(
        [
            {"_id": 1, "name": "Coffee", "town": "a"},
            {"_id": 2, "name": "Tea rooms", "notes": "They serve coffees too", "town": "b"},
            {"_id": 3, "name": "The coffee shop", "town": "b"},
            {"_id": 4, "name": "Cakes"},
        ]
    )
    return c


def ids(cursor):
    return [document["_id"] for document in cursor]


def test_the_best_match_comes_first_with_its_score(shops):
    found = list(shops.find(COFFEE, {"score": SCORE}).sort([("score", SCORE)]))
    assert [(it["_id"], it["score"]) for it in found] == [(1, 10), (3, 7.5), (2, 0.75)]
    assert found[0] == {"_id": 1, "name": "Coffee", "town": "a", "score": 10}
    assert ids(shops.find(COFFEE).sort([("town", -1), ("s", SCORE)])) == [3, 2, 1]


def test_a_pipeline_keeps_the_score_through_its_stages(shops):
    stages = [{"$match": COFFEE}, {"$project": {"_id": 0, "town": 1}}, {"$sort": {"s": SCORE}}]
    summed = {"$group": {"_id": "$town", "scores": {"$push": SCORE}}}
    assert list(shops.aggregate([*stages, summed, {"$sort": {"_id": 1}}])) == [
        {"_id": "a", "scores": [10]},
        {"_id": "b", "scores": [7.5, 0.75]},
    ]


def test_writes_search_too_and_keep_the_index_right(shops):
    assert (
        shops.update_many(COFFEE | {"town": "b"}, {"$set": {"name": "Closed"}}).modified_count == 2
    )
    assert sorted(ids(shops.find(COFFEE))) == [1, 2]
    assert shops.delete_one({"$text": {"$search": "closed -coffee"}}).deleted_count == 1
    assert shops.count_documents({"$text": {"$search": "closing cake"}}) == 2
    assert shops.database.command("validate", shops.name)["valid"]


def test_an_index_can_be_made_again_from_its_listing(shops):
    listed = list(shops.list_indexes())[1]
    assert (listed["key"], listed["weights"]) == (
        {"_fts": "text", "_ftsx": 1},
        {"name": 10, "notes": 1},
    )
    shops.drop_index(listed["name"])
    shops.database.command("createIndexes", shops.name, indexes=[listed])
    assert list(shops.list_indexes())[1] == listed
    assert shops.count_documents(COFFEE) == 3


def test_a_field_before_the_text_must_be_fixed(c):
    c.insert_many({"_id": n, "owner": n % 2, "t": "coffee"} for n in range(4))
    c.create_index([("owner", 1), ("t", "text")])
    assert sorted(ids(c.find(COFFEE | {"owner": 1}))) == [1, 3]
    with pytest.raises(OperationFailure):
        c.find_one(COFFEE)


@pytest.mark.parametrize(
    ("attempt", "code"),
    [
        (lambda c: c.create_index([("town", "text")]), 85),
        (lambda c: c.insert_one({"language": "klingon"}), 17262),
        (lambda c: c.find_one({}, {"s": SCORE}), 40218),
        (lambda c: c.aggregate([{"$skip": 1}, {"$match": COFFEE}]), 17313),
        (lambda c: c.drop_indexes() or c.find_one(COFFEE), 27),
    ],
)
def test_refusals(shops, attempt, code):
    with pytest.raises(OperationFailure) as caught:
        attempt(shops)
    assert caught.value.code == code
    assert shops.count_documents({}) == 4


def test_a_search_may_be_one_branch_of_an_or(c):
    c.create_index([("title", "text")])
    c.insert_many({"_id": n, "title": it} for n, it in enumerate(["Red foxes", "Hens", "Owls"]))
    either = [{"$text": {"$search": "fox"}}, {"_id": 2}]
    assert sorted(it["_id"] for it in c.find({"$or": either})) == [0, 2]
    with fails(2):
        c.find_one({"$nor": either})
