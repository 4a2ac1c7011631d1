"""Change streams."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import numbered, summary, take, watch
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
    assert events[1]["updateDescription"]["updatedFields"] == {"a": {"b": 2, "c": 1}}
