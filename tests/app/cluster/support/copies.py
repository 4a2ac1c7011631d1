"""Comparing the nodes' folders."""

from contextlib import closing

from storage.engine import tables
from storage.engine.environment import MAX_KEY_BYTES
from storage.engine.store import Store
from tests.formats import reader
from tests.support.server import lodestore

REPLICATED = (tables.CATALOG, tables.TOTALS, *tables.OWNED, tables.OUTCOMES)
_TREES = {
    it[:1]: it for it in (tables.KEYS, tables.DOCUMENTS, tables.INDEXES, tables.SYMBOL_NUMBERS)
}


def contents(folder):
    """Each node merges its trees by itself, so a tree counts by its entries and not by its blocks."""
    with closing(Store(folder)) as store, store.snapshot() as snapshot:
        stored = {
            table.decode(): {
                key: bytes(value)
                for key, value in snapshot.txn.scan(table, b"", b"\xff" * MAX_KEY_BYTES)
            }
            for table in REPLICATED
        }
    found = {}
    for table, entries in stored.items():
        for key, value in () if table.encode() in _TREES.values() else entries.items():
            if table == "totals" and len(key) > 4:
                tree = reader.tree(stored, _TREES[key[4:5]].decode(), key[:4], key[5])
                found |= {("trees", key + entry): it for entry, it in tree.items()}
                manifest = reader.Stream(value)
                _, found["flags", key] = manifest.varint(), manifest.varint()
            else:
                found[table, key] = value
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
