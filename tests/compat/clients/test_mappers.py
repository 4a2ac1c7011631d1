"""Programs on ODMantic and MongoEngine see the same on MongoDB and on Lodestore."""

import json
import sys

import pytest

from tests.compat.clients.packages import HERE, python_packages, run

pytestmark = pytest.mark.compat

PROGRAMS = {
    "atlas.py": ("odmantic==1.0.2", "motor==3.5.1", "pymongo==4.8.0", "pydantic==2.8.2"),
    "parks.py": ("mongoengine==0.29.3", "pymongo==4.8.0"),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_both_servers_give_the_same(wire, replica_set, program):
    environment = {"PYTHONPATH": str(python_packages(*PROGRAMS[program]))}
    theirs, ours = (
        json.loads(run([sys.executable, "-S", HERE / program, server.mongo_url], env=environment))
        for server in (replica_set, wire)
    )
    assert ours == theirs
    assert [] not in ours.values(), "A search found nothing."
