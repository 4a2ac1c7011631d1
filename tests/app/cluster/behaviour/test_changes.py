"""Every node has the same change feed, with the same tokens."""

from itertools import islice

import pytest

from tests.app.cluster.support.spread import pairs, race
from tests.support.answers import ok
from tests.support.feeds import caught_up, events

pytestmark = pytest.mark.cluster


def test_the_newest_token_of_one_node_is_good_on_another(clients, docs):
    for n, (one, other) in enumerate(pairs(clients) * 2):
        ok(one.post(f"{docs}/documents", json={"_id": f"before {n}"}), 201)
        _, token = caught_up(one, docs)
        assert caught_up(other, docs, token)[0] == []
        ok(one.post(f"{docs}/documents", json={"_id": n}), 201)
        assert [change["_id"] for change in caught_up(other, docs, token)[0]] == [n]


def test_a_feed_with_no_token_starts_after_what_was_acknowledged(clients, docs):
    for one, other in pairs(clients):
        ok(one.post(f"{docs}/documents", json={}), 201)
        assert caught_up(one, docs, caught_up(other, docs)[1])[0] == []


@pytest.mark.parametrize("listening", range(3))
def test_a_listener_hears_all_nodes_and_resumes_on_any(nodes, clients, docs, listening):
    def write(number, client):
        for n in range(number, 30, 3):
            ok(client.post(f"{docs}/documents", json={"_id": n}), 201)

    with nodes[listening].connect() as listener, listener.stream("GET", f"{docs}/changes") as feed:
        race(clients, write)
        heard = list(islice((event for event in events(feed.iter_lines()) if event[1]), 30))
    tokens, changes = zip(*heard, strict=True)
    assert sorted(change["_id"] for change in changes) == list(range(30))
    for client in clients:
        assert caught_up(client, docs, tokens[9])[0] == list(changes[10:])
