"""MongoDB's protocol, spoken to several nodes."""

import uuid
from contextlib import ExitStack

import pytest
from pymongo.errors import DuplicateKeyError
from pymongo.read_concern import ReadConcern

from tests.app.cluster.support.borrowing import drivers_of
from tests.app.cluster.support.spread import pairs, race
from tests.app.mongo.driver import (
    Link,
    connect,
    ids,
    new_session,
    numbered,
    stored,
    summary,
    take,
    watch,
)
from tests.support.retries import INCREMENT, WRITES, outcome, retryable
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def drivers(shared):
    with drivers_of(shared) as opened:
        yield opened


@pytest.fixture
def copies(drivers, name):
    """One collection, through each node."""
    return [driver.test[name] for driver in drivers]


@pytest.fixture
def links(nodes):
    with ExitStack() as stack:
        yield [stack.enter_context(Link(node.mongo_url)) for node in nodes]


@pytest.fixture
def everywhere(nodes):
    """A driver that has every node's address, and picks one for each operation."""
    hosts = ",".join(node.mongo_url.split("/")[2] for node in nodes)
    with connect(f"mongodb://{hosts}", localThresholdMS=10_000) as driver:
        wait_until(lambda: len(driver.nodes) == 3)
        yield driver


def test_a_driver_uses_every_node_as_one(everywhere, name):
    c = everywhere.test[name]
    c.create_index("u", unique=True)
    for n in range(15):
        c.insert_one({"_id": n, "u": n})
        assert c.find_one_and_update({"u": n}, {"$set": {"seen": True}}) == {"_id": n, "u": n}
        with pytest.raises(DuplicateKeyError):
            c.insert_one({"u": n})
        assert c.count_documents({"seen": True}) == n + 1
    assert ids(c.find(batch_size=2)) == list(range(15))


@pytest.mark.parametrize(
    "read",
    [
        lambda c: len(stored(c)),
        lambda c: len(stored(c.with_options(read_concern=ReadConcern("majority")))),
        lambda c: c.estimated_document_count(),
        lambda c: c.count_documents({}),
        lambda c: len(c.distinct("_id")),
        lambda c: c.database.command("collStats", c.name)["count"],
        lambda c: c.update_many({}, {"$inc": {"n": 1}}).matched_count,
    ],
    ids=["find", "majority", "count", "aggregate", "distinct", "collStats", "updateMany"],
)
def test_a_write_is_read_at_once_on_another_node(copies, read):
    for n, (one, other) in enumerate(pairs(copies) * 2, 1):
        one.insert_one({})
        assert read(other) == n


def test_a_definition_is_listed_at_once_on_another_node(copies, name):
    for one, other in pairs(copies):
        one.create_index("a")
        assert "a_1" in other.index_information()
        one.drop()
        assert name not in other.database.list_collection_names()


@pytest.mark.parametrize("level", ["local", "available"])
def test_a_local_read_soon_has_the_write(copies, level):
    copies[0].insert_one({"_id": 1})
    for c in copies:
        assert wait_until(c.with_options(read_concern=ReadConcern(level)).find_one) == {"_id": 1}


def test_transactions_on_every_node_lose_no_update(copies):
    copies[0].insert_many(numbered(2, n=0))

    def increment(_, c):
        def idempotency_key(session):
            n = c.find_one({"_id": 0}, session=session)["n"] + 1
            c.update_many({}, {"$set": {"n": n}}, session=session)
            return n

        with c.database.client.start_session() as session:
            return [session.with_transaction(idempotency_key) for _ in range(5)]

    assert sorted(n for each in race(copies, increment) for n in each) == list(range(1, 16))
    assert [stored(c) for c in copies] == [numbered(2, n=15)] * 3


@pytest.mark.parametrize("write", WRITES)
def test_a_retry_on_another_node_gets_the_first_answer(links, copies, name, write):
    for one, other in pairs(links):
        copies[0].delete_many({})
        copies[1].insert_many(numbered(3, n=0))
        command = {write: name, **WRITES[write], **retryable(new_session())}
        first = one.ok(command)
        assert outcome(other.ok(command)) == outcome(first)
        assert len(stored(copies[2])) == {"insert": 5, "update": 4, "delete": 2}.get(write, 3)
        assert copies[2].count_documents({"n": {"$gt": 1}}) == 0


def test_a_retry_raced_on_every_node_is_applied_once(links, copies, name):
    copies[0].insert_one({"_id": 0})
    command = {"update": name, "updates": [INCREMENT] * 20, **retryable(new_session())}
    assert race(links, lambda _, link: link.ok(command)["nModified"]) == [20] * 3
    assert copies[1].find_one()["n"] == 20


def begin(link, name):
    """Start a transaction that increments, and return the command that commits it."""
    transaction = retryable(new_session()) | {"autocommit": False}
    link.ok({"update": name, "updates": [INCREMENT], "startTransaction": True, **transaction})
    return {"commitTransaction": 1, **transaction}


def test_a_commit_repeated_on_another_node_is_applied_once(links, copies, name):
    copies[0].insert_one({"_id": 0})
    for n, (one, other) in enumerate(pairs(links), 1):
        commit = begin(one, name)
        one.ok(commit, "admin")
        other.ok(commit, "admin")
        assert copies[n % 3].find_one()["n"] == n


def test_a_commit_that_another_node_refused_never_happens(links, copies, name):
    copies[0].insert_one({"_id": 0})
    for one, other in pairs(links):
        commit = begin(one, name)
        assert [link.run(commit, "admin")["code"] for link in (other, one)] == [251, 251]
    assert stored(copies[1]) == [{"_id": 0}]


def test_a_change_stream_hears_another_node_and_resumes_on_a_third(copies):
    for turn in range(3):
        one, other, third = copies[turn:] + copies[:turn]
        one.insert_one({"_id": f"before {turn}"})
        with watch(other) as stream:
            one.insert_one({"_id": turn})
            third.delete_one({"_id": turn})
            events = take(stream, 2)
        assert summary(events) == [("insert", turn), ("delete", turn)]
        with watch(third, resume_after=events[0]["_id"]) as stream:
            assert take(stream, 1) == events[1:]
