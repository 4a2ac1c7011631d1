"""Writes to many documents go in chunks, so no limit on one atomic write applies to them."""

import pytest

from tests.app.mongo.driver import connect, fails, ids, numbered, stored
from tests.support.server import Server

COUNT = 3000


def padded():
    """Three times what one write may change."""
    return [{"_id": n, "a": n, "times": 0, "pad": "x" * 1000} for n in range(COUNT)]


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    flags = "--mongo-port", 0, "--write-bytes", "1MiB"
    with Server(tmp_path_factory.mktemp("chunks"), *flags, workers=1) as server:
        yield server


@pytest.fixture
def c(tight, name):
    with connect(tight.mongo_url) as mongo:
        yield mongo.test[name]


def test_writes_go_beyond_the_limit_that_http_has(tight, c):
    assert len(c.insert_many(padded()).inserted_ids) == c.count_documents({}) == COUNT
    update = {"$set": {"pad": "y" * 1000}}
    request = {"filter": {}, "update": update, "many": True}
    assert (
        tight.client.post(f"/v1/collections/{c.full_name}/update", json=request).status_code == 422
    )
    result = c.update_many({}, update)
    assert result.matched_count == result.modified_count == COUNT
    assert c.count_documents(update["$set"]) == COUNT
    assert c.delete_many({"a": {"$gte": 2}}).deleted_count == COUNT - 2
    assert ids(stored(c)) == [0, 1]


@pytest.mark.parametrize("step", [1, COUNT, -COUNT])
def test_a_document_that_moves_in_the_index_is_changed_once(c, step):
    c.create_index("a")
    c.insert_many(padded())
    update = {"$inc": {"a": step, "times": 1}}
    result = c.update_many({"a": {"$gte": -10 * COUNT}}, update, hint="a_1")
    assert (result.matched_count, result.modified_count) == (COUNT, COUNT)
    assert c.distinct("times") == [1]


def test_documents_may_grow_far_beyond_the_limit(c):
    c.insert_many(numbered(300))
    assert c.update_many({}, {"$set": {"pad": "x" * 10_000}}).modified_count == 300
    assert c.count_documents({"pad": {"$exists": True}}) == 300


def test_an_upsert_that_matched_in_an_earlier_chunk_inserts_nothing(c):
    c.insert_many(padded())
    result = c.update_many({"times": 0}, {"$inc": {"times": 1}}, upsert=True)
    assert (result.modified_count, result.upserted_id) == (COUNT, None)
    assert c.count_documents({}) == COUNT


@pytest.mark.parametrize(("ordered", "indexes"), [(True, [1700]), (False, [1700, 2900])])
def test_errors_are_numbered_across_chunks(c, ordered, indexes):
    documents = padded()
    documents[1700]["_id"] = documents[2900]["_id"] = 0
    with fails(11000) as caught:
        c.insert_many(documents, ordered=ordered)
    details = caught.value.details
    assert [error["index"] for error in details["writeErrors"]] == indexes
    assert details["nInserted"] == c.count_documents({}) == (1700 if ordered else COUNT - 2)


def test_a_failed_update_keeps_its_earlier_chunks(c):
    documents = padded()
    documents[-1]["times"] = "never"
    c.insert_many(documents)
    with fails(14):
        c.update_many({}, {"$inc": {"times": 1}, "$set": {"pad": "y" * 1000}})
    assert c.find_one(0)["times"] == 1
    assert c.count_documents({"times": {"$gt": 1}}) == 0
