"""Batches, and the life of a cursor."""

import time

import pytest
from bson import Int64

from tests.app.mongo.driver import Link, body, connect, fails, ids, new_session, numbered, op_msg


def opened(link, c, **options):
    return link.ok({"find": c.name, "sort": {"_id": 1}, **options})["cursor"]


def more(c, cursor, **options):
    return {"getMore": Int64(cursor["id"]), "collection": c.name, **options}


def test_the_first_batch_has_101_and_the_next_has_the_rest(link, c):
    c.insert_many(numbered(300))
    first = opened(link, c)
    assert (ids(first["firstBatch"]), first["ns"]) == (list(range(101)), c.full_name)
    assert type(first["id"]) is Int64
    rest = link.ok(more(c, first))["cursor"]
    assert (ids(rest["nextBatch"]), rest["id"]) == (list(range(101, 300)), 0)
    assert link.run(more(c, first))["code"] == 43


def test_each_batch_has_the_size_asked_for(link, c):
    c.insert_many(numbered(10))
    cursor = opened(link, c, batchSize=0)
    assert cursor["firstBatch"] == []
    batches = [link.ok(more(c, cursor, batchSize=n))["cursor"]["nextBatch"] for n in (1, 3, 9)]
    assert list(map(ids, batches)) == [[0], [1, 2, 3], [4, 5, 6, 7, 8, 9]]


def test_a_single_batch_leaves_no_cursor(link, c):
    c.insert_many(numbered(10))
    cursor = opened(link, c, batchSize=3, singleBatch=True)
    assert (ids(cursor["firstBatch"]), cursor["id"]) == ([0, 1, 2], 0)


def test_skip_and_limit_span_batches(c):
    c.insert_many(numbered(20))
    for size in (0, 1, 3, 7, 50):
        found = c.find(sort=[("_id", -1)], skip=4, limit=7, batch_size=size)
        assert ids(found) == list(range(15, 8, -1))
    assert ids(c.find(sort=[("_id", 1)], limit=-3)) == [0, 1, 2]
    assert ids(c.find(skip=20)) == []


@pytest.mark.parametrize("indexed", [False, True])
def test_ties_in_a_sort_are_neither_lost_nor_repeated(c, indexed):
    c.insert_many([{"_id": n, "a": n % 3} for n in range(60)])
    if indexed:
        c.create_index("a")
    found = list(c.find(sort=[("a", -1)], batch_size=7))
    assert [document["a"] for document in found] == [2] * 20 + [1] * 20 + [0] * 20
    assert sorted(ids(found)) == list(range(60))


def test_a_find_has_no_limit_of_its_own(c):
    c.insert_many(numbered(10_500))
    assert sorted(ids(c.find())) == list(range(10_500))


def test_a_pipeline_comes_in_batches(link, c):
    c.insert_many(numbered(5))
    command = {"aggregate": c.name, "pipeline": [{"$sort": {"_id": -1}}]}
    cursor = link.ok(command | {"cursor": {"batchSize": 2}})["cursor"]
    assert ids(cursor["firstBatch"]) == [4, 3]
    assert ids(link.ok(more(c, cursor))["cursor"]["nextBatch"]) == [2, 1, 0]


def test_a_batch_stays_within_16_megabytes(link, c):
    c.insert_many(numbered(18, text="x" * (1 << 20)))
    pipeline = {"aggregate": c.name, "pipeline": [{"$sort": {"_id": 1}}], "cursor": {}}
    for cursor in (opened(link, c), link.ok(pipeline)["cursor"]):
        assert 0 < len(cursor["firstBatch"]) < 16
        rest = link.ok(more(c, cursor))["cursor"]["nextBatch"]
        assert ids(cursor["firstBatch"] + rest) == list(range(18))
    c.drop()


def test_a_cursor_outlives_its_connection(url, c):
    c.insert_many(numbered(6))
    session = new_session()
    with Link(url) as first:
        cursor = opened(first, c, batchSize=1, lsid=session)
    for number in range(1, 6):
        with Link(url) as other:
            reply = other.ok(more(c, cursor, batchSize=1, lsid=session))
        assert ids(reply["cursor"]["nextBatch"]) == [number]


def test_a_killed_cursor_is_gone(url, link, c):
    c.insert_many(numbered(5))
    cursor, spared = opened(link, c, batchSize=1), opened(link, c, batchSize=1)
    with Link(url) as other:
        reply = other.ok({"killCursors": c.name, "cursors": [cursor["id"], Int64(12345)]})
    assert (reply["cursorsKilled"], reply["cursorsNotFound"]) == ([cursor["id"]], [12345])
    assert link.run(more(c, cursor))["code"] == 43
    assert ids(link.ok(more(c, spared))["cursor"]["nextBatch"]) == [1, 2, 3, 4]


def test_a_cursor_never_reads_the_next_collection_of_its_name(link, c):
    c.insert_many(numbered(3000))
    cursor = opened(link, c, batchSize=1)
    c.drop()
    c.insert_many(numbered(3000, new=True))
    reply = link.run(more(c, cursor))
    assert reply.get("code") in (43, 175) or "new" not in reply["cursor"]["nextBatch"][-1]


def test_deleting_what_was_read_skips_nothing(c):
    c.insert_many(numbered(12))
    seen = []
    for document in c.find(sort=[("_id", 1)], batch_size=3):
        seen.append(document["_id"])
        c.delete_one(document)
    assert seen == list(range(12))


def test_natural_order_is_that_of_ids(own):
    own.insert_many([{"_id": n} for n in (2, 0, 1)])
    assert ids(own.find()) == ids(own.find(sort=[("$natural", 1)])) == [0, 1, 2]
    assert ids(own.find(sort=[("$natural", -1)])) == [2, 1, 0]


@pytest.mark.slow
def test_an_idle_cursor_expires(start):
    with connect(start("--mongo-port", 0, "--cursor-seconds", 1, workers=1).mongo_url) as mongo:
        mongo.test.c.insert_many(numbered(5))
        cursor = mongo.test.c.find(batch_size=2)
        next(cursor)
        time.sleep(3)
        with fails(43):
            list(cursor)


def test_an_exhaust_cursor_is_sent_every_batch_unasked(own, own_link):
    own.insert_many(numbered(5))
    id = own_link.ok({"find": own.name, "batchSize": 1})["cursor"]["id"]
    more = {"getMore": id, "collection": own.name, "batchSize": 2, "$db": "test"}
    own_link.send(op_msg(body(more), flags=1 << 16))
    batches = [ids(own_link.receive().document["cursor"]["nextBatch"]) for _ in range(3)]
    assert batches == [[1, 2], [3, 4], []]
    assert "cursor" not in own_link.ok({"ping": 1})
