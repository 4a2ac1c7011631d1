"""One cluster is shared by these tests. Their `client` sends each request to the next node."""

import json

import pytest

from tests.app.cluster.support.harness import Cluster, Loopback, NatsServer, free_port
from tests.app.cluster.support.spread import rotating
from tests.support.server import succeeds

#: With a short log of changes, the largest writes do not stay to slow a backup and the last check.
FLAGS = ("--mongo-port", 0, "--log-bytes", "16MiB")


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), flags=FLAGS) as running:
        yield running
        for node in running.nodes:
            node.kill()
            succeeds("check", "--data", node.data)


@pytest.fixture
def nodes(shared):
    return shared.nodes


@pytest.fixture
def clients(nodes):
    return [node.client for node in nodes]


@pytest.fixture
def follower(shared):
    """The client of a node that forwards its writes."""
    leader = shared.leading_node()
    return next(node.client for node in shared.nodes if node is not leader)


@pytest.fixture(scope="package")
def client(shared):
    with rotating(shared.nodes) as opened:
        yield opened


@pytest.fixture
def plain(tmp_path):
    """Start one NATS server with no accounts, and return its URL."""
    started = []

    def plain():
        port = free_port()
        config = tmp_path / f"plain-{port}.conf"
        store = {"store_dir": str(config.with_suffix(""))}
        config.write_text(json.dumps({"listen": f"127.0.0.1:{port}", "jetstream": store}))
        started.append(NatsServer(config, Loopback(), port))
        return f"nats://127.0.0.1:{port}"

    yield plain
    for server in started:
        server.kill()


@pytest.fixture
def join(plain, start, tmp_path):
    """Start a node, with the folder of this name, in a cluster of F = 0 on a plain NATS server."""
    url = plain()

    def join(name, **options):
        return start("--cluster", url, "--tolerate", 0, data=tmp_path / name, workers=1, **options)

    return join
