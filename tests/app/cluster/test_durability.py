"""No acknowledged write is lost or applied twice, and all copies end equal."""

import random

import pytest

from tests.app.cluster.support.bank import Bank
from tests.app.cluster.support.faults import killed, paused
from tests.app.cluster.support.harness import Cluster
from tests.app.cluster.support.workload import IMPATIENT, SEED
from tests.support.forms import SHORT

pytestmark = pytest.mark.cluster


def kill_everything(cluster):
    """Freeze all first, so that none outlives another for long enough to act on it."""
    everything = [*cluster.servers, *cluster.nodes]
    for each in everything:
        each.pause()
    for each in everything:
        each.kill()


def test_transfers_apply_once_when_everything_is_killed(tmp_path):
    with Cluster(tmp_path, flags=IMPATIENT) as cluster:
        with Bank(cluster) as bank:
            for _ in range(1 if SHORT else 3):
                bank.advance(on=cluster.nodes)
                if not SHORT:
                    bank.endure(killed(cluster, cluster.leading_node()))
                # It wakes to writes that were forwarded to it, and that another has since applied.
                bank.endure(paused(cluster.leading_node()))
                kill_everything(cluster)
                cluster.restore()
            bank.advance(on=cluster.nodes)
        bank.audit()


def test_five_replicas_lose_two_with_their_disks(tmp_path):
    dice = random.Random(SEED)
    with Cluster(tmp_path, tolerate=2, flags=IMPATIENT) as cluster:
        assert cluster.stream()["config"]["num_replicas"] == 5
        with Bank(cluster) as bank:
            bank.advance(on=cluster.nodes)
            server, node = cluster.log_leader(), cluster.leading_node()
            for leader, group in ((server, cluster.servers), (node, cluster.nodes)):
                leader.wipe()
                dice.choice([each for each in group if each is not leader]).wipe()
            bank.advance(30)
            cluster.restore()
            bank.advance(on=cluster.nodes)
        bank.audit()
