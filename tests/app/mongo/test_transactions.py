"""Interactive transactions."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from bson import Int64
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import Link, connect, fails, ids, new_session, numbered, stored
from tests.support.answers import ok

TRANSIENT = "TransientTransactionError"
INCREMENT = {"$inc": {"n": 1}}


@contextmanager
def begun(collection):
    """Yield a session in a transaction, which is aborted unless the test commits it."""
    with collection.database.client.start_session() as session:
        session.start_transaction()
        yield session


@contextmanager
def conflicts():
    with fails(112) as caught:
        yield
    assert caught.value.has_error_label(TRANSIENT)


def transaction():
    return {"lsid": new_session(), "txnNumber": Int64(1), "autocommit": False}


def test_writes_are_seen_inside_and_hidden_outside_until_commit(c):
    c.insert_many(numbered(3, n=0))
    c.create_index("n")
    after = [{"_id": 0, "n": 1}, {"_id": 2, "n": 1}, {"_id": 3, "n": 6}]
    with begun(c) as session:
        c.insert_one({"_id": 3, "n": 5}, session=session)
        c.delete_one({"_id": 1}, session=session)
        assert c.update_many({}, INCREMENT, session=session).modified_count == 3
        assert stored(c, session=session, batch_size=2) == after
        assert ids(c.find({"n": 6}, hint="n_1", session=session)) == [3]
        assert c.count_documents({"n": 1}, session=session) == 2
        assert sorted(c.distinct("n", session=session)) == [1, 6]
        assert stored(c) == numbered(3, n=0)
        session.commit_transaction()
    assert stored(c) == after


def test_an_abort_leaves_nothing(c):
    c.insert_one({"_id": 0})
    with begun(c) as session:
        c.insert_one({"_id": 1}, session=session)
        assert c.find_one_and_delete({"_id": 0}, session=session) == {"_id": 0}
        session.abort_transaction()
        assert stored(c, session=session) == [{"_id": 0}]


def test_a_transaction_spans_collections_and_may_create_one(mongo, db, c):
    def move(session):
        c.delete_one({}, session=session)
        c.new.insert_one({"_id": 0}, session=session)
        assert c.new.name not in db.list_collection_names()

    c.insert_one({"_id": 0})
    with mongo.start_session() as session:
        session.with_transaction(move)
    assert (stored(c), stored(c.new)) == ([], [{"_id": 0}])


def test_an_id_made_inside_is_the_one_committed(c):
    c.insert_one({"_id": 0})
    with begun(c) as session:
        update = {"$currentDate": {"at": True}}
        made = c.update_one({"a": 1}, update, upsert=True, session=session).upserted_id
        inside = c.find_one(made, session=session)
        time.sleep(0.005)  # So that a date made again would differ.
        session.commit_transaction()
    assert c.find_one({"a": 1}) == inside


def test_a_failed_write_aborts_the_whole(c):
    c.insert_one({"_id": 0})
    with begun(c) as session:
        c.insert_one({"_id": 1}, session=session)
        with fails(11000) as caught:
            c.insert_one({"_id": 0}, session=session)
        assert not caught.value.has_error_label(TRANSIENT)
        with fails(251):
            session.commit_transaction()
    assert stored(c) == [{"_id": 0}]


def test_an_update_is_not_lost(c):
    c.insert_one({"_id": 0, "n": 0})
    with begun(c) as session:
        read = c.find_one(0, session=session)
        c.update_one({"_id": 0}, {"$inc": {"n": 10}})
        with conflicts():
            c.update_one({"_id": 0}, {"$set": {"n": read["n"] + 1}}, session=session)
            session.commit_transaction()
    assert c.find_one()["n"] == 10


def test_a_write_to_another_document_is_no_conflict(c):
    c.insert_many(numbered(2, n=0))
    with begun(c) as session:
        c.find_one_and_update({"_id": 0}, INCREMENT, session=session)
        c.update_one({"_id": 1}, INCREMENT)
        session.commit_transaction()
    assert stored(c) == numbered(2, n=1)


def test_concurrent_transfers_lose_nothing(mongo, c):
    c.insert_many(numbered(4, n=0))
    draw = random.Random(1)
    transfers = [(*draw.sample(range(4), 2), draw.randint(1, 99)) for _ in range(40)]

    def transfer(source, target, amount):
        def move(session):
            for account, change in ((source, -amount), (target, amount)):
                balance = c.find_one(account, session=session)["n"]
                c.replace_one({"_id": account}, {"n": balance + change}, session=session)

        with mongo.start_session() as session:
            session.with_transaction(move)

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(transfer, *each) for each in transfers]
    expected = numbered(4, n=0)
    for future, (source, target, amount) in zip(running, transfers, strict=True):
        future.result()
        expected[source]["n"] -= amount
        expected[target]["n"] += amount
    assert stored(c) == expected


def test_each_statement_may_come_on_another_connection(url, c):
    c.insert_one({"_id": 0})
    inside = transaction()

    def run(command, database="test"):
        with Link(url) as link:
            return link.ok(command | inside, database)

    run({"insert": c.name, "documents": [{"_id": 1}], "startTransaction": True})
    run({"update": c.name, "updates": [{"q": {"_id": 1}, "u": INCREMENT}]})
    assert run({"find": c.name, "filter": {"n": 1}})["cursor"]["firstBatch"] == [{"_id": 1, "n": 1}]
    for _ in range(2):
        run({"commitTransaction": 1}, "admin")
    assert stored(c) == [{"_id": 0}, {"_id": 1, "n": 1}]


def test_a_transaction_that_never_began_is_transient(link, c):
    reply = link.run({"find": c.name, **transaction()})
    assert (reply["code"], reply["errorLabels"]) == (251, [TRANSIENT])


def test_an_aborted_transaction_cannot_commit(link, c):
    c.insert_one({"_id": 0})
    inside = transaction()
    link.ok({"insert": c.name, "documents": [{}], "startTransaction": True, **inside})
    link.ok({"abortTransaction": 1, **inside}, "admin")
    assert link.run({"commitTransaction": 1, **inside}, "admin")["code"] == 251
    assert stored(c) == [{"_id": 0}]


def test_an_abort_ends_the_transactions_cursors(link, c):
    c.insert_many(numbered(5))
    inside = transaction()
    find = {"find": c.name, "batchSize": 1, "startTransaction": True}
    more = {"getMore": link.ok(find | inside)["cursor"]["id"], "collection": c.name}
    link.ok({"abortTransaction": 1, **inside}, "admin")
    assert link.run(more | inside)["code"] in (43, 251)


def test_a_committed_transaction_cannot_abort(link, c):
    c.insert_one({"_id": 0})
    inside = transaction()
    link.ok({"insert": c.name, "documents": [{"_id": 1}], "startTransaction": True, **inside})
    link.ok({"commitTransaction": 1, **inside}, "admin")
    assert link.run({"abortTransaction": 1, **inside}, "admin")["code"] == 256
    assert stored(c) == numbered(2)


def test_a_newer_transaction_ends_the_older(link, c):
    c.insert_one({"_id": 0})
    older = transaction()
    newer = older | {"txnNumber": Int64(2)}
    for number, inside in ((1, older), (2, newer)):
        link.ok(
            {"insert": c.name, "documents": [{"_id": number}], "startTransaction": True} | inside
        )
    assert link.run({"find": c.name, **older})["code"] == 225
    link.ok({"commitTransaction": 1, **newer}, "admin")
    assert ids(stored(c)) == [0, 2]


def test_a_drop_cannot_be_part_of_a_transaction(c):
    c.insert_one({"_id": 0})
    with begun(c) as session, fails(263):
        c.drop(session=session)
    assert stored(c) == [{"_id": 0}]


def test_an_open_transaction_blocks_no_writer(wire, own, path):
    own.insert_one({"_id": 0, "n": 0})
    with begun(own) as session:
        own.update_one({"_id": 0}, {"$inc": {"n": 100}}, session=session)
        own.update_one({"_id": 0}, INCREMENT)
        ok(wire.client.patch(f"{path}/documents/0", json=INCREMENT))
        with conflicts():
            session.commit_transaction()
    assert own.find_one()["n"] == 2


@pytest.mark.parametrize(
    "outside",
    [
        lambda c: c.update_one({"_id": 0}, {"$set": {"other": 1}}),
        lambda c: c.delete_one({"_id": 0}),
        lambda c: c.insert_one({"n": 0}),
        lambda c: c.drop(),
    ],
    ids=["update", "delete", "new match", "drop"],
)
def test_a_change_to_what_was_read_is_a_conflict(own, outside):
    own.insert_one({"_id": 0, "n": 0})
    with begun(own) as session:
        assert ids(own.find({"n": 0}, session=session)) == [0]
        own.log.insert_one({}, session=session)
        outside(own)
        with conflicts():
            session.commit_transaction()
    assert stored(own.log) == []


def test_reads_never_mix_two_states(own):
    own.insert_many(numbered(2, n=0))
    with begun(own) as session:
        own.find_one(0, session=session)
        own.update_many({}, INCREMENT)
        with conflicts():
            own.find_one(1, session=session)


def test_of_two_that_insert_one_id_the_later_conflicts(own):
    own.insert_one({"_id": 0})
    with begun(own) as first, begun(own) as second:
        own.insert_one({"_id": 1, "by": "first"}, session=first)
        own.insert_one({"_id": 1, "by": "second"}, session=second)
        second.commit_transaction()
        with conflicts():
            first.commit_transaction()
    assert own.find_one(1)["by"] == "second"


@pytest.mark.slow
def test_a_transaction_holds_a_thousand_statements(start):
    server = start("--mongo-port", 0, "--transaction-seconds", 600, workers=1)
    with connect(server.mongo_url) as mongo, begun(c := mongo.test.c) as session:
        for id in range(1000):
            c.insert_one({"_id": id}, session=session)
        with pytest.raises(OperationFailure, match=r"1,?000") as caught:
            c.insert_one({"_id": 1000}, session=session)
        assert not caught.value.has_error_label(TRANSIENT)
        assert stored(c) == []


@pytest.mark.slow
def test_a_transaction_expires(start):
    server = start("--mongo-port", 0, "--transaction-seconds", 1, workers=1)
    with connect(server.mongo_url) as mongo, begun(mongo.test.c) as session:
        mongo.test.c.insert_one({}, session=session)
        time.sleep(3)
        with fails(251) as caught:
            session.commit_transaction()
        assert caught.value.has_error_label(TRANSIENT)
        assert stored(mongo.test.c) == []
