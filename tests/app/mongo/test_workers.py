"""Every worker serves drivers, and any of them continues what another began."""

import os
import signal
import sys
from contextlib import ExitStack

import pytest
from bson import Int64

from tests.app.mongo.driver import Link, ids, new_session, numbered
from tests.support.server import Server, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spreads connections")
WORKERS = 3


def link_to_each_worker(server, stack):
    links = {}
    while len(links) < WORKERS:
        link = stack.enter_context(Link(server.mongo_url))
        links.setdefault(link.ok({"serverStatus": 1})["pid"], link)
    return links


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("workers") / "d", "--mongo-port", 0, workers=WORKERS) as it:
        yield it


@pytest.fixture
def links(server):
    with ExitStack() as stack:
        yield list(link_to_each_worker(server, stack).values())


def in_transaction():
    return {"lsid": new_session(), "txnNumber": Int64(1), "autocommit": False}


def test_a_cursor_is_continued_on_each_worker_in_turn(links, name):
    links[0].ok({"insert": name, "documents": numbered(8)})
    cursor = links[0].ok({"find": name, "batchSize": 2})["cursor"]
    found = cursor["firstBatch"]
    for link in (links[1], links[2], links[0]):
        more = link.ok({"getMore": cursor["id"], "collection": name, "batchSize": 2})
        found += more["cursor"]["nextBatch"]
    assert ids(found) == list(range(8))


def test_a_cursor_is_counted_and_killed_from_another_worker(links, name):
    def open_cursors():
        return links[2].ok({"serverStatus": 1})["metrics"]["cursor"]["open"]["total"]

    links[0].ok({"insert": name, "documents": numbered(8)})
    before = open_cursors()
    id = links[0].ok({"find": name, "batchSize": 2})["cursor"]["id"]
    assert open_cursors() == before + 1
    reply = links[1].ok({"killCursors": name, "cursors": [id, Int64(7)]})
    assert (reply["cursorsKilled"], reply["cursorsNotFound"]) == ([id], [7])
    assert open_cursors() == before
    assert links[0].run({"getMore": id, "collection": name})["codeName"] == "CursorNotFound"


def test_a_transaction_takes_each_statement_on_another_worker(links, name):
    transaction = in_transaction()
    for number, link in enumerate(links):
        first = {"startTransaction": True} if number == 0 else {}
        link.ok({"insert": name, "documents": [{"_id": number}], **transaction, **first})
    cursor = links[0].ok({"find": name, "batchSize": 1, **transaction})["cursor"]
    more = links[1].ok({"getMore": cursor["id"], "collection": name, **transaction})["cursor"]
    assert ids(cursor["firstBatch"] + more["nextBatch"]) == [0, 1, 2]
    assert links[2].ok({"count": name})["n"] == 0
    links[1].ok({"commitTransaction": 1, **transaction}, "admin")
    assert [link.ok({"count": name})["n"] for link in links] == [3, 3, 3]


@pytest.mark.parametrize("worker", range(WORKERS))
@pytest.mark.parametrize("ending", ["endSessions", "a later write"])
def test_a_transaction_is_ended_from_any_worker(links, name, worker, ending):
    transaction = in_transaction()
    links[0].ok({"insert": name, "documents": [{}], "startTransaction": True, **transaction})
    if ending == "endSessions":
        links[worker].ok({"endSessions": [transaction["lsid"]]}, "admin")
    else:
        later = {"lsid": transaction["lsid"], "txnNumber": Int64(2)}
        links[worker].ok({"insert": "elsewhere", "documents": [{}], **later})
    assert links[0].run({"commitTransaction": 1, **transaction}, "admin")["ok"] == 0
    assert links[0].ok({"count": name})["n"] == 0


def test_a_cursor_is_lost_with_its_worker_and_the_other_connections_go_on(start):
    server = start("--mongo-port", 0, workers=WORKERS)
    with ExitStack() as stack:
        (pid, holder), (_, other), _ = link_to_each_worker(server, stack).items()
        holder.ok({"insert": "c", "documents": numbered(8)})
        id = holder.ok({"find": "c", "batchSize": 2})["cursor"]["id"]
        more = {"getMore": id, "collection": "c", "batchSize": 1}
        other.ok(more)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in server.pids("worker"))
        assert other.run(more)["codeName"] == "CursorNotFound"
        assert other.ok({"count": "c"})["n"] == 8
