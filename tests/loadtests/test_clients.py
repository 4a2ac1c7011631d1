"""The clients send the stated requests once each, and notice errors and differing answers."""

import os
import time
from collections import Counter
from contextlib import nullcontext
from itertools import count
from types import SimpleNamespace

import httpx
import pytest

from loadtests.clients import calls, wrk, ycsb
from loadtests.clients.answers import check_answers
from loadtests.clients.client import Client
from loadtests.clients.driver import as_round, drive
from loadtests.clients.traffic import Draw
from loadtests.clients.wrk import Request
from loadtests.data import usertable
from loadtests.harness import sides
from tests.support.loadtests import needs_linux, needs_mongodb, needs_wrk, stub


@pytest.mark.slow
@needs_wrk
@pytest.mark.parametrize("connections", [1, wrk.CROWD + 1])
def test_wrk_sends_each_request_once_and_counts_refusals(connections):
    requests = [Request("POST", f"/{n}", b'{"n": %d}' % n) for n in range(20)]
    seen = []

    def answer(path, body):
        seen.append(Request("POST", path, body))
        return 409 if path == "/7" else 201, {}

    with stub(answer) as url:
        timed = wrk.replay(requests, url, headers={}, connections=connections, seconds=60)
    assert sorted(seen) == sorted(requests)
    assert (timed.answers, timed.errors) == (20, 1)


@pytest.mark.slow
@needs_wrk
def test_wrk_waits_for_requests_in_flight_at_the_deadline():
    requests = [Request("GET", "/")] * 100
    seen = []

    def answer(path, _body):
        seen.append(path)
        time.sleep(0.3)
        return 200, {}

    with stub(answer) as url:
        timed = wrk.replay(requests, url, headers={}, connections=4, seconds=0.2)
    assert 0 < len(seen) <= 4
    assert (timed.answers, timed.errors) == (len(seen), 0)


@pytest.mark.slow
@needs_wrk
def test_a_client_resumes_where_its_last_round_stopped():
    seen = []

    def answer(path, _body):
        seen.append(path)
        return 200, {}

    with stub(answer) as url:
        requests = (Request("GET", f"/{n}") for n in count())
        client = Client(
            SimpleNamespace(url=url, headers={}), requests, min(os.sched_getaffinity(0))
        )
        answers = sum(client.send_for(0.1).answers for _ in range(3))
    assert seen == [f"/{n}" for n in range(answers)]


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ((200, b'{"a": 1, "b": 2}'), (200, b'{"b":2,"a":1}'), True),
        ((200, b'{"a": 1}'), (200, b'{"a": 2}'), False),
        ((200, b'{"a": [1]}'), (200, b'{"a": [1, 2]}'), False),
        ((200, b'{"a": [0.3]}'), (200, b'{"a": [0.30000000000000004]}'), True),
        ((200, b'{"a": [0.3]}'), (200, b'{"a": [0.3001]}'), False),
        ((200, b'{"documents": [], "next": "x"}'), (200, b'{"documents": []}'), True),
        ((204, b""), (204, b""), True),
        ((200, b""), (200, b'{"a": 1}'), False),
        ((404, b"{}"), (404, b"{}"), False),
    ],
)
def test_answers_must_succeed_and_agree(first, second, agree):
    def side(name, status, body):
        transport = httpx.MockTransport(lambda _request: httpx.Response(status, content=body))
        http = httpx.Client(transport=transport, base_url="http://127.0.0.1")
        return SimpleNamespace(name=name, awake=nullcontext, http=http)

    both = [side("one", *first), side("two", *second)]
    failures = check_answers(both, [Request("GET", "/")], tolerance=1e-9)
    assert (failures == []) == agree


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize(
    "kind", [sides.Lodestore, pytest.param(sides.Peer, marks=needs_mongodb)], ids=sides.SIDES
)
def test_the_driver_makes_each_call_once_and_counts_errors(tmp_path, kind):
    cores = os.sched_getaffinity(0)
    script = [calls.Call(calls.insert, ({"_id": n},)) for n in [*range(40), 0]]
    script += [
        calls.Call(calls.update, (99, {"$set": {"a": 1}})),
        calls.Call(calls.delete, (99,)),
        calls.Call(lambda held: (held.write_concern.document, os.sched_getaffinity(0)), ()),
    ]
    with kind(tmp_path) as side:
        outcomes = drive(side, "driven", script, min(cores), clients=4)
        assert side.call("POST", "driven/count", {"filter": {}})["count"] == 40

    assert [each.answer for each in outcomes[1:40]] == list(range(1, 40))
    assert outcomes[-1].answer == ({"j": True}, {min(cores)})
    assert os.sched_getaffinity(0) == cores
    timed = as_round(outcomes)
    assert (timed.answers, timed.errors) == (44, 3)


def test_ycsb_has_its_stated_records_and_mixes():
    record = usertable.ycsb_record(1)
    assert [len(record[name]) for name in usertable.FIELDS] == [100] * 10

    for mix, kind, share in [
        (ycsb.A, ycsb.Update, 0.5),
        (ycsb.B, ycsb.Update, 0.05),
        (ycsb.C, ycsb.Read, 1),
        (ycsb.D, ycsb.Insert, 0.05),
    ]:
        kinds = Counter(map(type, Draw("any", 1_000).sample(mix.choose, 10_000)))
        assert kinds[kind] == pytest.approx(10_000 * share, rel=0.15)

    ranks = Counter(Draw("any", 1_000).sample(ycsb.rank, 50_000))
    assert ranks[0] / ranks[9] == pytest.approx(10**0.99, rel=0.15)


def test_ycsb_d_favours_the_latest_record_that_is_surely_stored():
    draw = Draw("any", 1_000)
    for _ in range(2):
        stored = [usertable.key(number) for number in range(draw.size + draw.added)]
        draw.acknowledge()
        operations = draw.sample(ycsb.D.choose, 2_000)
        reads = Counter(each.key for each in operations if isinstance(each, ycsb.Read))
        assert reads.keys() <= set(stored)
        assert reads.most_common(1)[0][0] == stored[-1]
