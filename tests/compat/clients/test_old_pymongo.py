"""A program written for pymongo 3 runs unchanged."""

import os
import sys

import pytest

from tests.compat.clients.packages import HERE, python_packages, run
from tests.support.answers import ok

pytestmark = pytest.mark.compat


def test_the_old_methods_work_and_http_sees_their_writes(wire):
    environment = os.environ | {"PYTHONPATH": str(python_packages("pymongo==3.13.0"))}
    command = [sys.executable, "-Wignore::DeprecationWarning", HERE / "ledger.py", wire.mongo_url]
    assert run(command, env=environment) == "102 accounts\n"
    saved = ok(wire.client.get("/v1/collections/ledger.accounts/documents/new"))
    assert saved == {"_id": "new", "balance": -1}
