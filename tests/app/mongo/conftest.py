"""`url`, `mongo`, `db`, `c` and `link` run a test on Lodestore and, under `make compat`, on MongoDB.

`wire`, `own` and `own_link` are for what only Lodestore does.
"""

import itertools

import pytest

from tests.app.mongo.driver import Link, connect
from tests.support.serving import serving

_numbers = itertools.count()


@pytest.fixture(scope="session")
def wire(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("wire") / "data", "--mongo-port", 0) as server:
        yield server


@pytest.fixture(scope="session")
def sharded(tmp_path_factory):
    from tests.compat.sharded import started

    with started(tmp_path_factory.mktemp("sharded")) as url:
        yield url


@pytest.fixture(scope="session")
def clients():
    """Return the client of a URL, made once."""
    made = {}

    def client(url):
        if url not in made:
            made[url] = connect(url)
        return made[url]

    yield client
    for each in made.values():
        each.close()


@pytest.fixture(params=["lodestore", pytest.param("mongodb", marks=pytest.mark.compat)])
def url(request):
    if request.param == "mongodb":
        return request.getfixturevalue("sharded")
    return request.getfixturevalue("wire").mongo_url


@pytest.fixture
def name():
    """A name that no other test has."""
    return f"n{next(_numbers)}"


@pytest.fixture
def mongo(url, clients):
    return clients(url)


@pytest.fixture
def db(mongo):
    return mongo.test


@pytest.fixture
def c(db, name):
    """A collection that does not exist yet."""
    return db[name]


@pytest.fixture
def link(url):
    with Link(url) as opened:
        yield opened


@pytest.fixture
def own(wire, clients, name):
    """A collection of Lodestore's that does not exist yet. The `path` fixture gives its URL."""
    return clients(wire.mongo_url).test[name]


@pytest.fixture
def path(own):
    return f"/v1/collections/{own.full_name}"


@pytest.fixture
def own_link(wire):
    with Link(wire.mongo_url) as opened:
        yield opened
