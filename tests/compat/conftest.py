import pytest

from tests.compat import lodestore as lodestore_side
from tests.compat import mongodb as mongodb_side


@pytest.fixture(scope="session")
def mongodb(tmp_path_factory):
    with mongodb_side.started(tmp_path_factory.mktemp("mongodb")) as side:
        yield side


@pytest.fixture(scope="module")
def lodestore(tmp_path_factory):
    with lodestore_side.started(tmp_path_factory.mktemp("lodestore")) as side:
        yield side
