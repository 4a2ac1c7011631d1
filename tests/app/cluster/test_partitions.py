"""Histories are linearizable while the network divides three hosts, each with a node and a server."""

import random
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from loadtests.nats import install
from tests.app.cluster.support import porcupine
from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.harness import PATIENCE, Cluster
from tests.app.cluster.support.history import History
from tests.app.cluster.support.network import make_hosts, partitioned, run_isolated
from tests.app.cluster.support.workload import IMPATIENT, SEED
from tests.support.forms import SHORT
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster

#: A NATS server that hears no leader calls an election within this time.
ELECTION_SECONDS = 10
#: A leader that hears no other server steps down within this time.
STEP_DOWN_SECONDS = 21


@contextmanager
def isolated(cluster, host, seconds=STEP_DOWN_SECONDS):
    others = [server for server in cluster.servers if server.host is not host]
    with partitioned(host, [server.host for server in others]):
        assert not any(map(host.reaches, others))
        time.sleep(seconds)
        yield


@contextmanager
def link_cut(cluster, dice):
    """The log's leader loses one other host, for long enough that it calls an election."""
    leader = cluster.log_leader().host
    with partitioned(leader, [dice.choice([h for h in cluster.hosts if h is not leader])]):
        time.sleep(ELECTION_SECONDS)
        yield


def cut_while_the_third_is_behind(cluster, history, dice):
    """Writes need not go on during this fault, but the history must hold."""
    one, other, third = dice.sample(cluster.hosts, 3)
    with ExitStack() as cut:
        with isolated(cluster, third):
            history.advance(30)
            cut.enter_context(partitioned(one, [other]))
        time.sleep(2 * ELECTION_SECONDS)
    wait_until(partial(is_current, cluster), PATIENCE)


def partitions(cluster, history, dice):
    for _ in range(0 if SHORT else 2):
        yield isolated(cluster, cluster.log_leader().host)
        cut_while_the_third_is_behind(cluster, history, dice)
        yield link_cut(cluster, dice)
        yield isolated(cluster, cluster.leading_node().host)
    # A leader that comes back before it has stepped down may be no voter for minutes, so this is last.
    yield isolated(cluster, cluster.log_leader().host, seconds=0)


def is_current(cluster):
    return all(it["current"] for it in cluster.stream()["cluster"]["replicas"])


def check_a_history(folder):
    dice, env = random.Random(SEED), {"LODESTORE_ADMIN_KEY": "the-key-of-the-test"}
    with Cluster(folder, flags=IMPATIENT, env=env, hosts=make_hosts(3)) as cluster:
        with History(cluster) as history:
            history.advance(on=cluster.nodes)
            for fault in partitions(cluster, history, dice):
                history.endure(fault)
        verdict = history.verdict()
        assert verdict == "Ok", verdict
        assert_equal_and_sound(cluster)


def test_histories_are_linearizable_through_partitions(tmp_path):
    # Nothing can be fetched from inside.
    install()
    porcupine.build()
    run_isolated(__name__, tmp_path, seconds=900)


if __name__ == "__main__":
    check_a_history(sys.argv[1])
