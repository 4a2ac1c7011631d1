"""Interactive transactions."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest
from bson import Int64
from pymongo.errors import OperationFailure

from tests.app.mongo.driver import Link, connect, fails, ids, new_session, numbered, stored
from tests.support.answers import ok
from tests.support.server import wait_until
from tests.support.stores import incompressible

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
        assert own.find_one(1, session=session)["n"] == 0
        assert own.count_documents({"n": 0}, session=session) == 2
        session.commit_transaction()  # It only read, so it does not conflict.


def test_of_two_that_insert_one_id_the_later_conflicts(own):
    own.insert_one({"_id": 0})
    with begun(own) as first, begun(own) as second:
        own.insert_one({"_id": 1, "by": "first"}, session=first)
        own.insert_one({"_id": 1, "by": "second"}, session=second)
        second.commit_transaction()
        with conflicts():
            first.commit_transaction()
    assert own.find_one(1)["by"] == "second"


def first(c, session, **options):
    return c.find_one({"n": {"$lt": 5}}, session=session, **options)


#: A read, a write beside it that leaves its answer as it was, and one that changes the answer.
READS = {
    "absent id": (lambda c, s: c.find_one(8, session=s), {"_id": 9}, {"_id": 8}),
    "count": (lambda c, s: c.count_documents({"n": 1}, session=s), {"n": 2}, {"n": 1}),
    "distinct": (lambda c, s: c.distinct("m", {"n": 1}, session=s), {"n": 2}, {"n": 1, "m": 1}),
    "first by a sort": (lambda c, s: first(c, s, sort=[("n", 1)]), {"n": 3}, {"n": -1}),
    "no match": (lambda c, s: c.delete_many({"n": 7}, session=s), {"n": 6}, {"n": 7}),
}


@pytest.mark.parametrize("others", [0, 300], ids=["quiet", "busy"])
@pytest.mark.parametrize("read", READS)
def test_only_a_write_that_changes_an_answer_is_a_conflict(own, read, others):
    read, harmless, harmful = READS[read]
    own.insert_many([{"_id": n, "n": n} for n in range(3)])
    for document, expectation in ((harmless, nullcontext), (harmful, conflicts)):
        with begun(own) as session:
            read(own, session)
            own.log.insert_one({}, session=session)
            own.insert_many([dict(document), *({"n": 99} for _ in range(others))])
            with expectation():
                session.commit_transaction()
    assert len(stored(own.log)) == 1


def test_a_join_depends_on_a_collection_that_is_missing(own):
    own.insert_one({"_id": 0})
    with begun(own) as session:
        join = {"$lookup": {"from": own.missing.name, "pipeline": [], "as": "all"}}
        assert own.aggregate([join], session=session).next()["all"] == []
        own.insert_one({"_id": 1}, session=session)
        own.missing.insert_one({})
        with conflicts():
            session.commit_transaction()


def test_a_unique_value_that_was_taken_meanwhile_is_a_conflict(own):
    own.create_index("n", unique=True)
    with begun(own) as session:
        own.insert_many([{"n": 0}, {"n": 1}], session=session)
        own.insert_one({"_id": "outside", "n": 1})
        with conflicts():
            session.commit_transaction()
    assert ids(stored(own)) == ["outside"]


def test_transactions_may_create_collections_at_the_same_time(own):
    with begun(own) as one, begun(own) as other:
        own.a.insert_one({"_id": 1}, session=one)
        own.b.create_index("n", session=other)
        own.b.insert_one({"_id": 2, "n": 2}, session=other)
        own.a.insert_one({"_id": 3}, session=other)
        one.commit_transaction()
        other.commit_transaction()
    assert (ids(stored(own.a)), ids(own.b.find({"n": 2}, hint="n_1"))) == ([1, 3], [2])


def test_a_typed_collection_is_written_and_scanned_inside(wire, own, path):
    ok(wire.client.put(path, json={"schema": "geo"}), 201)
    old = [{"cidr": f"10.0.{n}.0/24", "region": "old", "radius": n} for n in range(200)]
    ok(wire.client.post(f"{path}/documents", json=old), 201)
    for region, commits in (("undone", False), ("new", True)):
        with begun(own) as session:
            own.delete_many({"radius": {"$lt": 50}}, session=session)
            new = {"_id": "11.0.0.0/8", "cidr": "11.0.0.0/8", "region": region}
            own.insert_one(new, session=session)
            group = {"$group": {"_id": "$region", "n": {"$sum": 1}}}
            found = {each["_id"]: each["n"] for each in own.aggregate([group], session=session)}
            assert found == {"old": 150, region: 1}
            if commits:
                session.commit_transaction()
    assert own.distinct("region") == ["new", "old"]


@pytest.mark.parametrize("isolation", ["serializable", "snapshot"])
def test_the_isolation_decides_whether_a_read_can_conflict(start, isolation):
    server = start("--mongo-port", 0, "--isolation", isolation, workers=1)
    with connect(server.mongo_url) as mongo:
        c = mongo.test.c
        c.insert_many(numbered(2, n=0))
        for written, conflicting in ((1, isolation == "serializable"), (0, True)):
            with begun(c) as session:
                before = c.find_one(0, session=session)
                c.update_one({"_id": 0}, INCREMENT)
                assert c.find_one(0, session=session) == before
                with conflicts() if conflicting else nullcontext():
                    c.update_one({"_id": written}, INCREMENT, session=session)
                    session.commit_transaction()


def test_a_transaction_is_limited_by_what_it_writes_and_not_by_its_statements(start):
    server = start("--mongo-port", 0, "--write-bytes", "100KB", workers=1)
    with connect(server.mongo_url) as mongo:
        c = mongo.test.c
        with begun(c) as session:
            for _ in range(1500):
                c.update_one({"_id": 0}, INCREMENT, upsert=True, session=session)
            session.commit_transaction()
        with begun(c) as session, pytest.raises(OperationFailure, match="100000 bytes") as caught:
            for _ in range(11):
                c.insert_one({"text": "x" * 10_000}, session=session)
        assert not caught.value.has_error_label(TRANSIENT)
        assert stored(c) == [{"_id": 0, "n": 1500}]


def test_a_transaction_whose_snapshot_fills_the_map_is_aborted(start):
    server = start("--mongo-port", 0, "--map-bytes", "64MiB", workers=1)
    with connect(server.mongo_url) as mongo, begun(c := mongo.test.c) as session:
        c.find_one(0, session=session)
        for document in incompressible(30, 1_000_000):
            c.replace_one({"_id": 0}, document, upsert=True)
        with fails(251):
            wait_until(lambda: c.find_one(1, session=session))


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


def test_thousands_of_searches_are_checked_against_hundreds_of_writes(own):
    own.create_index("k")
    for matching in (False, True):
        with begun(own) as session:
            for n in range(1500):
                assert own.find_one({"k": n}, session=session) is None
            own.insert_one({}, session=session)
            own.insert_many([{"k": [-n, "x"]} for n in range(1, 190)])
            own.insert_one({"k": [-1, 1499.0 if matching else 1500]})
            with conflicts() if matching else nullcontext():
                session.commit_transaction()


def test_a_hinted_search_that_stops_early_conflicts_with_a_new_first_match(own):
    own.insert_many(numbered(3))
    with begun(own) as session:
        assert list(own.find(hint="_id_", limit=1, session=session)) == [{"_id": 0}]
        own.insert_one({"_id": 9}, session=session)
        own.insert_one({"_id": -1})
        with conflicts():
            session.commit_transaction()


def test_a_commit_does_not_bring_back_a_dropped_index(own):
    own.create_index("a")
    with begun(own) as session:
        own.create_index("b", session=session)
        own.drop_index("a_1")
        session.commit_transaction()
    assert list(own.index_information()) == ["_id_", "b_1"]
