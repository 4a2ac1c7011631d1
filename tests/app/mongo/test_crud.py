"""Reading and writing documents, singly and in bulk."""

import pytest
from bson import ObjectId
from pymongo import DeleteMany, DeleteOne, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.errors import BulkWriteError

from tests.app.mongo.driver import fails, ids, numbered, stored


def counts(result):
    return result.matched_count, result.modified_count, result.upserted_id


def test_a_missing_collection_is_empty_and_stays_missing(db, c):
    assert list(c.find()) == c.distinct("a") == list(c.aggregate([])) == []
    assert c.count_documents({}) == c.estimated_document_count() == 0
    assert counts(c.update_many({}, {"$set": {"a": 1}})) == (0, 0, None)
    assert c.delete_many({}).deleted_count == 0
    assert c.find_one_and_delete({}) is c.find_one_and_update({}, {"$set": {"a": 1}}) is None
    assert c.name not in db.list_collection_names()


def test_a_missing_id_becomes_an_object_id(link, c):
    link.ok({"insert": c.name, "documents": [{"a": 1}]})
    upserted = c.update_one({"a": 2}, {"$set": {"b": 1}}, upsert=True).upserted_id
    c.replace_one({"a": 3}, {"a": 3}, upsert=True)
    c.find_one_and_update({"a": 4}, {"$set": {"b": 1}}, upsert=True)
    assert [type(id) for id in ids(c.find())] == [ObjectId] * 4
    assert c.find_one(upserted) == {"_id": upserted, "a": 2, "b": 1}


def test_the_id_is_stored_first(link, c):
    link.ok({"insert": c.name, "documents": [{"z": 1, "_id": 1, "a": 1}]})
    assert list(c.find_one()) == ["_id", "z", "a"]


def test_find_filters_sorts_and_projects(c):
    c.insert_many([{"_id": n, "a": n % 2, "b": {"c": n, "d": 0}} for n in range(5)])
    found = c.find({"a": 0, "b.c": {"$gt": 0}}, {"b.c": 1, "_id": 0}).sort("b.c", -1)
    assert list(found) == [{"b": {"c": 4}}, {"b": {"c": 2}}]


def test_count_and_distinct(db, c):
    c.insert_many([{"_id": n, "a": [n % 2, 9]} for n in range(7)])
    assert (c.estimated_document_count(), c.count_documents({"a": 1})) == (7, 3)
    assert c.count_documents({}, skip=5, limit=4) == 2
    assert db.command("count", c.name, query={"a": 0}, skip=1)["n"] == 3
    assert db.command("count", c.name, limit=2)["n"] == 2
    assert sorted(c.distinct("a")) == [0, 1, 9]
    assert sorted(c.distinct("a", {"_id": 1})) == [1, 9]


def test_a_lookup_joins_within_the_database(db, c):
    other = db[f"{c.name}.names"]
    c.insert_many([{"k": 1, "n": 2}, {"k": 1, "n": 3}])
    other.insert_one({"_id": 1, "name": "one"})
    join = {"from": other.name, "localField": "_id", "foreignField": "_id", "as": "found"}
    pipeline = [{"$group": {"_id": "$k", "n": {"$sum": "$n"}}}, {"$lookup": join}]
    assert list(c.aggregate(pipeline)) == [{"_id": 1, "n": 5, "found": [{"_id": 1, "name": "one"}]}]


def test_updates_count_what_matched_and_what_changed(c):
    c.insert_many(numbered(3, a=0))
    assert counts(c.update_one({}, {"$set": {"a": 1}})) == (1, 1, None)
    assert counts(c.update_many({}, {"$set": {"a": 1}})) == (3, 2, None)
    assert counts(c.replace_one({"_id": 1}, {"b": 1})) == (1, 1, None)
    assert counts(c.update_many({"_id": 9}, {"$inc": {"a": 2}}, upsert=True)) == (0, 0, 9)
    assert stored(c) == [
        {"_id": 0, "a": 1},
        {"_id": 1, "b": 1},
        {"_id": 2, "a": 1},
        {"_id": 9, "a": 2},
    ]


def test_an_upsert_may_have_a_null_id(link, c):
    update = {"q": {"_id": None}, "u": {"$set": {"a": 1}}, "upsert": True}
    reply = link.ok({"update": c.name, "updates": [update]})
    assert (reply["n"], reply["upserted"]) == (1, [{"index": 0, "_id": None}])


def test_an_empty_replacement_keeps_only_the_id(c):
    c.insert_one({"_id": 1, "a": 1})
    c.replace_one({"a": 1}, {})
    assert stored(c) == [{"_id": 1}]


def test_array_filters_and_pipelines_update(c):
    c.insert_one({"_id": 1, "a": [1, 5, 9]})
    c.update_one({}, {"$inc": {"a.$[big]": 1}}, array_filters=[{"big": {"$gt": 4}}])
    c.update_one({}, [{"$set": {"size": {"$size": "$a"}}}])
    assert stored(c) == [{"_id": 1, "a": [1, 6, 10], "size": 3}]


def test_deletes_take_one_or_all(c):
    c.insert_many(numbered(5))
    assert c.delete_one({"_id": {"$gt": 0}}).deleted_count == 1
    assert c.delete_many({"_id": {"$gt": 0}}).deleted_count == 3
    assert ids(stored(c)) == [0]


def test_find_and_modify_takes_the_first_in_the_sort(c):
    c.insert_many([{"_id": n, "a": n} for n in range(3)])
    last = {"sort": [("a", -1)]}
    assert c.find_one_and_update({}, {"$inc": {"a": 5}}, **last) == {"_id": 2, "a": 2}
    after = {"return_document": True, "projection": {"_id": 0}}
    assert c.find_one_and_update({}, {"$inc": {"a": 5}}, **last, **after) == {"a": 12}
    assert c.find_one_and_replace({}, {"b": 1}, **last, **after) == {"b": 1}
    assert c.find_one_and_delete({}, **last) == {"_id": 1, "a": 1}
    assert stored(c) == [{"_id": 0, "a": 0}, {"_id": 2, "b": 1}]


def test_find_and_modify_says_what_it_did(link, c):
    def run(**options):
        reply = link.ok({"findAndModify": c.name, "query": {"_id": 1}, **options})
        return reply["lastErrorObject"], reply["value"]

    change = {"$set": {"a": 1}}
    assert run(update=change) == ({"n": 0, "updatedExisting": False}, None)
    created = {"n": 1, "updatedExisting": False, "upserted": 1}
    assert run(update=change, upsert=True) == (created, None)
    assert run(update=change, new=True) == ({"n": 1, "updatedExisting": True}, {"_id": 1, "a": 1})
    assert run(remove=True) == ({"n": 1}, {"_id": 1, "a": 1})
    assert run(remove=True) == ({"n": 0}, None)


def test_a_bulk_sees_its_earlier_writes(c):
    result = c.bulk_write(
        [
            *map(InsertOne, numbered(4, a=0)),
            UpdateMany({"_id": {"$lt": 3}}, {"$inc": {"a": 1}}),
            UpdateOne({"_id": 7}, {"$set": {"a": 7}}, upsert=True),
            ReplaceOne({"a": 7}, {"b": 7}),
            DeleteOne({"a": 0}),
            DeleteMany({"_id": {"$in": [0, 1]}}),
        ]
    )
    assert (result.inserted_count, result.matched_count, result.modified_count) == (4, 4, 4)
    assert (result.upserted_ids, result.deleted_count) == ({5: 7}, 3)
    assert stored(c) == [{"_id": 2, "a": 1}, {"_id": 7, "b": 7}]


def failures(caught):
    return [(error["index"], error["code"]) for error in caught.value.details["writeErrors"]]


@pytest.mark.parametrize(
    ("ordered", "indexes", "kept"), [(True, [2], [0, 1]), (False, [2, 4], [0, 1, 2, 3])]
)
def test_only_an_ordered_insert_stops_at_an_error(c, ordered, indexes, kept):
    with fails(11000) as caught:
        c.insert_many([{"_id": n} for n in (0, 1, 0, 2, 1, 3)], ordered=ordered)
    assert failures(caught) == [(index, 11000) for index in indexes]
    assert caught.value.details["nInserted"] == len(kept)
    assert ids(stored(c)) == kept


@pytest.mark.parametrize(
    ("ordered", "errors", "total"), [(True, [(1, 14)], 1), (False, [(1, 14), (3, 9)], 3)]
)
def test_only_an_ordered_update_stops_at_an_error(c, ordered, errors, total):
    c.insert_one({"_id": 1, "n": 0, "text": "x"})
    good = {"$inc": {"n": 1}}
    updates = [good, {"$inc": {"text": 1}}, good, {"$levitate": {"n": 1}}, good]
    with pytest.raises(BulkWriteError) as caught:
        c.bulk_write([UpdateOne({"_id": 1}, update) for update in updates], ordered=ordered)
    assert failures(caught) == errors
    assert caught.value.details["nModified"] == c.find_one()["n"] == total


@pytest.mark.parametrize(("ordered", "kept"), [(True, [1, 2]), (False, [1])])
def test_only_an_ordered_delete_stops_at_an_error(c, ordered, kept):
    c.insert_many(numbered(3))
    filters = [{"_id": 0}, {"_id": {"$levitate": 1}}, {"_id": 2}]
    with pytest.raises(BulkWriteError) as caught:
        c.bulk_write(list(map(DeleteOne, filters)), ordered=ordered)
    assert (failures(caught), ids(stored(c))) == ([(1, 2)], kept)


def test_a_refused_document_leaves_no_index_entry(c):
    c.create_index("a", unique=True)
    c.create_index("b", unique=True)
    documents = [{"_id": 0, "a": 0, "b": 0}, {"_id": 1, "a": 1, "b": 0}, {"_id": 1, "a": 1, "b": 1}]
    with pytest.raises(BulkWriteError) as caught:
        c.insert_many(documents, ordered=False)
    assert failures(caught) == [(1, 11000)]
    assert stored(c) == [documents[0], documents[2]]
