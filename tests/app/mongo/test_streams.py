"""Change streams."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import fails, numbered, summary, take, watch
from tests.support.answers import ok
from tests.support.server import wait_until


def test_each_kind_of_write_has_its_event(c):
    c.insert_one({"_id": "before"})
    with watch(c) as stream:
        c.insert_one({"_id": 1, "a": 1, "b": 1, "same": "x" * 200})
        c.other.insert_one({"_id": "elsewhere"})
        c.update_one({"_id": 1}, {"$set": {"a": 2}, "$unset": {"b": 1}})
        c.replace_one({"_id": 1}, {"z": 1})
        c.delete_one({"_id": 1})
        events = insert, update, replace, delete = take(stream, 4)
        assert stream.try_next() is None
    assert summary(events) == [("insert", 1), ("update", 1), ("replace", 1), ("delete", 1)]
    assert all(event["ns"] == {"db": "test", "coll": c.name} for event in events)
    assert insert["fullDocument"] == {"_id": 1, "a": 1, "b": 1, "same": "x" * 200}
    description = update["updateDescription"]
    assert (description["updatedFields"], description["removedFields"]) == ({"a": 2}, ["b"])
    assert replace["fullDocument"] == {"_id": 1, "z": 1}
    assert "fullDocument" not in update and "fullDocument" not in delete


def test_an_update_brings_its_document_when_asked(c):
    c.insert_one({"_id": 1, "a": 1})
    with watch(c, full_document="updateLookup") as stream:
        c.update_one({}, {"$set": {"b": 2}})
        assert take(stream, 1)[0]["fullDocument"] == {"_id": 1, "a": 1, "b": 2}


@pytest.mark.parametrize("option", ["resume_after", "start_after"])
def test_a_stream_resumes_in_the_middle_of_a_write(c, option):
    c.insert_one({"_id": "before"})
    with watch(c, batch_size=2) as stream:
        c.insert_many(numbered(5))
        events = take(stream, 5)
    assert summary(events) == [("insert", n) for n in range(5)]
    with watch(c, **{option: events[1]["_id"]}) as stream:
        assert take(stream, 3) == events[2:]


def test_a_quiet_stream_has_a_token(c):
    c.insert_one({"_id": "before"})
    with watch(c) as stream:
        assert stream.try_next() is None
        token = stream.resume_token
    c.insert_one({"_id": 1})
    with watch(c, resume_after=token) as stream:
        assert summary(take(stream, 1)) == [("insert", 1)]


def test_a_false_token_is_refused(c):
    c.insert_one({})
    with pytest.raises(OperationFailure):
        watch(c, resume_after={"_data": "false"})


def test_a_pipeline_filters_and_reshapes_events(c):
    c.insert_one({"_id": "before"})
    pipeline = [
        {"$match": {"fullDocument._id": {"$gte": 3}}},
        {"$project": {"n": "$documentKey._id"}},
    ]
    with watch(c, pipeline) as stream:
        c.insert_many(numbered(5))
        events = take(stream, 2)
    assert [(list(event), event["n"]) for event in events] == [(["_id", "n"], n) for n in (3, 4)]


def test_a_collection_may_be_watched_before_it_exists(c):
    c.sibling.insert_one({})
    with watch(c) as stream:
        assert stream.try_next() is None
        c.insert_many(numbered(2))
        assert summary(take(stream, 2)) == [("insert", 0), ("insert", 1)]


def test_only_committed_transactions_are_seen(mongo, c):
    c.insert_one({"_id": "before"})
    with watch(c) as stream, mongo.start_session() as session:
        session.start_transaction()
        c.insert_one({"_id": "aborted"}, session=session)
        session.abort_transaction()
        with session.start_transaction():
            c.insert_many(numbered(2), session=session)
            assert stream.try_next() is None
        assert summary(take(stream, 2)) == [("insert", 0), ("insert", 1)]


@pytest.mark.parametrize("end", [lambda c: c.drop(), lambda c: c.rename(c.new.name)])
def test_losing_its_name_ends_a_collections_stream(c, end):
    c.insert_one({"_id": "before"})
    with watch(c, [{"$match": {"operationType": {"$nin": ["drop", "rename"]}}}]) as stream:
        end(c)
        (event,) = take(stream, 1)
        assert event["operationType"] == "invalidate"
        wait_until(lambda: not stream.alive or stream.try_next())
        assert not stream.alive
    c.insert_one({"_id": 1})
    with watch(c, start_after=event["_id"]) as stream:
        assert summary(take(stream, 1)) == [("insert", 1)]


def test_resuming_from_a_drop_gives_its_invalidate(c):
    c.insert_one({"_id": "before"})
    with watch(c) as stream:
        c.drop()
        drop, invalidate = take(stream, 2)
    c.insert_one({"_id": "after"})
    with watch(c, resume_after=drop["_id"]) as stream:
        assert take(stream, 1) == [invalidate]


def test_a_waiting_stream_is_woken_by_a_write_over_http(wire, own, path):
    own.insert_one({"_id": "before"})
    # The wait is longer than the client's patience, so only being woken ends it well.
    with own.watch(max_await_time_ms=600_000) as stream, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(stream.next)
        ok(wire.client.post(f"{path}/documents", json={"_id": 1}), 201)
        assert summary([waiting.result(30)]) == [("insert", 1)]


def test_writes_over_http_have_events(wire, own, path):
    with watch(own) as stream:
        ok(wire.client.put(f"{path}/documents/k", json={"a": {"b": 1, "c": 1}}), 201)
        ok(wire.client.patch(f"{path}/documents/k", json={"$inc": {"a.b": 1}}))
        ok(wire.client.delete(f"{path}/documents/k"), 204)
        events = take(stream, 3)
    assert summary(events) == [("insert", "k"), ("update", "k"), ("delete", "k")]
    assert events[1]["updateDescription"]["updatedFields"] == {"a.b": 2}


UPDATES = [
    {"$set": {"a.x": 5, "n": 1}, "$unset": {"a.y": 1, "absent": 1}},
    {"$set": {"a": {"x": 1, "y": 3}, "n": 1.0}},
    {"$set": {"new.deep.er": 1, "list.1": 9}},
    {"$inc": {"items.$[].k": 1, "n": 0}},
    {"$set": {"items.$[].k": 1}},
    {"$push": {"list": {"$each": [4, 5]}, "empty": 1, "fresh": 1}},
    {"$push": {"list": {"$each": [0], "$position": 0}}},
    {"$push": {"list": {"$each": [4], "$slice": -2}}},
    {"$addToSet": {"list": {"$each": [3, 4]}}},
    {"$pull": {"list": 2, "items": "absent"}},
    {"$pop": {"list": 1}},
    {"$unset": {"list.0": 1}},
    {"$rename": {"a.x": "a.z"}},
    {"$max": {"n": 0, "a.x": 7}},
    [{"$set": {"n": {"$add": ["$n", 5]}, "more": 1}}, {"$unset": "list"}],
]


def test_an_update_is_described_by_the_paths_that_changed(c):
    start = {"a": {"x": 1, "y": 2}, "n": 1, "list": [1, 2, 3], "empty": [], "same": "x" * 200}
    c.insert_many(numbered(len(UPDATES), **start, items=[{"k": 1}, {"k": 2}]))
    with watch(c) as stream:
        for id, update in enumerate(UPDATES):
            c.update_one({"_id": id}, update)
        described = [event["updateDescription"] for event in take(stream, len(UPDATES))]
    assert [(it["updatedFields"], *it["removedFields"]) for it in described] == [
        ({"a.x": 5}, "a.y"),
        ({"a": {"x": 1, "y": 3}, "n": 1.0},),
        ({"new": {"deep": {"er": 1}}, "list.1": 9},),
        ({"items": [{"k": 2}, {"k": 3}]},),
        ({"items.1": {"k": 1}},),
        ({"list.3": 4, "list.4": 5, "empty": [1], "fresh": [1]},),
        ({"list": [0, 1, 2, 3]},),
        ({"list": [3, 4]},),
        ({"list.3": 4},),
        ({"list": [1, 3]},),
        ({"list": [1, 2]},),
        ({"list.0": None},),
        ({"a.z": 1}, "a.x"),
        ({"a.x": 7},),
        ({"n": 6, "more": 1}, "list"),
    ]


def test_many_changes_under_one_name_are_described_as_a_whole(own):
    own.insert_one({"_id": 1, "a": [0]})
    with watch(own) as stream:
        own.update_one({}, {"$push": {"a": {"$each": [0] * 4999}}})
        assert take(stream, 1)[0]["updateDescription"]["updatedFields"] == {"a": [0] * 5000}


def test_a_collection_can_keep_each_document_as_it_was_before_a_change(db, c):
    db.create_collection(c.name, changeStreamPreAndPostImages={"enabled": True})
    assert c.options() == {"changeStreamPreAndPostImages": {"enabled": True}}
    with watch(c, full_document_before_change="required", full_document="required") as stream:
        c.insert_one({"_id": 1, "n": 1})
        c.update_one({}, {"$inc": {"n": 1}})
        c.replace_one({}, {"n": 3})
        c.delete_one({})
        events = take(stream, 4)
        assert [it.get("fullDocumentBeforeChange", {}).get("n") for it in events] == [None, 1, 2, 3]
        assert events[1]["fullDocument"] == {"_id": 1, "n": 2}
        db.command("collMod", c.name, changeStreamPreAndPostImages={"enabled": False})
        c.insert_one({"_id": 2})
        (inserted,) = take(stream, 1)
        c.delete_one({})
        with fails(47):
            take(stream, 1)
    with watch(
        c, full_document_before_change="whenAvailable", resume_after=inserted["_id"]
    ) as stream:
        assert take(stream, 1)[0]["fullDocumentBeforeChange"] is None


def test_a_stream_follows_a_whole_database_and_resumes_under_the_old_names(mongo, c, name):
    db = mongo[name]
    db.a.insert_one({"_id": "before"})
    with watch(db) as stream:
        db.a.insert_one({"_id": 1})
        c.insert_one({"_id": "elsewhere"})
        db.b.insert_one({"_id": 2})
        db.a.update_one({"_id": 1}, {"$set": {"n": 1}})
        db.a.rename("z")
        db.b.drop()
        db.z.delete_one({"_id": 1})
        events = take(stream, 6)
    assert [(it["operationType"], it["ns"]["coll"]) for it in events] == [
        ("insert", "a"),
        ("insert", "b"),
        ("update", "a"),
        ("rename", "a"),
        ("drop", "b"),
        ("delete", "z"),
    ]
    assert events[3]["to"] == {"db": name, "coll": "z"}
    for after in (0, 3):
        with watch(db, resume_after=events[after]["_id"]) as stream:
            assert take(stream, 5 - after) == events[after + 1 :]


def test_a_stream_follows_every_database(mongo, c, name):
    collections = [c, mongo[name].other]
    for each in collections:
        each.insert_one({"_id": "before"})
    with watch(mongo, [{"$match": {"documentKey._id": name}}]) as stream:
        for each in collections:
            each.insert_one({"_id": name})
        assert [event["ns"]["db"] for event in take(stream, 2)] == ["test", name]


def test_a_stream_starts_at_a_time(db, c):
    c.insert_one({"_id": "before"})
    with watch(c) as stream:
        time = db.command("insert", c.name, documents=numbered(1))["operationTime"]
        for id in (1, 2):
            c.insert_one({"_id": id})
        events = take(stream, 3)
    c.rename(c.new.name)
    with watch(c, start_at_operation_time=events[1]["clusterTime"]) as stream:
        assert take(stream, 2) == events[1:]
    with watch(c, [{"$match": {"documentKey._id": 0}}], start_at_operation_time=time) as stream:
        assert take(stream, 1) == events[:1]
