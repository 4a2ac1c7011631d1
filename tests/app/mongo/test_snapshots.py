"""Reads at one moment outside a transaction, and rival writes under snapshot isolation."""

import time

import pytest

from tests.app.mongo.driver import connect, fails, numbered
from tests.support.server import wait_until


def test_a_snapshot_session_keeps_seeing_what_it_first_saw(mongo, c):
    c.insert_many(numbered(3000, n=0))
    c.other.insert_one({"_id": 1})
    with mongo.start_session(snapshot=True) as session:
        cursor = c.find(session=session, batch_size=2)
        first = next(cursor)
        c.update_many({}, {"$set": {"n": 1}})
        c.other.delete_many({})
        assert [first, *cursor] == numbered(3000, n=0)
        assert c.find_one({"_id": 7}, session=session) == {"_id": 7, "n": 0}
        with fails(2):
            c.find_one({"n": {"$bad": 1}}, session=session)
        assert c.distinct("n", session=session) == [0]
        assert c.other.count_documents({}, session=session) == 1
        with fails(72):
            c.insert_one({}, session=session)
    with mongo.start_session(snapshot=True) as session:
        assert c.distinct("n", session=session) == [1]


def test_a_snapshot_expires_as_a_transaction_does(start):
    with connect(start("--mongo-port", 0, "--transaction-seconds", 1).mongo_url) as mongo:
        mongo.test.c.insert_one({})
        with mongo.start_session(snapshot=True) as session, fails(239):
            wait_until(lambda: not mongo.test.c.find_one(session=session) or time.sleep(0.1))


@pytest.fixture(params=["lodestore", pytest.param("mongodb", marks=pytest.mark.compat)])
def isolated(request, start, name):
    if request.param == "mongodb":
        url = request.getfixturevalue("sharded")
    else:
        url = start("--mongo-port", 0, "--isolation", "snapshot").mongo_url
    with connect(url) as mongo:
        mongo.test[name].insert_many(numbered(2, n=0))
        yield mongo, mongo.test[name]


def test_the_second_to_write_a_document_fails_at_once(isolated):
    mongo, c = isolated
    with mongo.start_session() as first:
        first.start_transaction()
        c.update_one({"_id": 0}, {"$inc": {"n": 1}}, session=first)
        for _ in range(8):  # These sessions fall to both workers.
            with mongo.start_session() as second:
                second.start_transaction()
                c.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=second)
                with fails(112) as caught:
                    c.delete_one({"_id": 0}, session=second)
                assert caught.value.has_error_label("TransientTransactionError")
        first.commit_transaction()

        first.start_transaction()
        c.update_one({"_id": 0}, {"$inc": {"n": 1}}, session=first)
        c.update_one({"_id": 1}, {"$set": {"n": 5}})
        with fails(112):
            c.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=first)
    assert c.distinct("n") == [1, 5]
