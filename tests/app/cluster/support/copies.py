"""Comparing the nodes' folders."""

from contextlib import closing

from storage.engine import tables
from storage.engine.environment import MAX_KEY_BYTES
from storage.engine.store import Store
from tests.support.server import lodestore

REPLICATED = (tables.CATALOG, tables.TOTALS, *tables.OWNED, tables.OUTCOMES)


def contents(folder):
    with closing(Store(folder)) as store, store.snapshot() as snapshot:
        return {
            (table, key): bytes(value)
            for table in REPLICATED
            for key, value in snapshot.txn.scan(table, b"", b"\xff" * MAX_KEY_BYTES)
        }


def assert_equal_and_sound(cluster):
    """Each group's copies hold the same bytes under the same keys, and passes `lodestore check`."""
    cluster.converge()
    for group in {node.group for node in cluster.nodes}:
        first, *others = (contents(node.data) for node in cluster.of(group))
        assert first
        for other in others:
            assert not sorted(first.items() ^ other.items())[:5]
    for node in cluster.nodes:
        checked = lodestore("check", "--data", node.data)
        assert checked.returncode == 0, checked.stdout + checked.stderr
