"""Validators, capped collections, views and the other kinds of index. MongoDB passes these too."""

import threading

import pytest
from pymongo import CursorType
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import connect

RULES = {"$jsonSchema": {"required": ["n"], "properties": {"n": {"bsonType": "int", "minimum": 0}}}}


def code_of(attempt):
    with pytest.raises(OperationFailure) as caught:
        attempt()
    return caught.value.code


def ids(cursor):
    return [document["_id"] for document in cursor]


def test_a_validator_checks_every_kind_of_write(db, c):
    db.create_collection(c.name, validator=RULES)
    c.insert_one({"_id": 1, "n": 1})
    for attempt in (
        lambda: c.insert_one({"n": -1}),
        lambda: c.update_one({}, {"$unset": {"n": 1}}),
        lambda: c.update_many({}, {"$inc": {"n": -5}}),
        lambda: c.replace_one({"_id": 1}, {"_id": 1}),
        lambda: c.update_one({"_id": 2}, {"$set": {"m": 1}}, upsert=True),
        lambda: c.find_one_and_update({}, {"$set": {"n": "one"}}),
    ):
        assert code_of(attempt) == 121
    assert list(c.find()) == [{"_id": 1, "n": 1}]
    c.insert_one({"_id": 3}, bypass_document_validation=True)
    db.command("collMod", c.name, validationLevel="moderate")
    assert c.update_one({"_id": 3}, {"$set": {"m": 1}}).modified_count == 1
    assert code_of(lambda: c.update_one({"_id": 1}, {"$set": {"n": -1}})) == 121
    db.command("collMod", c.name, validationAction="warn")
    c.insert_one({"_id": 4})


def test_a_capped_collection_keeps_the_newest_in_their_order(db, c):
    db.create_collection(c.name, capped=True, size=1 << 20, max=300)
    inserted = [n * 37 % 1000 for n in range(400)]
    c.insert_many({"_id": n} for n in inserted)
    c.update_one({"_id": inserted[200]}, {"$set": {"a": 1}})
    assert ids(c.find(batch_size=7)) == inserted[100:]
    assert ids(c.find().sort("$natural", -1)) == inserted[:99:-1]
    assert c.options() == {"capped": True, "size": 1 << 20, "max": 300}
    small = db.create_collection(f"{c.name}.small", capped=True, size=4096)
    small.insert_many({"_id": n, "t": "x" * 1000} for n in range(20))
    assert ids(small.find()) in ([17, 18, 19], [16, 17, 18, 19])


def test_a_tailable_cursor_waits_for_more_and_knows_when_it_has_missed_some(db, c):
    db.create_collection(c.name, capped=True, size=1 << 20, max=3)
    c.insert_one({"_id": 9, "to": "me"})
    cursor = c.find({"to": "me"}, cursor_type=CursorType.TAILABLE_AWAIT).max_await_time_ms(5000)
    assert cursor.next()["_id"] == 9
    later = threading.Timer(0.1, c.insert_many, [[{"_id": 5, "to": "you"}, {"_id": 1, "to": "me"}]])
    later.start()
    assert cursor.next()["_id"] == 1
    later.join()
    c.insert_many({"_id": n} for n in range(10, 20))
    assert (list(cursor), cursor.alive) == ([], False)


def test_a_view_is_read_like_a_collection_and_never_written(db, c):
    c.insert_many({"_id": n, "odd": n % 2, "secret": 1} for n in range(6))
    odd = db.create_collection(
        f"{c.name}.odd", viewOn=c.name, pipeline=[{"$match": {"odd": 1}}, {"$unset": "secret"}]
    )
    late = db.create_collection(
        f"{c.name}.late", viewOn=odd.name, pipeline=[{"$match": {"_id": {"$gt": 1}}}]
    )
    assert list(late.find({}, {"odd": 0}).sort("_id", -1)) == [{"_id": 5}, {"_id": 3}]
    assert (odd.find_one({"_id": 1}), odd.find_one({"_id": 2})) == ({"_id": 1, "odd": 1}, None)
    assert (odd.estimated_document_count(), odd.count_documents({"secret": 1})) == (3, 0)
    assert sorted(odd.distinct("_id")) == [1, 3, 5]
    join = {"from": late.name, "localField": "_id", "foreignField": "_id", "as": "j"}
    assert ids(c.aggregate([{"$lookup": join}, {"$unwind": "$j"}, {"$sort": {"_id": 1}}])) == [3, 5]
    for attempt in (
        lambda: odd.insert_one({}),
        lambda: odd.delete_many({}),
        lambda: odd.create_index("a"),
    ):
        assert code_of(attempt) == 166
    assert code_of(lambda: db.command("collMod", odd.name, viewOn=late.name, pipeline=[])) == 5
    odd.drop()
    assert (list(late.find()), c.count_documents({})) == ([], 6)


@pytest.mark.parametrize("keys", [[("$**", 1)], [("o.$**", 1)], [("o.a", "hashed")]])
def test_a_wildcard_or_hashed_index_is_used_and_changes_no_answer(c, keys):
    values = [1, 2.5, "x", None, {"b": 1}] + [[1, 3], [[1]], [{"b": 1}], []] * (
        "hashed" not in keys[0]
    )
    c.insert_many({"_id": n, "o": {"a": values[n % len(values)]}} for n in range(3000))
    c.insert_one({"_id": -1, "o": {"a": 77}})
    filters = [{"o.a": it} for it in (*values, {"$gt": 1}, {"$ne": 1}, {"$in": [1, None]})] + [
        {"o.a.b": 1},
        {"o.a.0": 1},
    ]
    plain = [sorted(ids(c.find(filter))) for filter in filters]
    c.create_index(keys)
    assert [sorted(ids(c.find(filter))) for filter in filters] == plain
    assert c.find({"o.a": 77}).explain()["executionStats"]["totalDocsExamined"] == 1


def test_a_hidden_index_is_kept_and_not_used(db, c):
    c.insert_many({"n": n} for n in range(500))
    c.create_index("n", unique=True, hidden=True)
    assert c.find({"n": 5}).explain()["executionStats"]["totalDocsExamined"] == 500
    assert code_of(lambda: c.insert_one({"n": 5})) == 11000
    db.command("collMod", c.name, index={"name": "n_1", "hidden": False})
    assert c.find({"n": 5}).explain()["executionStats"]["totalDocsExamined"] == 1


def test_out_replaces_a_collection_whole_or_not_at_all(db, c):
    target = db[f"{c.name}.out"]
    c.insert_many({"_id": n, "k": n % 2} for n in range(1200))
    target.insert_one({"_id": "old", "k": 1})
    target.create_index("k", unique=True)
    assert code_of(lambda: c.aggregate([{"$out": target.name}])) == 11000
    assert ids(target.find()) == ["old"]
    c.aggregate([{"$group": {"_id": "$k", "k": {"$sum": "$_id"}}}, {"$out": target.name}])
    assert (sorted(ids(target.find())), len(target.index_information())) == ([0, 1], 2)
    c.aggregate([{"$project": {"twice": {"$multiply": ["$_id", 2]}}}, {"$merge": c.name}])
    assert c.find_one({"_id": 1199}) == {"_id": 1199, "k": 1, "twice": 2398}


def test_a_sorted_cursor_gives_each_document_once_while_they_change(c):
    c.insert_many({"_id": n, "v": n} for n in range(3000))
    seen = []
    for document in c.find(batch_size=500).sort("v"):
        seen.append(document["_id"])
        if len(seen) % 500 == 0:
            c.update_many({}, {"$mul": {"v": -1}})
    assert seen == list(range(3000))


def test_let_reaches_filters_and_updates(c):
    c.insert_many({"_id": n} for n in range(3))
    is_x = {"$expr": {"$eq": ["$_id", "$$x"]}}
    c.update_many(is_x, [{"$set": {"y": "$$y"}}], let={"x": 1, "y": {"$add": [1, 2]}})
    c.delete_one(is_x, let={"x": 0})
    assert list(c.find({"$nor": [is_x]}, let={"x": 2})) == [{"_id": 1, "y": 3}]


def test_the_profiler_records_commands_from_every_worker(wire, name):
    with connect(wire.mongo_url) as mongo:
        db = mongo[name]
        assert db.command("profile", 2)["was"] == 0
        for number in range(6):
            with connect(wire.mongo_url) as other:
                other[name].c.insert_one({"_id": number})
        db.c.find_one({"_id": {"$gt": 1}})
        assert db.command("profile", 0)["was"] == 2
        db.c.find_one()
        entries = list(db.system.profile.find())
    assert [it["op"] for it in entries] == ["insert"] * 6 + ["query"]
    assert (
        entries[-1]["command"]["filter"] == {"_id": {"$gt": 1}} and entries[-1]["ns"] == f"{name}.c"
    )
