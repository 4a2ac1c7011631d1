import pytest

from tests.support.keys import ADMIN
from tests.support.serving import serving


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("keys"), "--mongo-port", 0, env=ADMIN) as server:
        yield server
        assert "lsk_" not in server.log()


@pytest.fixture
def admin(guarded):
    return guarded.client
