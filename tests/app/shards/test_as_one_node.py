"""A single node's own tests, on sharded collections, with each request sent to the next group."""

import inspect

import pytest

from tests.app.http import test_idempotency, test_transactions, test_updates

pytestmark = pytest.mark.cluster

for suite in (test_idempotency, test_transactions, test_updates):
    topic = suite.__name__.rpartition(".")[2]
    for name, function in inspect.getmembers(suite, inspect.isfunction):
        needs = inspect.signature(function).parameters.keys()
        if name.startswith("test_") and "client" in needs and not needs & {"server", "start"}:
            globals()[f"{topic}_{name.removeprefix('test_')}"] = function
idempotency_key, three, parts = (
    test_idempotency.idempotency_key,
    test_updates.three,
    test_updates.parts,
)
