"""Transactions from several nodes are serializable."""

import pytest

from tests.app.cluster.support.spread import pairs, race
from tests.support.answers import find, ok, transact

pytestmark = pytest.mark.cluster


def test_transfers_from_every_node_keep_the_total(clients, docs, create):
    ledger = create()
    ok(clients[0].post(f"{docs}/documents", json=[{"_id": n, "n": 10} for n in range(3)]), 201)

    def transfer(number, client):
        source, made = {"_id": number % 2, "n": {"$gte": 1}}, 0
        for _ in range(12):
            update = {"op": "update", "collection": docs}
            response = transact(
                client,
                {**update, "id": 2, "update": {"$inc": {"n": 1}}},
                {"op": "insert", "collection": ledger, "document": {}},
                {**update, "filter": source, "update": {"$inc": {"n": -1}}, "expect": 1},
            )
            assert response.status_code in (200, 409), response.text
            made += response.is_success
            assert sum(account["n"] for account in find(client, docs)) == 30
        return made

    assert sum(race(clients * 2, transfer)) == 20
    for client in clients:
        assert [account["n"] for account in find(client, docs)] == [0, 0, 30]
        assert len(find(client, ledger)) == 20


def test_rivals_on_different_documents_cannot_both_pass_a_check(clients, docs):
    for turn in range(10):

        def book(_, client, slot={"slot": turn}):  # noqa: B006
            free = {"op": "find", "collection": docs, "filter": slot, "expect": 0}
            insert = {"op": "insert", "collection": docs, "document": slot}
            return transact(client, free, insert).status_code

        assert sorted(race(clients, book)) == [200, 409, 409]


def test_a_transaction_that_only_reads_is_current(clients, docs):
    for n, (one, other) in enumerate(pairs(clients)):
        ok(one.post(f"{docs}_{n}/documents", json={"_id": n}), 201)
        answer = transact(other, {"op": "get", "collection": f"{docs}_{n}", "id": n})
        assert ok(answer) == {"results": [{"_id": n}]}
