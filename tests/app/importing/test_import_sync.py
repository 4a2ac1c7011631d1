"""`mode=sync`, `dry_run` and `max_shrink`."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.answers import count, metric, ok, refused
from tests.support.feeds import caught_up
from tests.support.importing import MANY, ndjson, numbered, send, stored

KINDS = ("added", "changed", "unchanged", "removed")


def test_sync_writes_only_the_differences(client, docs):
    dice, before = random.Random(0), numbered(MANY, v=0)
    after = [
        each | {"v": (dice.random() < 0.01 and 1.0) or 0} for each in before if dice.random() < 0.97
    ]
    after += [{"_id": -1}, {"_id": "last"}]
    ok(send(client, docs, ndjson(before)))
    token = caught_up(client, docs)[1]
    changed = sum(each.get("v") == 1 for each in after)
    expected = [2, changed, len(after) - changed - 2, MANY + 2 - len(after)]
    for is_dry in (True, False):
        answer = ok(send(client, docs, ndjson(after), mode="sync", dry_run=is_dry))
        assert [answer[kind] for kind in KINDS] == expected and answer["imported"] == len(after)
    assert stored(client, docs) == sorted(after, key=lambda d: (d["_id"] == "last", d["_id"]))
    operations = [event["op"] for event in caught_up(client, docs, token)[0]]
    assert [operations.count(op) for op in ("insert", "update", "delete")] == [
        2,
        changed,
        expected[3],
    ]


def test_no_lookup_misses_while_networks_are_split_and_joined(server, client, geo):
    whole = "".join(f"10.{n >> 7}.{n % 128 * 2}.0/23,US\n" for n in range(MANY))
    halves = "".join(f"10.{n >> 8}.{n % 256}.0/24,US\n" for n in range(2 * MANY))
    ips = [f"10.{n >> 8}.{n % 256}.1" for n in range(0, 2 * MANY, 97)]
    ok(send(client, geo, whole))
    with ThreadPoolExecutor() as pool, server.connect() as other:
        for text in (halves, whole):
            syncing = pool.submit(send, other, geo, text, mode="sync")
            while not syncing.done():
                assert all(ok(client.post(f"{geo}/lookup", json={"ips": ips}))["documents"])
            assert ok(syncing.result())["unchanged"] == 0


def test_sync_moves_unique_values_between_records(client, docs):
    ok(client.post(f"{docs}/indexes", json={"keys": {"u": 1}, "unique": True}), 201)
    ok(send(client, docs, "_id,u\n1,a\n2,b\n3,c\n"))
    refused(send(client, docs, "_id,u\n1,a\n2,a\n", mode="sync"), 409, "duplicate_key")
    assert (
        ok(send(client, docs, "_id,u\n1,b\n2,b\n3,c\n", mode="sync", on_error="skip"))["skipped"]
        == 1
    )
    assert count(client, docs) == 3
    ok(send(client, docs, "_id,u\n1,b\n2,a\n4,c\n", mode="sync"))
    assert stored(client, docs) == [
        {"_id": 1, "u": "b"},
        {"_id": 2, "u": "a"},
        {"_id": 4, "u": "c"},
    ]


@pytest.mark.parametrize("is_dry", [False, True])
@pytest.mark.parametrize("mode", ["replace", "sync"])
def test_max_shrink_refuses_a_file_that_was_cut_short(client, docs, mode, is_dry):
    ok(send(client, docs, ndjson(numbered(100))))
    options = {"mode": mode, "max_shrink": 0.2, "dry_run": is_dry}
    refused(send(client, docs, ndjson(numbered(79)), **options), 422, "would_shrink")
    assert count(client, docs) == 100
    assert ok(send(client, docs, ndjson(numbered(80)), **options))["imported"] == 80


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("upsert", [6, 1, 0, 0]), ("insert", [6, 0, 0, 0]), ("replace", [6, 1, 0, 1])],
)
def test_a_dry_run_stores_nothing_and_shows_the_first_records(start, mode, expected):
    client, path = start(workers=1).client, "/v1/collections/c"
    ok(send(client, path, "_id,v\n0,old\n1,old\n"))
    revision, table = (
        metric(client, "revision"),
        "_id,v\n" + "".join(f"{7 - n},x\n" for n in range(7)),
    )
    answer = ok(send(client, path, table, mode=mode, dry_run=True, on_error="skip"))
    assert [answer[kind] for kind in KINDS] == expected
    assert answer["sample"] == [{"_id": n, "v": "x"} for n in range(7, 2, -1)]
    assert metric(client, "revision") == revision


def test_sync_needs_the_admin_role_and_max_shrink_needs_its_mode(start):
    server, path = start(env={"LODESTORE_WRITE_KEY": "w"}, workers=1), "/v1/collections/c"
    assert send(server.connect("w"), path, "{}", mode="sync").status_code == 403
    refused(send(server.connect("w"), path, "{}", max_shrink=0.5), 400, "bad_parameter")
