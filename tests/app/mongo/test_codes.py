"""Errors have MongoDB's codes, and what is not supported is refused by name."""

import pytest
from bson import Code
from pymongo.errors import DuplicateKeyError, OperationFailure

from tests.app.mongo.driver import fails, numbered, stored

DOCUMENT = {"_id": 1, "n": 1, "text": "x"}
SET = {"$set": {"n": 2}}


def test_a_taken_id_names_its_key(c):
    c.insert_one({"_id": 1})
    with fails(11000) as caught:
        c.insert_one({"_id": 1.0})
    details = caught.value.details
    assert caught.type is DuplicateKeyError
    assert (details["keyPattern"], details["keyValue"]) == ({"_id": 1}, {"_id": 1})
    assert details["errmsg"].startswith("E11000 duplicate key error")


@pytest.mark.parametrize(
    "write",
    [
        lambda c: c.insert_one({"a": "x", "b": {"c": 1}}),
        lambda c: c.update_one({"_id": 2}, {"$set": {"b.c": 1}}),
        lambda c: c.update_many({}, {"$set": {"b.c": 1}}),
        lambda c: c.replace_one({"_id": 3}, {"a": "x", "b": {"c": 1}}, upsert=True),
        lambda c: c.find_one_and_update({"_id": 2}, {"$set": {"b.c": 1}}),
    ],
    ids=["insert", "update", "update many", "upsert", "findAndModify"],
)
def test_a_unique_index_names_its_key(c, write):
    documents = [{"_id": n, "a": "x", "b": {"c": n}} for n in (1, 2)]
    c.insert_many(documents)
    c.create_index([("a", 1), ("b.c", -1)], unique=True)
    with fails(11000) as caught:
        write(c)
    details = caught.value.details
    assert details["keyPattern"] == {"a": 1, "b.c": -1}
    assert details["keyValue"] == {"a": "x", "b.c": 1}
    assert "index: a_1_b.c_-1 dup key" in details["errmsg"]
    assert stored(c) == documents


@pytest.mark.parametrize(
    ("update", "code"),
    [
        ({"$set": {"_id": 2}}, 66),
        ({"$unset": {"_id": 1}}, 66),
        ({"_id": 2}, 66),
        ({"$set": {"n": 1}, "$inc": {"n": 1}}, 40),
        ({"$set": {"a": 1, "a.b": 1}}, 40),
        ({"$inc": {"text": 1}}, 14),
        ({"$mul": {"n": "x"}}, 14),
        ({"$set": {"n.a": 1}}, 28),
        ({"$levitate": {"n": 1}}, 9),
        ({"$set": 1}, 9),
        ({"$push": {"n": 1}}, 2),
    ],
    ids=str,
)
def test_a_bad_update_is_a_write_error_but_fails_find_and_modify(link, c, update, code):
    c.insert_one(DOCUMENT)
    reply = link.run({"update": c.name, "updates": [{"q": {"_id": 1}, "u": update}]})
    assert (reply["ok"], reply["n"]) == (1, 0)
    assert [(error["index"], error["code"]) for error in reply["writeErrors"]] == [(0, code)]
    reply = link.run({"findAndModify": c.name, "query": {"_id": 1}, "update": update})
    assert (reply["ok"], reply["code"]) == (0, code)
    assert stored(c) == [DOCUMENT]


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    "filter", [{"a": {"$levitate": 1}}, {"$or": []}, {"a": {"$in": 1}}], ids=str
)
def test_a_bad_filter_is_a_bad_value(c, filter, exists):
    if exists:
        c.insert_one(DOCUMENT)
    with fails(2):
        c.find_one(filter)


def test_a_hint_must_name_an_index(c):
    c.insert_one(DOCUMENT)
    with fails(2):
        c.find_one(hint="absent")


def test_an_argument_of_the_wrong_type_is_a_type_mismatch(db, c):
    with fails(14):
        db.command("find", c.name, filter=1)


@pytest.mark.parametrize("options", [{}, {"remove": True, "update": SET}], ids=["neither", "both"])
def test_find_and_modify_either_updates_or_removes(db, c, options):
    c.insert_one(DOCUMENT)
    with fails(9):
        db.command("findAndModify", c.name, query={}, **options)
    assert stored(c) == [DOCUMENT]


def test_a_query_that_outlasts_its_time_is_stopped(c):
    c.insert_many(numbered(2000, a=0))
    join = {"from": c.name, "localField": "a", "foreignField": "a", "as": "all"}
    pipeline = [{"$lookup": join}, {"$unwind": "$all"}, {"$group": {"_id": "$all._id"}}]
    with fails(50):
        c.aggregate(pipeline, maxTimeMS=5)


def test_an_unknown_option_is_named(db, c):
    with pytest.raises(OperationFailure, match="levitate"):
        db.command("find", c.name, levitate=True)


def create(c, **options):
    c.database.create_collection(f"{c.name}.new", **options)


REFUSALS = [
    ("timeseries", lambda c: create(c, timeseries={"timeField": "t"})),
    ("showRecordId", lambda c: c.find_one(show_record_id=True)),
    ("showExpandedEvents", lambda c: c.watch(show_expanded_events=True)),
    ("scope", lambda c: c.insert_one({"f": Code("x", {"x": 1})})),
]


@pytest.mark.parametrize(("thing", "attempt"), REFUSALS, ids=[thing for thing, _ in REFUSALS])
def test_what_is_not_supported_is_refused_by_name(own, thing, attempt):
    own.insert_one(DOCUMENT)
    with pytest.raises(OperationFailure) as caught:
        attempt(own)
    message = caught.value.details["errmsg"]
    assert "is not supported" in message and thing.lower() in message.lower()
    assert stored(own) == [DOCUMENT]
    assert list(own.index_information()) == ["_id_"]
    assert f"{own.name}.new" not in own.database.list_collection_names()


def test_options_that_change_no_answer_are_taken(c):
    c.insert_one(DOCUMENT, comment="why")
    options = {"comment": {"why": 1}, "allow_disk_use": True, "max_time_ms": 60_000}
    assert c.find_one(collation={"locale": "simple"}, **options) == DOCUMENT
