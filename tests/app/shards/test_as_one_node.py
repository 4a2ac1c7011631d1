"""A single node's own tests, on sharded collections, with each request sent to the next group."""

import pytest

from tests.app.cluster.support.borrowing import borrowed
from tests.app.http import test_idempotency, test_transactions, test_updates

pytestmark = pytest.mark.cluster

globals().update(borrowed(test_idempotency, test_transactions, test_updates))

idempotency_key, three, parts = (
    test_idempotency.idempotency_key,
    test_updates.three,
    test_updates.parts,
)
