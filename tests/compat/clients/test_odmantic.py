"""An ODMantic application sees the same on MongoDB and on Lodestore."""

import json
import sys

import pytest

from tests.compat.clients.packages import HERE, python_packages, run

pytestmark = pytest.mark.compat


def test_both_servers_give_the_same(wire, replica_set):
    environment = {
        "PYTHONPATH": str(
            python_packages("odmantic==1.0.2", "motor==3.5.1", "pymongo==4.8.0", "pydantic==2.8.2")
        )
    }
    theirs, ours = (
        json.loads(
            run([sys.executable, "-S", HERE / "atlas.py", server.mongo_url], env=environment)
        )
        for server in (replica_set, wire)
    )
    assert ours == theirs
    assert ours["rich"] == ["t1 es"] and ours["whole"]["budget"] == "9.90"
