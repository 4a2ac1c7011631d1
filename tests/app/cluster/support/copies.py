"""Comparing the nodes' folders."""

from contextlib import closing

from storage.engine import tables
from storage.engine.environment import MAX_KEY_BYTES
from storage.engine.store import Store
from tests.formats import reader
from tests.support.server import lodestore

REPLICATED = (tables.CATALOG, tables.TOTALS, *tables.OWNED, tables.OUTCOMES)
#: A manifest's key names its tree's table by the first letter.
_TREES = {b"k": "keys", b"d": "documents", b"i": "indexes", b"s": "symbol_numbers"}


def _stored(folder):
    with closing(Store(folder)) as store, store.snapshot() as snapshot:
        return {
            table.decode(): {
                key: bytes(value)
                for key, value in snapshot.txn.scan(table, b"", b"\xff" * MAX_KEY_BYTES)
            }
            for table in REPLICATED
        }


def contents(folder):
    """Each node merges its trees by itself, so a tree counts by its entries and not by its blocks."""
    stored = _stored(folder)
    found = {
        (table, key): value
        for table in stored.keys() - _TREES.values()
        for key, value in stored[table].items()
    }
    for key in (it for it in stored["totals"] if len(it) > 4):
        manifest = reader.Stream(found.pop(("totals", key)))
        manifest.varint()  # The next unused space is the node's own.
        found["flags", key] = manifest.varint()
        tree = reader.tree(stored, _TREES[key[4:5]], key[:4], key[5])
        found |= {("trees", key + entry): value for entry, value in tree.items()}
    return found


def assert_equal_and_sound(cluster):
    """Each group's copies hold the same entries, byte for byte, and pass `lodestore check`."""
    cluster.converge()
    for group in {node.group for node in cluster.nodes}:
        first, *others = (contents(node.data) for node in cluster.of(group))
        assert first
        for other in others:
            assert not sorted(first.items() ^ other.items())[:5]
    for node in cluster.nodes:
        checked = lodestore("check", "--data", node.data)
        assert checked.returncode == 0, checked.stdout + checked.stderr
