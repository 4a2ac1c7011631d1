"""Histories are linearizable while the network divides three hosts, each with a node and a server."""

import random
import sys
import time
from contextlib import contextmanager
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


@contextmanager
def isolated(cluster, host):
    others = [server for server in cluster.servers if server.host is not host]
    with partitioned(host, [server.host for server in others]):
        assert not any(map(host.reaches, others))
        yield


def link_cut(cluster, dice):
    """The log's leader loses one other host. The third still reaches both."""
    leader = cluster.log_leader().host
    return partitioned(leader, [dice.choice([h for h in cluster.hosts if h is not leader])])


def partitions(cluster, dice):
    yield isolated(cluster, cluster.log_leader().host)
    if not SHORT:
        # The host that was isolated is still behind, so writes need not go on until this has ended.
        with link_cut(cluster, dice):
            time.sleep(20)
        wait_until(partial(is_current, cluster), PATIENCE)
        yield link_cut(cluster, dice)
        yield isolated(cluster, cluster.leading_node().host)


def is_current(cluster):
    return all(it["current"] for it in cluster.stream()["cluster"]["replicas"])


def check_a_history(folder):
    dice, env = random.Random(SEED), {"LODESTORE_ADMIN_KEY": "the-key-of-the-test"}
    with Cluster(folder, flags=IMPATIENT, env=env, hosts=make_hosts(3)) as cluster:
        with History(cluster) as history:
            history.advance(on=cluster.nodes)
            for _ in range(1 if SHORT else 2):
                for fault in partitions(cluster, dice):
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
