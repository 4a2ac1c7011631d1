"""The load tests notice what they should, and run from end to end at a tiny scale."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network
from itertools import count
from types import SimpleNamespace

import httpx
import psutil
import pytest
from pydantic import ValidationError

from loadtests import HarnessError, calls, generated, geo, report, sides, tools, wrk
from loadtests.answers import check_answers
from loadtests.bench import choose
from loadtests.client import Client
from loadtests.driver import Outcome, as_round, drive
from loadtests.peer.records import geo_document
from loadtests.rounds import Result
from loadtests.trials.wire import check_outcomes
from loadtests.workloads import WORKLOADS
from loadtests.wrk import Request, Round

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
needs_wrk = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("wrk") or len(os.sched_getaffinity(0)) < 2,
    reason="needs wrk and two cores, on Linux",
)
needs_mongodb = pytest.mark.skipif(
    not tools.programs(sides.MONGODB).is_dir(),
    reason=f"needs MongoDB: python -m loadtests.tools {sides.MONGODB}",
)
needs_mongoimport = pytest.mark.skipif(
    not tools.programs(sides.MONGO_TOOLS).is_dir(),
    reason=f"needs mongoimport: python -m loadtests.tools {sides.MONGO_TOOLS}",
)


@contextmanager
def stub(answer):
    """Serve `answer(path, body) -> (status, content)`, and yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(self.path, body)
            encoded = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(encoded)))
            self.end_headers()
            self.wfile.write(encoded)

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_module(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=tools.CHECKOUT, capture_output=True, text=True)


def run_tiny(work, names, *options):
    tiny = ["--scale", 0.001, "--rounds", 1, "--seconds", 0.1, "--work", work]
    process = run_module("loadtests.bench", *tiny, *options, *names)
    assert process.returncode == 0, process.stdout + process.stderr

    (path,) = (work / "results").iterdir()
    results = json.loads(path.read_text())["results"]
    assert len(results) == len(choose(names))
    return results


def test_generated_documents_have_the_stated_shapes():
    wide = generated.wide(1)
    assert len(wide) == 1 + 1_000
    assert len(json.dumps(wide, separators=(",", ":"))) == pytest.approx(16_000, rel=0.02)

    files = [generated.file(number) for number in range(10_000)]
    assert {len(file["path"]) for file in files} == set(range(32, 129))
    assert {file["server_id"] for file in files} == set(range(33))
    assert sum(file["deleted"] for file in files) == pytest.approx(100, rel=0.3)
    assert len({file["last_updated"] for file in files}) == len(files)


def test_each_generated_address_has_its_own_network_as_longest_prefix():
    spare = [geo.spare_network(lap * geo.BLOCKS + n) for lap in (0, 7) for n in range(200)]
    texts = [*map(geo.network, range(200)), *spare]
    networks = [ip_network(text) for text in texts]
    assert [str(network) for network in networks] == texts
    assert len(set(networks)) == len(networks)

    depths = set()
    for number in range(200):
        address = ip_address(geo.address(number))
        holders = [network for network in networks if address in network]
        assert max(holders, key=lambda network: network.prefixlen) == networks[number]
        depths.add(len(holders))
    assert depths == {1, 2}


@pytest.mark.parametrize(
    "change",
    [
        {"cidr": "192.0.2.1/24"},
        {"position": {"lat": 91, "lon": 0}},
        {"radius": "1"},
        {"country_code": "USA"},
        {"software_source_version": "0.0.65536"},
        {"colour": "red"},
    ],
)
def test_the_peer_validates_records(change):
    record = geo.record("192.0.2.0/24")
    assert geo_document(json.dumps(record).encode())["_id"] == "192.0.2.0/24"
    with pytest.raises(ValidationError):
        geo_document(json.dumps(record | change).encode())


@pytest.mark.slow
@needs_mongodb
def test_the_peer_finds_the_longest_prefix(tmp_path):
    with sides.Peer(tmp_path) as peer:

        def post(cidr):
            return peer.http.post("/v1/collections/geo/documents", json={"cidr": cidr}).status_code

        def lookup(address):
            return peer.http.get(f"/v1/collections/geo/lookup/{address}").json().get("_id")

        networks = ["10.0.0.0/8", "10.1.2.0/23", "10.1.2.3/32", "2001:db8::/32"]
        assert [post(cidr) for cidr in [*networks, networks[0]]] == [201, 201, 201, 201, 409]
        addresses = ["10.9.9.9", "10.1.3.3", "10.1.2.3", "2001:db8::1", "11.0.0.0"]
        assert [lookup(address) for address in addresses] == [*networks, None]


def test_a_debug_build_of_mongodb_is_refused():
    with pytest.raises(HarnessError, match="debug build"):
        sides.release_version({"version": "8.0.4", "debug": True})


def test_a_missing_installer_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "CHECKOUT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HarnessError, match="micromamba, mamba or conda"):
        tools.install(sides.MONGODB)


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


@pytest.mark.parametrize(
    ("answers", "agree"),
    [
        ([[{"a": 1}], [{"a": 1}]], True),
        ([[{"a": 1}], [{"a": 2}]], False),
        ([1, calls.MissError()], False),
        ([calls.MissError()], False),
    ],
)
def test_calls_must_succeed_and_agree(answers, agree):
    outcomes = {f"side {n}": [Outcome(0, 0, 1), Outcome(a, 1, 2)] for n, a in enumerate(answers)}
    assert (check_outcomes(outcomes) == []) == agree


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


def test_a_ratio_is_of_medians_and_a_failure_withholds_it():
    def result(failures):
        rates = {"lodestore": [900, 400, 300], "mongodb": [100, 100, 100]}
        rounds = {side: [Round(n, n, 0, 1) for n in each] for side, each in rates.items()}
        return Result(rounds, failures)

    expected = "geo-read get 400 ±75% 100 ± 0% 4.00x 8x 15x misses now by 50%"
    assert report.row(WORKLOADS[0], result([])).split() == expected.split()
    assert result(["an error"]).ratio is None
    assert "FAILED" in report.row(WORKLOADS[0], result(["an error"]))


@pytest.mark.slow
def test_locust_users_count_a_wrong_answer_as_a_failure():
    def answer(_path, body):
        return 201 if body else 200, {"_id": "192.0.2.0/24", **geo.record("192.0.2.0/24")}

    with stub(answer) as url:
        result = run_module(
            *["locust", "-f", "loadtests/locustfile.py", "Mixed", "--headless", "--json"],
            *["--host", url, "--users", 60, "--spawn-rate", 60, "--run-time", 2],
        )
    stats = json.loads(result.stdout)
    assert {each["name"] for each in stats} == {"write", "get", "lookup"}
    assert all(each["num_failures"] == each["num_requests"] for each in stats)
    assert "not the expected record" in result.stderr
    assert result.returncode != 0


@needs_linux
def test_a_paused_side_is_stopped_whole_and_leaves_nothing_behind(tmp_path):
    with sides.Lodestore(tmp_path) as side:
        family = side.programs[0].family()
        side.pause()
        deadline = time.monotonic() + 30
        while {process.status() for process in family} != {psutil.STATUS_STOPPED}:
            assert time.monotonic() < deadline
    assert len(family) > 1
    assert psutil.wait_procs(family, timeout=30)[1] == []


@pytest.mark.slow
@needs_wrk
def test_one_side_runs_alone(tmp_path):
    (result,) = run_tiny(tmp_path, ["geo-write"], "--only", "lodestore")
    assert result["ratio"] is None


@pytest.mark.slow
@needs_wrk
@needs_mongodb
@pytest.mark.parametrize(
    "names",
    [
        ["geo-read", "geo-write", "geo-crowd", "geo-single", "geo-scan:count"],
        ["docs-scan", "wide-docs"],
        pytest.param(["geo-import"], marks=needs_mongoimport),
    ],
    ids=["geo", "documents", "import"],
)
def test_both_sides_run_and_agree(tmp_path, names):
    assert all(result["ratio"] for result in run_tiny(tmp_path, names))


@pytest.mark.slow
@needs_wrk
@needs_mongodb
def test_the_peer_serves_indexes_and_pipelines(tmp_path):
    names = ["geo-scan:group", "files-count", "files-mixed", "uri-insert", "uri-range", "skew"]
    results = run_tiny(tmp_path, names, "--only", "mongodb")
    notes = {result["name"]: " ".join(result["notes"]) for result in results}
    assert "slowest read" in notes["files-mixed"]
    assert "40 of 40" in notes["skew"]


@pytest.mark.slow
@needs_linux
def test_the_crowd_runs(tmp_path):
    result = run_module("loadtests.crowd", "--scale", 0.005, "--seconds", 2, "--work", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(" 0 failures") == 2
    assert "MB private" in result.stdout
