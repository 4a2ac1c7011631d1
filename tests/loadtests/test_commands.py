"""The load tests notice what they should, and run from end to end at a tiny scale."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network
from itertools import count, groupby
from types import SimpleNamespace

import httpx
import psutil
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet
from pydantic import ValidationError

from loadtests import HarnessError, publish, tools
from loadtests.bench import choose
from loadtests.clients import calls, wrk, ycsb
from loadtests.clients.answers import check_answers
from loadtests.clients.client import Client
from loadtests.clients.driver import Outcome, as_round, drive
from loadtests.clients.traffic import Draw
from loadtests.clients.wrk import Request, Round
from loadtests.data import generated, geo
from loadtests.harness import cgroups, sides
from loadtests.peer.records import geo_document
from loadtests.reporting import charts, report
from loadtests.workloads.catalogue import WORKLOADS
from loadtests.workloads.rounds import Method, Result, take_turns
from loadtests.workloads.trials.wire import check_outcomes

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

    expected = "geo-read get 400 ±75% 100 ± 0% 4.00x"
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
    for result in run_tiny(tmp_path, names):
        assert result["ratio"] or "third core" in result["notes"][0]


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


@pytest.mark.slow
@needs_linux
def test_a_vendors_file_is_imported_compared_and_served_to_a_crowd(tmp_path):
    writer = MMDBWriter(ip_version=4)
    for number in range(200):
        place = {"country_code": "NL", "city": f"c{number}", "latitude": 1.5, "longitude": 2.5}
        writer.insert_network(IPSet([f"10.{number}.0.0/16"]), place)
    writer.to_db_file(str(tmp_path / "city.mmdb"))
    options = ["--lookups", 100, "--users", 20, "--seconds", 2, "--work", tmp_path]
    result = run_module("loadtests.realdata", tmp_path / "city.mmdb", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " 0 differ" in result.stdout and " 0 failures" in result.stdout


def test_ycsb_has_its_stated_records_and_mixes():
    record = ycsb.ycsb_record(1)
    assert [len(record[name]) for name in ycsb.FIELDS] == [100] * 10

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
        stored = [ycsb.key(number) for number in range(draw.size + draw.added)]
        draw.acknowledge()
        operations = draw.sample(ycsb.D.choose, 2_000)
        reads = Counter(each.key for each in operations if isinstance(each, ycsb.Read))
        assert reads.keys() <= set(stored)
        assert reads.most_common(1)[0][0] == stored[-1]


def test_no_data_set_is_loaded_twice():
    loads = [name for name, _ in groupby(each.trial.dataset.collection for each in WORKLOADS)]
    assert len(loads) == len(set(loads))


def test_a_full_load_generator_is_named():
    def turn(_share):
        return {
            "lodestore": Round(9, 9, 0, 1, load_seconds=0.97),
            "mongodb": Round(3, 3, 0, 1, load_seconds=0.3),
        }

    (note,) = take_turns([turn], rounds=1).notes
    assert note.startswith("lodestore: limited by the load generator")


@needs_linux
def test_the_latest_full_result_of_each_case_is_published(tmp_path):
    def save(name, workload, rate, rounds=3, scale=1, ran=("lodestore", "mongodb")):
        record = report.Record(tmp_path / "results", Method(rounds, 1, scale, 0))
        record.path = record.path.with_stem(name)
        series = {side: [Round(n, n, 0, 1)] for side, n in zip(ran, (rate, 100), strict=False)}
        versions = [SimpleNamespace(name=side, version="1") for side in ran]
        record.add(report.entry(workload, Result(series)), versions)

    save("1", WORKLOADS[0], 200)
    save("2", WORKLOADS[0], 300)
    save("3", WORKLOADS[0], 400, rounds=1)
    save("4", WORKLOADS[0], 500, ran=["lodestore"])
    save("5", WORKLOADS[1], 600, scale=0.25)
    page = "\n".join(publish.publish(tmp_path, tmp_path / "one"))
    assert "| `geo-read` get | 300 ±0% | 100 ±0% |" in page
    assert "| `geo-read` lookup, scale 0.25 | 600 ±0% |" in page

    list(publish.publish(tmp_path, tmp_path / "two"))
    assert (tmp_path / "one/ratios.svg").read_bytes() == (tmp_path / "two/ratios.svg").read_bytes()


def test_the_latency_chart_shows_failures(tmp_path):
    point = {"side": "mongodb", "user": "Writer", "users": 100, "arrived": 98, "failures": 7}
    charts.latencies([point | {"median_ms": 0, "p99_ms": 900}], tmp_path / "chart.svg")
    assert "7 failed, 2 absent" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("membership", "folder", "limit"),
    [
        ("4:memory:/own\n0::/\n", "memory/own", "memory.limit_in_bytes"),
        ("0::/own\n", "own", "memory.max"),
    ],
    ids=["v1", "v2"],
)
def test_a_cap_is_a_child_group_that_is_always_removed(
    monkeypatch, tmp_path, membership, folder, limit
):
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    # The kernel removes a group's files with it.
    monkeypatch.setattr(type(tmp_path), "rmdir", lambda path: shutil.rmtree(path))
    cgroups.MEMBERSHIP.write_text(membership)
    with pytest.raises(HarnessError, match="cap memory"), cgroups.capped(1000, ["side"]):
        pass

    own = tmp_path / folder
    own.mkdir(parents=True)
    (own / "cgroup.subtree_control").write_text("")
    (own / "cgroup.procs").write_text(str(os.getpid()))
    with pytest.raises(KeyboardInterrupt), cgroups.capped(1000, ["side"]) as groups:
        assert groups["side"].folder.parent == own
        assert (groups["side"].folder / limit).read_text() == "1000"
        raise KeyboardInterrupt
    assert not any(path.is_dir() for path in own.iterdir())


@pytest.mark.slow
@needs_wrk
@needs_mongodb
def test_ycsb_and_the_ceilings_run_and_are_published(tmp_path):
    names = ["geo-read:maxminddb", "ceiling", "ycsb:load", "ycsb:d", "ycsb:a", "ycsb:wire-a"]
    results = run_tiny(tmp_path, names)
    assert all(result["ratio"] for result in results)
    for result in results[3:]:
        assert result["written"].keys() == {"lodestore", "mongodb"}
        assert all(result["p999_ms"].values())

    page = "\n".join(publish.publish(tmp_path, tmp_path / "published"))
    assert "against numpy" in page
    assert "| `usertable` | MongoDB | 1,000 |" in page
    assert list((tmp_path / "charts").glob("*.svg"))


@pytest.mark.slow
@needs_linux
def test_the_crowd_sweeps(tmp_path):
    options = ["--side", "lodestore", "--scale", 0.0001, "--seconds", 2, "--work", tmp_path]
    result = run_module("loadtests.crowd", "--sweep", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| Writer | Lodestore | 1 | 1 |" in "\n".join(publish.publish(tmp_path, tmp_path))
    assert (tmp_path / "latency.svg").exists()
