import itertools

import pytest

from tests.app.cluster.support.harness import Cluster
from tests.app.cluster.support.spread import rotating
from tests.support.answers import ok
from tests.support.server import succeeds

_names = itertools.count()


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Three groups of one node, which the tests share."""
    folder = tmp_path_factory.mktemp("groups")
    with Cluster(
        folder, tolerate=0, nodes=1, flags=("--mongo-port", 0), groups=("a", "b")
    ) as running:
        yield running
        for node in running.nodes:
            node.kill()
            succeeds("check", "--data", node.data)


@pytest.fixture(scope="package")
def client(cluster):
    """It sends each request to the next group."""
    with rotating(cluster.nodes) as opened:
        yield opened


@pytest.fixture(scope="package")
def create(client):
    """Create a collection, which is sharded unless it is placed otherwise, and return its path."""

    def create(schema=None, **options):
        path = f"/v1/collections/s{next(_names)}"
        ok(
            client.put(path, json={"schema": schema, "placement": {"sharded": True}, **options}),
            201,
        )
        return path

    return create
