"""A node whose part of the log has been trimmed away rejoins by itself, while writes go on."""

import pytest

from tests.app.cluster.support.bank import Bank
from tests.app.cluster.support.harness import PATIENCE, Cluster
from tests.app.cluster.support.workload import IMPATIENT
from tests.support.forms import SHORT
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster


def outrun(cluster, bank):
    """Wait until the log has lost writes that are made from now on."""
    bank.advance()
    last = cluster.stream()["state"]["last_seq"]
    wait_until(lambda: cluster.stream()["state"]["first_seq"] > last, PATIENCE)


def test_wiped_and_outdated_nodes_rejoin_after_a_trim(tmp_path):
    with Cluster(tmp_path, nodes=4, flags=(*IMPATIENT, "--cluster-log-seconds", 1)) as cluster:
        with Bank(cluster) as bank:
            bank.advance(on=cluster.nodes)
            wiped = cluster.leading_node()
            outdated = next(node for node in cluster.nodes if node is not wiped)
            wiped.wipe()
            outdated.kill()
            outrun(cluster, bank)
            cluster.restore()
            bank.advance(on=cluster.nodes)

            if not SHORT:
                # This one finds out while it is serving, not as it starts.
                outdated.pause()
                outrun(cluster, bank)
                outdated.resume()
                bank.advance(on=cluster.nodes)
        bank.audit()
        assert not any(node.status()["fault"] for node in cluster.nodes)
