import os
from types import SimpleNamespace

import pytest

from tests.compat import sharded
from tests.compat.clients import packages
from tests.support.serving import serving


@pytest.fixture(scope="package")
def wire(tmp_path_factory):
    """A server with no keys. Each test uses a database of its own."""
    with serving(tmp_path_factory.mktemp("wire") / "data", "--mongo-port", 0) as running:
        yield running


@pytest.fixture(scope="package")
def replica_set(tmp_path_factory):
    with sharded.replica_set(tmp_path_factory.mktemp("mongodb"), "single") as address:
        yield SimpleNamespace(mongo_url=f"mongodb://{address.partition('/')[2]}")


@pytest.fixture(scope="package")
def node_environment():
    """An environment in which `node` runs, and finds the pinned packages."""
    path = f"{packages.node_programs()}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    return environment | {"NODE_PATH": str(packages.node_modules(environment))}
