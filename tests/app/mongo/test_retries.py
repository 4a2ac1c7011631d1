"""A write that is sent again with its session and number is applied once."""

import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.app.mongo.driver import Link, body, new_session, numbered, op_msg, stored
from tests.support.retries import INCREMENT, WRITES, outcome, retryable


@pytest.mark.parametrize("write", WRITES)
def test_a_retry_gets_the_first_answer(url, link, c, write):
    c.insert_many(numbered(3, n=0))
    command = {write: c.name, **WRITES[write], **retryable(new_session())}
    first = link.ok(command)
    after = stored(c)
    assert after != numbered(3, n=0)
    with Link(url) as other:
        assert outcome(other.ok(command)) == outcome(first)
    assert stored(c) == after


def test_another_number_or_session_is_another_write(link, c):
    c.insert_one({"_id": 0})
    session = new_session()
    for identity in (retryable(session, 1), retryable(session, 2), retryable(new_session(), 2)):
        link.ok({"update": c.name, "updates": [INCREMENT], **identity})
    assert c.find_one()["n"] == 3


def test_an_older_number_is_refused(link, c):
    c.insert_one({"_id": 0})
    command, session = {"findAndModify": c.name, **WRITES["findAndModify"]}, new_session()
    link.ok(command | retryable(session, 5))
    assert link.run(command | retryable(session, 4))["code"] == 225
    assert c.find_one()["n"] == 1


def test_a_retry_repeats_the_error_and_not_the_writes_around_it(link, c):
    c.insert_one({"_id": 1})
    command = {"insert": c.name, "documents": numbered(3), "ordered": False}
    command |= retryable(new_session())
    for _ in range(2):
        reply = link.run(command)
        assert (reply["n"], [error["index"] for error in reply["writeErrors"]]) == (2, [1])


def test_a_large_batch_is_applied_once(link, c):
    command = {"insert": c.name, "documents": [{}] * 2500, **retryable(new_session())}
    assert link.ok(command)["n"] == link.ok(command)["n"] == c.count_documents({}) == 2500


def test_a_retry_may_overtake_the_first_attempt(url, c):
    c.insert_one({"_id": 0})
    command = {"update": c.name, "updates": [INCREMENT] * 20, **retryable(new_session())}

    def attempt(_):
        with Link(url) as link:
            return link.ok(command)["nModified"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(attempt, range(4))) == [20] * 4
    assert c.find_one()["n"] == 20


@pytest.mark.slow
def test_writes_and_commits_are_applied_once_across_a_restart(start):
    increment = {"update": "c", "updates": [INCREMENT]}
    write = increment | retryable(new_session())
    transaction = retryable(new_session()) | {"autocommit": False}
    commit = {"commitTransaction": 1, **transaction}
    server = start("--mongo-port", 0, workers=1)
    with Link(server.mongo_url) as link:
        link.ok({"insert": "c", "documents": [{"_id": 0}]})
        link.ok(write)
        link.ok(increment | transaction | {"startTransaction": True})
        link.ok(commit, "admin")
    server.stop()
    with Link(start("--mongo-port", 0, workers=1).mongo_url) as link:
        assert link.ok(write)["nModified"] == 1
        link.ok(commit, "admin")
        assert link.ok({"find": "c"})["cursor"]["firstBatch"] == [{"_id": 0, "n": 2}]


def test_a_write_that_is_turned_away_says_that_it_did_nothing(start):
    server = start("--mongo-port", 0, "--write-queue", 1, workers=1)
    writer = psutil.Process(*server.pids("writer"))
    with ExitStack() as stack:
        links = [stack.enter_context(Link(server.mongo_url)) for _ in range(3)]
        writer.suspend()
        stack.callback(writer.resume)
        for link in links:
            command = {"insert": "c", "documents": [{}], "$db": "test", **retryable(new_session())}
            link.send(op_msg(body(command)))
        ready = select.select([link.socket for link in links], [], [], 20)[0]
        reply = next(link for link in links if link.socket in ready).receive().document
    assert reply["errorLabels"] == ["RetryableWriteError", "NoWritesPerformed"]
