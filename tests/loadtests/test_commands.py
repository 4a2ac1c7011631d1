"""The commands of `loadtests` run from end to end, at a tiny scale."""

import json
import re

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from loadtests import publish
from loadtests.bench import choose
from loadtests.clients.chores import CHORES
from loadtests.data import geo
from tests.support.loadtests import (
    needs_linux,
    needs_mongodb,
    needs_mongoimport,
    needs_wrk,
    run_module,
    stub,
)


def run_tiny(work, names, *options):
    tiny = ["--scale", 0.001, "--rounds", 1, "--seconds", 0.1, "--work", work]
    process = run_module("loadtests.bench", *tiny, *options, *names)
    assert process.returncode == 0, process.stdout + process.stderr

    (path,) = (work / "results").iterdir()
    results = json.loads(path.read_text())["results"]
    assert len(results) == len(choose(names))
    return results


@pytest.mark.slow
def test_locust_users_count_a_wrong_answer_as_a_failure():
    def answer(_path, body):
        return 201 if body else 200, {"_id": "192.0.2.0/24", **geo.record("192.0.2.0/24")}

    with stub(answer) as url:
        result = run_module(
            *["locust", "-f", "loadtests/locustfile.py", "Mixed", "--headless", "--json"],
            *["--host", url, "--users", 60, "--spawn-rate", 60, "--run-time", 10],
        )
    stats = json.loads(result.stdout)
    assert {each["name"] for each in stats} == {"write", "get", "lookup"}
    assert all(each["num_failures"] == each["num_requests"] for each in stats)
    assert "not the expected record" in result.stderr
    assert result.returncode != 0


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
        pytest.param(
            ["docs-scan", "index-build", "text-search", "wide-docs"], marks=pytest.mark.long
        ),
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
@pytest.mark.long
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
@pytest.mark.long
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


@pytest.mark.slow
@needs_wrk
@needs_mongodb
@pytest.mark.long
def test_ycsb_and_the_ceilings_run_and_are_published(tmp_path):
    names = ["geo-read:maxminddb", "ceiling", "ycsb:load", "ycsb:d", "ycsb:a", "ycsb:wire-a"]
    results = run_tiny(tmp_path, names)
    assert all(result["ratio"] for result in results)
    for result in results[3:]:
        assert result["written"].keys() == {"lodestore", "mongodb"}
        assert all(result["p999_ms"].values())

    page = "\n".join(publish.drafted(tmp_path, tmp_path / "published").values())
    assert "against numpy" in page
    assert "| `usertable` | 1,000 |" in page
    assert list((tmp_path / "charts").glob("*.svg"))


@pytest.mark.slow
@needs_linux
@pytest.mark.long
def test_the_crowd_sweeps(tmp_path):
    options = ["--side", "lodestore", "--scale", 0.0001, "--seconds", 2, "--work", tmp_path]
    result = run_module("loadtests.crowd", "--sweep", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| Writer | Lodestore | 1 | 1 |" in publish.drafted(tmp_path, tmp_path)["crowds"]
    assert (tmp_path / "latency.svg").exists()


@pytest.mark.slow
@needs_wrk
@pytest.mark.long
def test_costs_are_measured_in_each_setting(tmp_path):
    options = ["--scale", 0.001, "--seconds", 0.05, "--no-cap", "--work", tmp_path]
    result = run_module("loadtests.costs", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| Two workers, scale 0.001 |" in publish.drafted(tmp_path, tmp_path)["costs"]


@pytest.mark.slow
@needs_linux
@pytest.mark.long
def test_every_client_of_the_soak_takes_steps(tmp_path):
    done = run_module("loadtests.soak", "--minutes", 0.4, "--records", 1000, "--work", tmp_path)
    assert done.returncode == 0 or "did not level off" in done.stderr, done.stderr
    steps = publish.drafted(tmp_path, tmp_path)["soak"].splitlines()[-1]
    assert all(re.search(f"{name} [1-9]", steps) for name in CHORES)
