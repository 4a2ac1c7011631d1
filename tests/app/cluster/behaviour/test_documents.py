"""What one node has acknowledged, every other node reads and builds on."""

import pytest

from tests.app.cluster.support.spread import pairs, race
from tests.support.answers import count, find, ok, pages, refused
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

#: Each way to read a collection, and what its answer says of the greatest `n`.
READS = {
    "get": lambda c, path, n: ok(c.get(f"{path}/documents/{n}"))["n"] == n,
    "list": lambda c, path, n: len(ok(c.get(f"{path}/documents"))["documents"]) == n,
    "find": lambda c, path, n: len(find(c, path)) == n,
    "count": lambda c, path, n: count(c, path) == n,
    "describe": lambda c, path, n: ok(c.get(path))["count"] == n,
    "export": lambda c, path, n: len(c.get(f"{path}/export").text.splitlines()) == n,
    "distinct": lambda c, path, n: (
        n in ok(c.post(f"{path}/distinct", json={"field": "n"}))["values"]
    ),
    "aggregate": lambda c, path, n: (
        len(ok(c.post(f"{path}/aggregate", json={"pipeline": []}))["documents"]) == n
    ),
    "explain": lambda c, path, n: ok(c.post(f"{path}/explain", json={}))["returned"] == n,
    "dry run": lambda c, path, n: (
        ok(c.post(f"{path}/delete", json={"filter": {}, "many": True, "dry_run": True}))
        == {"deleted": n}
    ),
}


@pytest.mark.parametrize("read", READS)
def test_a_write_is_read_at_once_on_another_node(clients, docs, read):
    for n, (writer, reader) in enumerate(pairs(clients) * 2, 1):
        ok(writer.post(f"{docs}/documents", json={"_id": n, "n": n}), 201)
        assert READS[read](reader, docs, n)


def test_a_document_lives_its_life_across_the_nodes(client, docs):
    path = f"{docs}/documents/a"
    for _ in range(3):  # Seven steps, so each round gives each step to another node.
        ok(client.post(f"{docs}/documents", json={"_id": "a", "n": 1}), 201)
        refused(client.post(f"{docs}/documents", json={"_id": "a"}), 409, "duplicate_key")
        assert ok(client.patch(path, json={"$inc": {"n": 1}})) == {"_id": "a", "n": 2}
        ok(client.put(path, json={"m": 1}), 200)
        assert ok(client.get(path)) == {"_id": "a", "m": 1}
        ok(client.delete(path), 204)
        assert client.get(path).status_code == 404


def test_a_local_read_soon_has_the_write(clients, docs):
    written = clients[0].put(f"{docs}/documents/a", json={"n": 1})
    for client in clients:
        local = f"{docs}/documents/a?consistency=local"
        wait_until(lambda: client.get(local).is_success)  # noqa: B023
        assert client.get(local).headers["etag"] == written.headers["etag"]
        refused(client.get(f"{docs}/documents/a?consistency=some"), 400, "bad_parameter")


def test_increments_from_every_node_each_count_once(clients, docs):
    path = f"{docs}/documents/counter"
    ok(clients[0].put(path, json={"n": 0}), 201)

    def increment(_, client):
        return [ok(client.patch(path, json={"$inc": {"n": 1}}))["n"] for _ in range(20)]

    seen = race(clients * 3, increment)
    assert sorted(n for each in seen for n in each) == list(range(1, 181))
    assert [ok(client.get(path))["n"] for client in clients] == [180] * 3


def test_generated_ids_and_times_are_the_same_everywhere(clients, docs):
    stamp = {"filter": {}, "update": {"$currentDate": {"at": True}}, "many": True}
    race(clients, lambda _, client: ok(client.post(f"{docs}/documents", json=[{}] * 200), 201))
    assert ok(clients[1].post(f"{docs}/update", json=stamp))["modified"] == 600
    first, *others = (find(client, docs) for client in clients)
    assert len(first) == 600 and others == [first, first]


def test_an_etag_holds_on_every_node(clients, docs):
    path = f"{docs}/documents/a"
    for n, (one, other) in enumerate(pairs(clients)):
        etag = one.put(path, json={"n": n}).headers["etag"]
        assert other.get(path, headers={"If-None-Match": etag}).status_code == 304
        ok(other.put(path, json={"n": -1}, headers={"If-Match": etag}))
        assert one.get(path, headers={"If-None-Match": etag}).status_code == 200
        refused(one.delete(path, headers={"If-Match": etag}), 412, "precondition_failed")


def test_one_of_rival_conditional_writes_wins(clients, docs):
    path = f"{docs}/documents/a"
    etag = clients[0].put(path, json={}).headers["etag"]
    for turn in range(10):

        def swap(number, client, etag=etag, turn=turn):
            return client.put(path, json={"by": [turn, number]}, headers={"If-Match": etag})

        winner, *losers = sorted(race(clients * 2, swap), key=lambda answer: answer.status_code)
        assert [loser.status_code for loser in losers] == [412] * 5
        assert ok(clients[turn % 3].get(path)) == ok(winner)
        etag = winner.headers["etag"]


def test_an_idempotency_key_raced_on_every_node_is_applied_once(clients, docs):
    for turn in range(10):

        def insert(_, client, key=f"{docs}/{turn}"):
            answer = client.post(f"{docs}/documents", json={}, headers={"Idempotency-Key": key})
            return ok(answer, 201)["_id"], answer.headers["etag"]

        assert len(set(race(clients * 2, insert))) == 1
    assert count(clients[0], docs) == 10


def test_a_dry_run_changes_no_node(clients, docs):
    ok(clients[0].post(f"{docs}/documents", json={"_id": 1, "n": 0}), 201)
    request = {"filter": {}, "update": {"$inc": {"n": 1}}, "dry_run": True}
    for client in clients:
        assert ok(client.post(f"{docs}/update", json=request))["modified"] == 1
    assert [find(client, docs) for client in clients] == [[{"_id": 1, "n": 0}]] * 3


@pytest.mark.parametrize("sort", [{}, {"group": -1}, {"region": 1}], ids=str)
def test_a_cursor_continues_on_any_node(client, clients, create, sort):
    fields = {"group": {"type": "int8"}, "region": {"type": "symbol"}}
    path = create({"fields": fields})

    def insert(number, client):
        for n in range(number, 60, 3):
            record = {"_id": n * 37 % 60, "group": n % 4, "region": f"r{n % 7}"}
            ok(client.post(f"{path}/documents", json=record), 201)

    race(clients, insert)
    ok(client.post(f"{path}/indexes", json={"keys": {"group": 1}}), 201)
    spread = pages(client, path, sort=sort, limit=7)
    assert spread == pages(clients[0], path, sort=sort, limit=7)
    assert sorted(record["_id"] for page in spread for record in page) == list(range(60))
