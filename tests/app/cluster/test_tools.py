"""`make cluster`, the cluster benchmarks and the failover timer, each at a tiny scale."""

import json
import re
import signal
import sys
from types import SimpleNamespace

import httpx
import psutil
import pytest
from pymongo import MongoClient
from pymongo.errors import AutoReconnect

from loadtests import HarnessError, failover, nats, tools
from loadtests.bench import choose
from loadtests.harness.processes import running
from loadtests.harness.replicated import ReplicaSet
from tests.app.cluster.support.harness import PATIENCE, free_port
from tests.support.answers import ok
from tests.support.loadtests import needs_linux, needs_mongodb, needs_wrk, run_module
from tests.support.server import environment, has_ended, wait_until


class Outage:
    """A collection that refuses three writes once it is struck. The clock moves by its writes."""

    def __init__(self, forgets):
        self.now, self.refusals, self.stored, self.forgets = 0, 0, [], forgets

    def strike(self):
        self.refusals = 3

    def insert_one(self, document):
        self.now += 1
        if self.refusals:
            self.refusals -= 1
            raise AutoReconnect
        self.stored.append(document)

    def find(self):
        return self.stored[self.forgets :]


def measure_outage(monkeypatch, forgets=0):
    outage = Outage(forgets)
    clock = SimpleNamespace(monotonic=lambda: outage.now, sleep=lambda _: None)
    monkeypatch.setattr(failover, "time", clock)
    monkeypatch.setattr(
        failover, "Timer", lambda _, strike: SimpleNamespace(start=strike, cancel=lambda: None)
    )
    return failover.measure(outage, outage.strike, seconds=2)


def test_a_stall_spans_the_writes_that_failed(monkeypatch):
    assert measure_outage(monkeypatch) == failover.Stall(seconds=4, errors=3)


def test_a_lost_write_withholds_the_stall(monkeypatch):
    with pytest.raises(HarnessError, match="were lost: 1 of"):
        measure_outage(monkeypatch, forgets=1)


def test_the_cluster_runs_the_write_workloads():
    assert {each.name for each in choose([], cluster=True)} == {"geo-write", "wide-docs"}


def test_a_failed_build_leaves_no_server_behind(monkeypatch, tmp_path):
    go = tmp_path / "go"
    go.write_text('#!/bin/sh\necho half > "$GOBIN/nats-server"\nexit 1\n')
    go.chmod(0o700)
    monkeypatch.setattr(tools, "CHECKOUT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HarnessError, match="could not build"):
        nats.install()
    assert not list(tmp_path.rglob("nats-server"))


@pytest.mark.cluster
def test_make_cluster_serves_on_three_ports_and_stops_whole(tmp_path):
    # Three nodes, three NATS servers, and the routes between those, which are 2,000 above.
    port = free_port(*range(1, 6), *range(2003, 2006))
    nats_port = port + 3
    arguments = ["loadtests.cluster", "--data", tmp_path / "cluster"]
    arguments += ["--port", str(port), "--nats-port", str(nats_port)]
    nats.install()
    with (
        running(
            [sys.executable, "-m", *arguments],
            tmp_path / "output",
            environment=environment(),
            folder=tools.CHECKOUT,
        ) as launcher,
        httpx.Client(trust_env=False, timeout=PATIENCE) as http,
    ):
        ready = "The cluster is ready"
        wait_until(lambda: launcher.check_alive() or ready in launcher.last_output(), PATIENCE)
        notes = [f"http://127.0.0.1:{port + n}/v1/collections/notes" for n in range(3)]
        ok(http.put(notes[0], json={}), 201)
        ok(http.post(f"{notes[1]}/documents", json={"_id": "a"}), 201)
        ok(http.get(f"{notes[2]}/documents/a"))
        assert "may be in use" in run_module(*arguments).stderr

        family = launcher.family()
        psutil.Process(int(re.search(r"nats-1 is process (\d+)", launcher.last_output())[1])).kill()
        wait_until(lambda: "nats-1 has ended" in launcher.last_output())
        launcher.process.send_signal(signal.SIGINT)
        assert launcher.process.wait(PATIENCE) == 0
        wait_until(lambda: all(map(has_ended, family)))


@pytest.mark.cluster
@needs_linux
def test_failover_is_timed(tmp_path):
    tiny = ["--runs", 1, "--seconds", 0.2, "--work", tmp_path]
    done = run_module("loadtests.failover", "leading-node", *tiny)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| `leading-node` \| (\d+\.\d) \| \1 \|", done.stdout, re.MULTILINE)


@pytest.mark.cluster
@needs_wrk
@pytest.mark.long
def test_the_benchmarks_run_on_three_nodes(tmp_path):
    tiny = ["--scale", 0.001, "--rounds", 1, "--seconds", 0.1, "--work", tmp_path]
    names = ["geo-write", "wide-docs:inc", "wide-docs:wire-inc"]
    done = run_module("loadtests.bench", "--cluster", "--only", "lodestore", *tiny, *names)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = (tmp_path / "cluster-results").iterdir()
    saved = json.loads(path.read_text())
    assert "NATS" in saved["versions"]["lodestore"]
    assert [result["rates"].keys() for result in saved["results"]] == [{"lodestore"}] * len(names)


@pytest.mark.slow
@needs_linux
@needs_mongodb
@pytest.mark.long
def test_the_replica_set_acknowledges_only_what_a_majority_has_journalled(tmp_path):
    with ReplicaSet(tmp_path) as side, MongoClient(side.wire_url) as client:
        concern = {"w": "majority", "j": True}
        assert client.write_concern.document == concern
        database = client[side.database]
        database.command("profile", 2)
        side.call("POST", "notes/documents", {"_id": "a"})
        seen = database.system.profile.find_one({"command.insert": "notes"})
        assert seen["command"]["writeConcern"] == concern
        assert client.admin.command("replSetGetStatus")["writeMajorityCount"] == 2
