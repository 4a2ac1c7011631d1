"""A driver on sharded collections, through any group."""

from itertools import islice
from time import monotonic

import pytest
from pymongo.errors import BulkWriteError, OperationFailure

from tests.app.cluster.support.borrowing import drivers_of

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def drivers(cluster):
    with drivers_of(cluster) as opened:
        yield opened


@pytest.fixture
def views(drivers, docs):
    """One collection of thirty accounts, as the driver of each group has it."""
    each = [driver.default[docs.rpartition("/")[2]] for driver in drivers]
    each[0].insert_many({"_id": n, "sum": 10} for n in range(30))
    return each


def total(collection, session=None):
    return sum(it["sum"] for it in collection.find(session=session))


def test_cursors_bulks_and_updates_of_many(views):
    first, second, third = views
    with pytest.raises(BulkWriteError) as caught:
        second.insert_many([{"_id": n, "sum": 0} for n in range(25, 2500)], ordered=False)
    assert [it["index"] for it in caught.value.details["writeErrors"]] == list(range(5))
    assert [it["_id"] for it in third.find(batch_size=333)] == list(range(2500))
    assert first.update_many({"sum": 0}, {"$inc": {"sum": 1}}).modified_count == 2470
    assert second.find_one_and_delete({}, sort=[("sum", -1), ("_id", -1)]) == {"_id": 29, "sum": 10}
    assert total(third) == 2760 and first.estimated_document_count() == 2499


def test_a_transaction_is_hidden_until_it_commits_in_every_group(views):
    first, second, _ = views
    with second.database.client.start_session() as session, session.start_transaction():
        second.update_many({}, {"$inc": {"sum": 1}}, session=session)
        second.database.made_in_a_transaction.insert_one({}, session=session)
        assert (total(second, session), total(first)) == (330, 300)
    assert total(first) == 330 and first.database.made_in_a_transaction.count_documents({}) == 1


@pytest.mark.parametrize("writes", [True, False])
def test_a_transaction_fails_if_what_it_read_in_any_group_changes(views, writes):
    first, second, _ = views
    for number in range(6):
        with second.database.client.start_session() as session:
            session.start_transaction()
            assert second.count_documents({"sum": number}, session=session) == 0
            if writes:
                second.update_one({"_id": 0}, {"$inc": {"sum": 1}}, session=session)
            first.insert_one({"_id": f"new {number}", "sum": number})
            with pytest.raises(OperationFailure) as caught:
                session.commit_transaction()
            assert caught.value.has_error_label("TransientTransactionError")
    assert first.find_one(0)["sum"] == 10


def test_snapshot_reads_are_of_one_moment_in_all_groups(views):
    first, second, _ = views
    with second.database.client.start_session(snapshot=True) as session:
        assert second.find_one(0, session=session)
        first.update_many({}, {"$inc": {"sum": 1}})
        assert (total(second, session), total(second)) == (300, 330)


def test_a_stream_of_a_database_follows_a_collection_into_new_groups(cluster, client, drivers):
    with drivers[1].watched.watch() as stream:
        drivers[0].watched.c.insert_one({"_id": 0})
        client.patch(
            "/v1/collections/watched.c", json={"placement": {"sharded": True}}
        ).raise_for_status()
        cluster.settle()
        drivers[2].watched.c.insert_many({"_id": n} for n in range(1, 20))
        first = [next(stream) for _ in range(10)]
    drivers[0].watched.c.drop()
    with drivers[2].watched.watch(resume_after=first[-1]["_id"]) as stream:
        *rest, last = (next(stream) for _ in range(11))
    assert sorted(it["documentKey"]["_id"] for it in first + rest) == list(range(20))
    assert last["operationType"] == "drop"


def test_a_stream_that_starts_at_an_events_time_has_all_that_follow(views):
    first, second, _ = views
    with first.watch() as stream:
        for number in range(100, 130):
            first.insert_one({"_id": number})
        times = {it["documentKey"]["_id"]: it["clusterTime"] for it in islice(stream, 30)}
    for number in range(100, 130, 5):
        with second.watch(start_at_operation_time=times[number], max_await_time_ms=200) as stream:
            missing, deadline = set(range(number, 130)), monotonic() + 20
            while missing and monotonic() < deadline:
                if event := stream.try_next():
                    missing.discard(event["documentKey"]["_id"])
        assert not missing


def test_a_sink_sees_the_definitions_that_another_group_has_just_made(views):
    first, second, _ = views
    for turn in range(5):
        name = f"{first.name}_{turn}"
        first.database[name].create_index("n", unique=True)
        second.aggregate(
            [{"$project": {"_id": 0, "n": "$_id"}}, {"$merge": {"into": name, "on": "n"}}]
        )
        for view in (first, second):
            view.aggregate([{"$set": {"n": "$_id"}}, {"$out": name}])
        assert first.database[name].count_documents({}) == 30


def test_now_is_the_same_in_every_group(views):
    assert [
        it["n"] for it in views[1].aggregate([{"$group": {"_id": "$$NOW", "n": {"$sum": 1}}}])
    ] == [30]


def test_a_lookup_by_id_takes_an_object_for_a_value(views):
    pipeline = [
        {"$limit": 1},
        {"$project": {"_id": 0, "to": {"$literal": [{"$a": 1}, 3]}}},
        {"$lookup": {"from": views[0].name, "localField": "to", "foreignField": "_id", "as": "to"}},
    ]
    assert list(views[1].aggregate(pipeline)) == [{"to": [{"_id": 3, "sum": 10}]}]
